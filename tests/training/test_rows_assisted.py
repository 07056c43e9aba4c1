"""Demonstrations and rows with skills, memory and sub-agents. A tokenizer of characters stands in for a model's."""

from dataclasses import replace

import pytest
from assisted_suite import suite

from agentlab.harness import Harness, run_episodes
from agentlab.harness.threads import threads
from agentlab.planner.compact import CompactFormat
from agentlab.planner.scripted import ScriptedPolicy, follow, oracle
from agentlab.tasks import step
from agentlab.training.demonstrator import demonstrations
from agentlab.training.masking import mark_errors, score_curation
from agentlab.training.preflight import check_round_trip
from agentlab.training.rows import rows, tokenise

TASKS = suite.tasks("train", 2 * len(suite.templates))


class Characters:
    eos_token, eos_token_id, bos_token, chat_template = "\0", 0, "", None

    def get_added_vocab(self):
        return {}

    def encode(self, text, **_):
        return list(map(ord, text))

    def decode(self, ids, **_):
        return "".join(map(chr, ids))


@pytest.mark.parametrize(("skills", "memory"), [(False, False), (True, False), (False, True), (True, True)])
def test_demonstrations_succeed_and_only_their_mistakes_are_masked(skills, memory):
    shown = demonstrations(TASKS, Harness(skills=skills, memory=memory), mistake_rate=0.3, seed=skills + 2 * memory)
    marked = [mark_errors(episode, task) for episode, task in zip(shown, TASKS, strict=True)]
    assert all(episode.success for episode in marked)
    score = score_curation(marked)
    assert score.precision == 1 and score.injected > 5
    assert all(found == made for kind, (found, made) in score.found_by_kind.items() if kind != "wrong_lookup")
    loads = [turn for e in marked for turn in e.turns if any(a.name == "load_skill" for a in turn.reply.actions)]
    assert bool(loads) != skills


def test_a_call_that_only_the_specialist_may_make_is_the_planners_error():
    task = suite.task("alarm_for_event")
    steps = [task.solution[0].steps[0], step("delete_event", id=1), *task.solution]
    policy = ScriptedPolicy("script", lambda c: follow(task.solution[0].steps if c.assignment else steps))
    marked = mark_errors(run_episodes(policy, [task])[0], task)
    assert [turn.masked for turn in marked.turns if turn.masked] == [
        "error: no tool named find_event",
        "error: no tool named delete_event",
    ]


def test_the_planner_and_each_goal_are_one_row_each():
    compact = CompactFormat(Characters())
    [episode] = run_episodes(oracle(), [suite.task("result_passed_on")], Harness(skills=True, memory=True))
    tokenised = tokenise(episode, compact)
    check_round_trip(compact, tokenised)
    found = rows(tokenised)
    assert len(found) == 3
    for row, (messages, tools, turns) in zip(found, threads(episode), strict=True):
        assert compact.decode(row.ids) == compact.render(messages[:-1], tools)
        written = "".join(compact.write(replace(turn.reply, text=None), (), tools) for turn in turns)
        assert compact.decode([row.ids[i] for i in row.trained]) == written
    assert rows(tokenise(episode, compact, {"specialist"}), {"specialist"}) == found[:1]
