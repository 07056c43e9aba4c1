from dataclasses import replace

import pytest

from agentlab.episode import Reply
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.harness.loop import replay
from agentlab.planner.compact import CompactFormat
from agentlab.planner.scripted import ScriptedPolicy, noop, oracle
from agentlab.tasks import load_suite
from agentlab.training import demonstrations, mark_errors, tokenise
from agentlab.training.flywheel.hints import hint, hinted, unhinted
from agentlab.training.rows import rows
from agentlab.training.tiny import tiny_tokenizer

HINT = "find_contact, send_message, done"


@pytest.fixture
def task(core_suite):
    return core_suite.task("text_contact", 0, "train")


def test_a_hint_names_only_the_good_calls(task):
    episodes = [mark_errors(e, task) for e in demonstrations([task] * 6, mistake_rate=0.5)]
    episode = next(e for e in episodes if e.success and any(turn.masked for turn in e.turns))
    assert hint(episode).replace("list_messages, ", "") == HINT  # the demonstrator may check its message
    assert hinted(task, HINT).goal == f"{task.goal}\nHint: {HINT}"
    with pytest.raises(InputError, match="success"):
        hint(run_episodes(noop(), [task])[0])


def test_no_training_row_holds_the_hint(task):
    thoughts = ["The HINT says to look first.", "Now send it.", "That was send_message, then done."]

    def script(context):
        for thought, step in zip(thoughts, task.solution, strict=True):
            yield Reply((step.action,), thought, text=f"{thought} {step.action}", reasoning=HINT)

    [played] = run_episodes(ScriptedPolicy("reader", script), [hinted(task, HINT)])
    call_format = CompactFormat(tiny_tokenizer([played]), list_tools=False)
    played = tokenise(played, call_format)
    played = replace(played, turns=(replace(played.turns[0], masked="why"), *played.turns[1:]))
    plain = unhinted(played, task)
    assert [turn.reply.thought for turn in plain.turns] == ["", "Now send it.", ""]
    assert [turn.masked for turn in plain.turns] == ["why", None, None]
    assert plain.goal == task.goal and plain.success and replay(task, plain).success
    assert all(turn.reply.tokens is None for turn in plain.turns)
    before, after = (
        "".join(call_format.decode(r.ids) for r in rows(e)) for e in (played, tokenise(plain, call_format))
    )
    assert HINT in before and HINT not in after and "hint" not in f"{after}{plain.turns}".lower()


def test_recall_is_that_of_the_plain_goal():
    suite = load_suite("full")
    harness = Harness(memory=True, skills=True, **suite.budgets)
    task = suite.task("buy_cheapest", 0, "train")
    lure = " ".join(record["text"] for record in list(task.state["memories"].values())[:3])
    plain, played = run_episodes(oracle(), [task, hinted(task, lure)], harness, seed=[0, 0])
    assert played.supplied != plain.supplied
    assert replace(unhinted(played, task), metadata={}) == plain


def test_a_hint_that_was_handed_to_a_sub_agent_is_removed():
    task = load_suite("full").task("number_to_payment", 0, "train")
    first, given = task.solution[0], "contacts_agent, pay, done"
    passed = replace(first.action, arguments={"goal": f"{first.action.arguments['goal']}\nHint: {given}"})
    passing = replace(hinted(task, given), solution=(replace(first, action=passed), *task.solution[1:]))
    [played] = run_episodes(oracle(), [passing])
    assert hint(played) == given and given in played.turns[0].handoff.goal
    plain = unhinted(played, task)
    assert plain.success and given not in repr(plain)


def test_an_episode_of_another_task_is_refused(task, core_suite):
    [played] = run_episodes(oracle(), [hinted(task, HINT)])
    with pytest.raises(InputError, match="not played on this task"):
        unhinted(played, core_suite.task("text_contact", 1, "train"))
