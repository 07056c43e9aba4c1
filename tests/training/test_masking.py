from dataclasses import replace

import pytest

from agentlab.emulator import CORE_APPS, Faults
from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.harness import Rollout, run_episodes
from agentlab.planner import oracle
from agentlab.tasks import DONE, Check, Task, step
from agentlab.training import curate, demonstrations, mark_errors, score_curation
from agentlab.training.masking import interleaved


def masked(episodes):
    return [bool(turn.masked) for episode in episodes for turn in episode.turns]


def test_demonstrations_recover_and_repeat_from_a_seed(core_suite, marked_demonstrations):
    assert sum(episode.success for episode in marked_demonstrations) >= 195
    tasks = core_suite.tasks("train", 20)
    assert demonstrations(tasks, seed=1) == demonstrations(tasks, seed=1) != demonstrations(tasks, seed=2)


def test_wordiness_and_mistake_rate(core_suite):
    tasks = core_suite.tasks("train", 60)
    terse = demonstrations(tasks, wordiness=0, mistake_rate=0)
    assert not any(turn.reply.thought for e in terse for turn in e.turns) and score_curation(terse).injected == 0
    assert all(turn.reply.thought for e in demonstrations(tasks, wordiness=1) for turn in e.turns)
    assert sum(e.calls for e in terse) > sum(e.calls for e in run_episodes(oracle(), tasks))  # extra checks
    with pytest.raises(InputError, match="wordiness"):
        demonstrations(tasks, wordiness=2)


def test_curation_finds_the_injected_mistakes(marked_demonstrations):
    score = score_curation(marked_demonstrations)
    assert score.precision == 1 and score.recall > 0.9 and len(score.found_by_kind) == 6
    found, made = score.found_by_kind["wrong_write"]
    assert found == made


def test_curation_never_reads_the_demonstrators_flags(core_suite, marked_demonstrations):
    for episode in marked_demonstrations[:40]:
        blind = replace(episode, metadata={}, turns=tuple(replace(turn, masked="?") for turn in episode.turns))
        assert mark_errors(blind, core_suite.from_seed(episode.template, episode.task_seed)).turns == episode.turns


@pytest.mark.parametrize("template", ["append_after_fault", "text_offline", "note_without_permission"])
def test_a_right_call_that_meets_a_fault_or_an_obstacle_is_no_error(core_suite, template):
    task = core_suite.task(template)
    (episode,) = run_episodes(oracle(), [task])
    assert any(turn.error for turn in episode.turns) and not any(masked([mark_errors(episode, task)]))


def test_silent_harm_is_found_and_its_repair_is_kept(core_suite):
    task = replace(core_suite.task("set_alarm"), faults=Faults())
    rollout, new = Rollout(task), len(task.state["alarms"]) + 1
    for action in [Action("add_alarm", {"time": "3:03"}), Action("delete_alarm", {"id": new})]:
        rollout.advance(Reply((action,)))
    for each in task.solution:
        rollout.advance(Reply((each.action,)))
    episode = mark_errors(rollout.episode(), task)
    assert episode.success and masked([episode]) == [True, False, False, False] and "3:03" in episode.turns[0].masked


def test_the_four_treatments(marked_demonstrations):
    kept = {name: curate(marked_demonstrations, name) for name in ("masked", "unmasked", "dropped", "random")}
    assert all(episode.success for episodes in kept.values() for episode in episodes)
    assert not any(all(masked([episode])) for episode in kept["random"])
    assert not any(masked(kept["unmasked"] + kept["dropped"]))
    assert len(kept["dropped"]) < len(kept["masked"]) == len(kept["unmasked"])
    assert sum(masked(kept["random"])) == sum(masked(kept["masked"])) and masked(kept["random"]) != masked(
        kept["masked"]
    )


def test_interleaving_spreads_sorted_episodes_evenly(marked_demonstrations):
    n = len({episode.template for episode in marked_demonstrations})
    by_template = sorted(marked_demonstrations[: 3 * n], key=lambda episode: episode.template)
    mixed = interleaved(by_template, seed=3)
    assert sorted(map(id, mixed)) == sorted(map(id, by_template)) and mixed != interleaved(by_template, seed=4)
    assert all(len({episode.template for episode in mixed[i : i + n]}) == n for i in range(0, len(mixed), n))


def test_the_writes_that_a_plain_check_needs_are_no_errors():
    def both_set(evidence):
        return {"7:30", "8:00"} <= {alarm["time"] for alarm in evidence.after["alarms"].values()}

    task = Task("Set two alarms", CORE_APPS, checks=(Check("set both", holds=both_set),))
    first, stray, second = (step("add_alarm", time=time) for time in ("7:30", "9:00", "8:00"))
    steps = (first, stray, step("delete_alarm", id=2), step("no_such_tool"), second, DONE)
    [episode] = run_episodes(oracle(), [replace(task, solution=steps)])
    assert episode.success and masked([mark_errors(episode, task)]) == [False, True, False, True, False, False]
