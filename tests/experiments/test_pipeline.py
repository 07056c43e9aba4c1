"""A researcher's own estimator and mask, and RL from a checker alone, through `Run`."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

from agentlab import training
from agentlab.episode import IMPORTED
from agentlab.errors import InputError
from agentlab.experiments import Run, resolve
from agentlab.experiments.config import chosen

SMALL = {"model": "tiny-24x1", "rl_steps": 1, "groups": 1, "group_size": 2, "eval_episodes": 2, "max_turns": 3}
MINE = """
from agentlab.tasks import Check, Scenario, Suite

SCALE = 1
suite = Suite("checked")

@suite.template("direct")
def wake(draw):
    return Scenario(f"Wake me {draw.pick(range(999))}", checks=[Check("set one", holds=lambda e: e.after["alarms"])])

def signs(group):
    return [SCALE, -SCALE]

def later_turns(episode):
    return range(1, len(episode.turns))
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_rl.py").write_text(MINE)
    yield Path("own_rl.py")
    sys.modules.pop("own_rl", None)


def test_rl_starts_from_the_model_as_it_is_and_follows_an_edit_to_the_estimator(module, few_tasks):
    def run():
        own = {"suite": "own_rl:suite", "estimator": "own_rl:signs", "rl_masking": "own_rl:later_turns"}
        return Run(resolve("smoke", sft_steps=0, **own, **SMALL), cache="cache")

    first = run()
    results = first.record("rl")
    assert results.episodes["arm"].unique().tolist() == ["base", "signs"] and set(results.curves) == {"rl"}
    assert first.config.list_tools and resolve(**chosen(first.config)) == first.config
    assert results.episodes.groupby("arm")["checkpoint"].first().nunique() == 2
    assert [episode.metadata["advantage"] for episode in first.rollouts()] == [1, -1]
    module.write_text(MINE.replace("SCALE = 1", "SCALE = 3"))
    assert run().train("rl")["advantage_scale"].tolist() == [3]
    assert [len(list(Path("cache").glob(name))) for name in ("base-*", "sft-*", "rl-*")] == [1, 0, 2]


def test_a_function_is_a_parameter_too(tmp_path):
    run = Run(resolve("smoke", demonstrations=5, mistake_rate=0), tmp_path)
    first, second = (run.variant(masking=lambda episode, turn=turn: [turn % len(episode.turns)]) for turn in (0, -1))
    assert all(episode.turns[0].masked and not episode.turns[-1].masked for episode in first.curated)
    assert all(episode.turns[-1].masked for episode in second.curated)
    assert first.variant(seed=0).curated == first.curated and not any(e.turns[0].masked for e in run.curated)
    assert second.config.model_dump(mode="json")["masking"].endswith(":<lambda>")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"estimator": "vanila"}, "did you mean 'vanilla'"),
        ({"estimator": "own_rl:sings"}, "own_rl has no function 'sings'"),
        ({"masking": "nowhere:rule"}, "cannot import 'nowhere'"),
        ({"rl_masking": "masked"}, "module:function"),
    ],
)
def test_a_wrong_name_is_refused_at_once(module, parameters, message):
    with pytest.raises(InputError, match=message):
        resolve("smoke", **parameters)


def test_a_rule_must_give_turns_and_cannot_lift_the_marks_of_a_file(marked_demonstrations):
    flawed = next(episode for episode in marked_demonstrations if episode.turns[0].masked and episode.success)
    for given in ([99], [-1], [True, False], None, "0"):
        with pytest.raises(InputError, match="must give turns from 0"):
            training.curate([flawed], masking=lambda _, given=given: given)
    own, imported = training.curate([flawed, replace(flawed, stop=IMPORTED)], masking=lambda _: ())
    assert not own.turns[0].masked and imported.turns[0].masked
