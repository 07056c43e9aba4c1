"""Masks from the record alone."""

from dataclasses import replace

import pytest

from agentlab.emulator import Faults
from agentlab.experiments import resolve
from agentlab.harness import run_episodes
from agentlab.planner import oracle
from agentlab.tasks import step
from agentlab.training import curate, mark_errors
from agentlab.training.masking import observed_errors


def marks(episode):
    return {index for index, turn in enumerate(episode.turns) if turn.masked}


def test_an_error_is_seen_and_silent_harm_is_not(core_suite):
    task = replace(core_suite.task("set_alarm"), faults=Faults())
    undo = step("delete_alarm", id=len(task.state["alarms"]) + 1)
    steps = (step("no_such_tool"), step("add_alarm", time="3:03"), undo, *task.solution)
    [episode] = run_episodes(oracle(), [replace(task, solution=steps)])
    marked = mark_errors(episode, task)
    assert (observed_errors(episode), marks(marked)) == ({0}, {0, 1})
    assert [marks(each) for each in curate([marked], resolve("smoke", masking="observed").masking)] == [{0}]


@pytest.mark.parametrize("template", ["append_after_fault", "note_without_permission"])
def test_a_transient_fault_and_a_call_that_works_later_are_excused(core_suite, template):
    [episode] = run_episodes(oracle(), [core_suite.task(template)])
    assert any(turn.error for turn in episode.turns) and not observed_errors(episode)


def test_it_reads_neither_marks_nor_metadata(marked_demonstrations):
    blind = [
        replace(episode, metadata={}, turns=tuple(replace(turn, masked="?") for turn in episode.turns))
        for episode in marked_demonstrations
    ]
    found = [marks(episode) for episode in curate(blind, "observed")]
    assert any(found) and found == [observed_errors(episode) for episode in marked_demonstrations if episode.success]
