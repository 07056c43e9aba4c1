"""The rules against failures of known cause, which the benchmark of diagnosis injects."""

import runpy
from pathlib import Path

import pytest

from agentlab.errors import InputError
from agentlab.training.flywheel.diagnosis import SIDES, diagnose

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "diagnosis.py"))
WAYS, inject, score_diagnosis = (BENCHMARK[name] for name in ("WAYS", "inject", "score_diagnosis"))


def diagnosed(made):
    return diagnose([each.episode for each in made], [each.task for each in made])


def test_every_cause_is_injected_and_the_rules_find_most():
    made = inject("full", "dev", 8)
    assert not any(each.episode.success or each.episode.metadata for each in made)
    assert {each.way for each in made} == {way for ways in WAYS.values() for way in ways}
    score = score_diagnosis(made, diagnosed(made))
    assert score.confusion.sum(axis=1).to_dict() == dict.fromkeys(SIDES, 8)
    assert score.side.mean >= score.cause.mean > 0.85
    assert all(score.confusion.loc[cause, cause] >= 5 for cause in SIDES)


def test_injection_is_seeded_and_keeps_to_its_split_and_templates():
    made = inject("core", "test", 2, held_out=True)
    assert [each.episode for each in made] == [each.episode for each in inject("core", "test", 2, held_out=True)]
    assert {(each.task.split, each.task.held_out) for each in made} == {("test", True)}


def test_bad_input():
    with pytest.raises(InputError, match="per_cause"):
        inject("core", per_cause=0)
    made = inject("core", per_cause=1)
    with pytest.raises(InputError, match="those very episodes"):
        score_diagnosis(made, diagnosed(made[1:]))
