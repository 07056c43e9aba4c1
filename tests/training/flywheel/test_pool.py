import json
import math
from collections import Counter
from dataclasses import replace

import pytest

from agentlab.episode import Action, Observation, Reply, Turn
from agentlab.errors import InputError
from agentlab.harness import replay, run_episodes
from agentlab.planner import noop, oracle
from agentlab.planner.scripted import ScriptedPolicy
from agentlab.training.curriculum import Curriculum
from agentlab.training.flywheel.hints import hinted
from agentlab.training.flywheel.pool import curate_collected, mix


@pytest.fixture(scope="module")
def tasks(core_suite):
    return core_suite.tasks("train", 20)


@pytest.fixture(scope="module")
def solved(tasks):
    return run_episodes(oracle(), tasks)


def saying(text):
    return ScriptedPolicy("model", lambda _: iter([Reply(text=text)]))


def test_only_new_successes_are_kept(tasks, solved):
    reworded = replace(solved[1], turns=tuple(replace(t, reply=replace(t.reply, thought="")) for t in solved[1].turns))
    episodes = [*solved[:3], reworded, *run_episodes(noop(), tasks[:1])]
    found = curate_collected(episodes, [*tasks[:3], tasks[1], tasks[0]], known=solved[:1])
    assert [episode.template for episode in found.kept] == [task.template for task in tasks[1:3]]
    assert found.dropped == {"duplicate": 2, "failure": 1} and not found.quarantine


def test_doubtful_records_are_quarantined_with_their_reason(tasks, solved):
    task, good = tasks[0], solved[0]
    forged = replace(good, turns=good.turns[-1:])
    altered = replace(good, turns=(replace(good.turns[0], observations=(Observation("fine"),)), *good.turns[1:]))
    slips = [Turn(Reply((Action(name),)), ()) for name in ("ring", "buzz", "beep")]
    flailing = replay(task, replace(good, turns=(*slips, *good.turns)))
    [with_hint] = run_episodes(oracle(), [hinted(task, "add_alarm")])
    found = curate_collected([forged, altered, flailing, with_hint], [task] * 4, saying('{"keep": "maybe"}'))
    reasons = " | ".join(reason for _, reason in found.quarantine)
    assert not found.kept and len(found.quarantine) == 4
    assert all(part in reasons for part in ("fails when", "results differ", "hint", "turns are errors (rules)"))
    assert [(d["by"], d["asked"], bool(d["refused"])) for d in found.decisions] == [("rules", "model", True)]


def test_a_curator_decides_on_sound_records(tasks, solved):
    found = curate_collected(solved[:1], tasks[:1], saying(json.dumps({"keep": False, "reason": "luck"})))
    assert not found.kept and found.quarantine[0][1] == "luck (model)"


@pytest.mark.parametrize("split", ["dev", "test", "novel"])
def test_an_evaluation_episode_gets_into_no_data_even_under_another_label(core_suite, solved, split):
    task = core_suite.task("set_alarm", 0, split)
    [episode] = run_episodes(oracle(), [task])
    for label in (split, "train"):
        found = curate_collected([replace(episode, split=label)], [replace(task, split=label)])
        assert found.dropped == {"kept for evaluation": 1}
        with pytest.raises(InputError, match=f"group 'mine', episode 2 .set_alarm.: is from the {split} split"):
            mix({"mine": [solved[0], replace(episode, split=label)]}, {"mine": 1}, 4)


def test_groups_are_mixed_by_weight_and_not_by_size(solved):
    groups = {"large": solved[:18], "small": solved[18:], "empty": []}
    weights, never, often = {"large": 1, "small": 3, "empty": 4}, solved[0].template, solved[1].template
    drawn = mix(groups, weights, 800, template_weights={never: 0, often: 4})
    counts = Counter(episode.template for episode in drawn)
    assert len(drawn) == 800 and sum(episode in solved[18:] for episode in drawn) == pytest.approx(600, abs=1)
    assert (counts[never], counts[often]) == (0, pytest.approx(40, abs=1))
    assert mix(groups, weights, 30, seed=1) == mix(groups, weights, 30, seed=1) != mix(groups, weights, 30, seed=2)


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"mien": 1}, "did you mean 'mien'"), ({"mine": math.nan}, "finite"), ({"mine": 0}, "above 0")],
)
def test_bad_weights_are_named(solved, weights, message):
    with pytest.raises(InputError, match=message):
        mix({"mine": solved}, weights, 4)


def test_a_varied_task_is_weighted_as_its_template(tasks, solved):
    names = ["obstacle:set_alarm+transient", "composition:set_alarm+add_event", "add_event"]
    episodes = [replace(solved[0], template=name) for name in names]
    assert mix({"a": episodes}, {"a": 1}, 2, template_weights={"set_alarm": 0}) == [episodes[2]] * 2
    curriculum = Curriculum()
    curriculum.begin([replace(tasks[0], template=name) for name in names], seed=0)
    assert Counter(task.template for task in curriculum.pick(40)) == dict(zip(names, (10, 10, 20), strict=True))
