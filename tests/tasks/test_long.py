from dataclasses import replace

import pytest

from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.experiments import resolve
from agentlab.harness import Harness, Rollout, replay, run_episodes
from agentlab.harness.threads import prompts
from agentlab.planner import oracle
from agentlab.planner.formats import turn_rng
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import load_suite
from agentlab.training.rows import rows, tokenise

SUITE = load_suite("long")
HARNESS = Harness(**SUITE.budgets)


def solved(task):
    """The reference solution's episode, and the context of each turn."""
    rollout, contexts = Rollout(task, HARNESS), []
    for step in task.solution:
        contexts.append(rollout.context())
        rollout.advance(Reply((step.action,)))
    return rollout.episode(), contexts


@pytest.mark.parametrize("template", SUITE.templates)
def test_over_a_hundred_turns_are_played_in_a_bounded_context_that_the_record_gives_again(template, tmp_path):
    episode, contexts = solved(task := SUITE.task(template))
    assert episode.success and len(episode.turns) > 110
    assert {len(context.messages) // 2 - 1 for context in contexts[13:]} == set(range(7, 13))
    assert len({turn_rng(context).random() for context in contexts}) == len(contexts)
    write_episodes(tmp_path / "long.jsonl", [episode])
    [stored] = read_episodes(tmp_path / "long.jsonl")
    assert [messages for messages, _ in prompts(stored)] == [context.messages for context in contexts]
    assert replay(task, stored) == episode


def test_only_a_note_keeps_the_answer_in_view():
    task = SUITE.task("last_code")
    answer = task.solution[-1].action.arguments["text"]
    careless = replace(task, solution=tuple(step for step in task.solution if step.action.name != "note"))
    noted, unnoted = (str(solved(each)[1][-1].messages) for each in (task, careless))
    assert answer in noted and noted.count("note: ") == 1 and answer not in unnoted


def test_the_tokens_of_an_episode_grow_in_step_with_its_turns(make_policy):
    episode, call_format = solved(SUITE.task("archive_sender"))[0], make_policy().format
    first, second, third = (
        sum(len(row.ids) for row in rows(tokenise(replace(episode, turns=episode.turns[:n]), call_format)))
        for n in (37, 73, 109)
    )
    assert third - second == pytest.approx(second - first, rel=0.1)


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        ("archive_sender", "archive", Action("next_message")),
        ("archive_sender", "done", Action("next_message")),
        ("last_code", "note", Action("archive")),
        ("count_messages", "answer", Action("answer", {"text": "3"})),
    ],
)
def test_one_wrong_call_fails(template, old, new):
    steps = list((task := SUITE.task(template)).solution)
    at = [step.action.name for step in steps].index(old)
    steps[at] = replace(steps[at], action=new)
    assert run_episodes(oracle(), [replace(task, solution=tuple(steps))], HARNESS)[0].success is False


def test_a_run_takes_the_suites_history_and_a_team_has_none():
    assert resolve("tiny", suite="long").max_history == 12 and resolve("tiny").max_history is None
    with pytest.raises(InputError, match="max_history is for a single agent"):
        resolve("tiny", team="planning", max_history=4)
