import json
import shutil
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from notebook_cells import study

from agentlab import training, viz
from agentlab.cli import main
from agentlab.episode import Image
from agentlab.errors import AwaitingReview, InputError
from agentlab.experiments import Loop, Run, resolve, round_logs, setting, stages, training_data
from agentlab.experiments.results import last_round
from agentlab.experiments.rounds.loop import AIMS, controller_decisions, gather, played
from agentlab.harness import run_episodes
from agentlab.planner import noop, oracle
from agentlab.training.flywheel import diagnose, gaps_of
from agentlab.training.flywheel.data import template_weights
from agentlab.training.flywheel.diagnosis import CAUSES
from agentlab.training.flywheel.editor import REMEDIES
from agentlab.training.practices import CHECKING, Practice
from agentlab.training.releases import Content, Releases

pytestmark = pytest.mark.filterwarnings("ignore:RL step")
SMALL = {
    "model": "tiny-24x1",
    "only_templates": "set_alarm,text_contact,delete_contact",
    "demonstrations": 8,
    "sft_steps": 2,
    "sft_batch": 2,
    "rl_steps": 2,
    "groups": 1,
    "group_size": 2,
    "max_reply_tokens": 24,
    "dev_episodes": 2,
    "eval_episodes": 2,
    "held_out_episodes": 1,
    "new_tasks": 2,
    "control_episodes": 1,
    "rounds": 1,
    "review": "approve_all",
    "curriculum": True,
    "control_every": 1,
}


@pytest.fixture(scope="module")
def cold(tmp_path_factory):
    """A cache that holds the cold start."""
    folder, tasks_for = tmp_path_factory.mktemp("cold"), setting.train_tasks
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training_data, "train_tasks", lambda suite, use, n, seed: tasks_for(suite, use, min(n, 24), seed))
        Run(resolve("smoke", **SMALL), cache=folder).checkpoint("sft")
    return folder


@pytest.fixture
def make_run(cold, tmp_path):
    def make(name="run", **changes):
        if not (tmp_path / name).exists():
            shutil.copytree(cold, tmp_path / name / "cache")
        return Run(resolve("smoke", **SMALL | changes), tmp_path / name)

    return make


def outcome(rounds):
    return [(each.release.id, (each.model / "model.safetensors").read_bytes()) for each in rounds]


def test_a_loop_that_is_killed_in_every_stage_ends_as_an_unbroken_one(make_run, monkeypatch):
    unbroken = list(Loop(make_run("unbroken")))
    tries, stage = Counter(), stages.stage

    def dying(cache, name, key, make, **options):
        def once(folder):
            make(folder)
            tries[folder.name] += 1
            if tries[folder.name] == 1:
                raise KeyboardInterrupt

        return stage(cache, name, key, once, **options)

    monkeypatch.setattr(stages, "stage", dying)
    resumed = None
    while resumed is None:
        with pytest.raises((KeyboardInterrupt, StopIteration)):
            resumed = list(Loop(make_run()))
            raise StopIteration
    assert outcome(resumed) == outcome(unbroken) and set(tries.values()) == {2}
    names = "play varied instructed diagnose edit construct solve curate round_sft round_rl"
    assert {name.rpartition("-")[0] for name in tries} == set(names.split())
    assert len(Loop(make_run()).releases.table()) == 2


def test_no_dev_or_test_instance_reaches_training(make_run, monkeypatch):
    trained = []

    def spy(make, policy, items, *args, **options):
        trained.append(items)
        return make(policy, items, *args, **options)

    for name in ("sft_trainer", "grpo_trainer"):
        monkeypatch.setattr(training, name, partial(spy, getattr(training, name)))
    run = make_run(rounds=2, new_tasks=8)
    rounds = list(Loop(run))
    assert len(trained) == 5 and len(rounds[-1].release.content.tasks) == 16
    items = [item for batch in trained for item in batch]
    assert {(item.split, item.held_out) for item in items} == {("train", False)}
    assert not any("Hint" in item.goal or "delete_contact" in item.template for item in items)
    evaluated = {repr((t.goal, t.state)) for split in ("dev", "test", "novel") for t in run.suite.tasks(split, 60)}
    assert not evaluated & {repr((task.goal, task.state)) for task in [*trained[2], *trained[4]]}


def test_a_person_rejects_edits_and_rolls_back(make_run, tmp_path):
    def go():
        return list(Loop(make_run(review="person", rounds=2), rl=False, instruct=False))

    releases = Loop(make_run(), rl=False, instruct=False).releases
    assert releases.folder != Loop(make_run(seed=1), rl=False, instruct=False).releases.folder
    with pytest.raises(AwaitingReview, match="agentlab releases"):
        go()
    [first] = releases.pending
    edited = releases.edit(first, replace(first.content, instructions="Be brief.", template_weights={"set_alarm": 7}))
    with pytest.raises(AwaitingReview):
        go()
    assert releases.pending[0].content.template_weights == {"set_alarm": 7, "text_contact": 1}
    assert main(["releases", str(tmp_path / "run"), "reject", releases.pending[0].id]) == 0
    start, one, two = go()
    assert start.release.id == "5bb3f9158bf4"  # stored reviews descend from it, so it must not change
    assert one.release.id == two.release.id == edited.id and two.harness.instructions == "Be brief."
    assert start.model != one.model == two.model
    releases.rollback(start.release)
    with pytest.raises(AwaitingReview):
        go()
    assert (releases.pending[0].round, releases.pending[0].parent) == (2, start.release.id)


def test_a_loop_finds_the_releases_of_earlier_versions(tmp_path):
    assert Loop(Run(resolve("smoke"), tmp_path)).releases.folder.name == "loop-b2444a05"
    run = Run(resolve("tiny", seed=1, beta=0.1, rounds=2), tmp_path)
    assert Loop(run, "mine", data=None, edit="first", skills=True).releases.folder.name == "mine-1f8dde0e"


def test_an_untrained_model_decides_in_every_role_within_its_schema(make_run):
    model = make_run().checkpoint("sft")
    roles = dict.fromkeys(("diagnoser", "constructor", "curator", "editor", "controller"), model)
    start, turn = loop = Loop(make_run(**roles, edits=1), instruct=False)
    logged = [*turn.proposal.evidence["decisions"], *controller_decisions(turn)]
    assert {decision["role"] for decision in logged} == {"diagnosis", "editor", "construction", "controller"}
    assert [decision["refused"] for decision in logged if decision["role"] != "editor" and decision["refused"]] == []
    answers = round_logs({loop: [start, turn]})["answers"].set_index("role")
    assert len(answers) == len(logged) and "Verifier" in answers.loc[["diagnosis"], "case"].iloc[0]
    assert json.loads(answers.loc[["diagnosis"], "rules"].iloc[0])["cause"] in CAUSES


@pytest.mark.parametrize(("harmful", "waited"), [(True, False), (False, False), (True, True)])
def test_not_worse_trains_on_a_release_and_stops_one_that_does_harm(make_run, monkeypatch, harmful, waited):
    run, real = make_run(review="not_worse"), played
    cold = Path(run.checkpoint("sft"))

    def on_dev(run, model, harness, tasks, seed=None):
        if tasks and tasks[0].split == "dev":
            return run_episodes(oracle() if (model == cold) == harmful else noop(), tasks)
        return real(run, model, harness, tasks, seed)

    monkeypatch.setattr("agentlab.experiments.rounds.loop.played", on_dev)
    if waited:  # so the proposal has no dev evidence of its own
        with pytest.raises(AwaitingReview):
            list(Loop(run.variant(review="person"), edit=None, rl=False))
    start, turn = Loop(run, edit=None, rl=False)
    rates = {"before": float(harmful), "after": float(not harmful)}
    assert turn.proposal.evidence.get("dev") == (None if waited else rates)
    assert (turn.release.id == start.release.id) == (turn.model == cold) == harmful
    assert len(list(run.cache.glob("round_sft-*/curve.csv"))) == 1


def test_the_controller_decides_between_rounds_on_the_last_steps_of_the_one_before(make_run):
    _, one, two = Loop(make_run(rounds=2), data=None, edit=None)
    [during], (between, _) = controller_decisions(one), controller_decisions(two)
    assert between["step"] == 0 and between["evidence"]["schedule"] == during["answer"] != between["answer"]
    assert between["evidence"]["training"]["output_tokens"] == one.curves["rl"]["output_tokens"].iloc[-1]
    assert two.curves["rl"]["p_low"].iloc[0] == between["answer"]["p_low"]


def test_a_withheld_template_gets_no_demonstration_and_is_still_a_gap(make_run):
    run = make_run(withheld="set_alarm")
    assert {episode.template for episode in run.demonstrations} == {"text_contact"}
    assert "set_alarm" in {task.template for task in [*run.rl_tasks, *run.suite.tasks("dev", 2)]}
    with pytest.raises(InputError, match="did you mean 'set_alarm'"):
        make_run(withheld="set_alarn").demonstrations  # noqa: B018


def test_a_withheld_practice_is_demonstrated_only_on_request(make_run):
    run = make_run(withheld="checking", only_templates="flaky_contact,set_alarm", mistake_rate=0)
    tasks = run.suite.tasks("train", 8)

    def checked(episodes):
        return {CHECKING.rate(e, run.suite.from_seed(e.template, e.task_seed)) for e in episodes}

    assert checked(run.demonstrations) == {0} and 1 in checked(training.demonstrations(tasks))
    asked = CHECKING.told(run.harness, True)
    assert checked(training.demonstrations(tasks, asked, mistake_rate=0, withheld=["checking"])) == {1}
    with pytest.raises(InputError, match="only reference solutions"):
        make_run(withheld="checking", teacher="oracle").demonstrations  # noqa: B018


def test_the_notebooks_methods_are_the_librarys_and_a_loop_takes_others(make_run):
    run, cells = make_run(), study("13")
    _, turn = loop = Loop(run, data=cells.narrow, edit=None, rl=False)
    assert len({task.template for task in turn.gathered.tasks}) == 1
    assert sorted(turn.release.content.template_weights.values()) == [0, 1]
    assert loop.releases.folder != Loop(run, data=cells.unweighted, edit=None, rl=False).releases.folder
    diagnosis = replace(turn.diagnosis, rates={str(tenths): tenths / 10 for tenths in range(11)})
    assert [getattr(cells, name)(diagnosis) for name in AIMS] == [aim(diagnosis) for aim in AIMS.values()]
    assert study("14").REMEDIES == REMEDIES
    mine = {(Practice("brevity", "Be brief.", "Be long.", CHECKING.rate), True): tuple(CAUSES)}
    _, turn = Loop(run, data=None, rl=False, instruct=False, remedies=mine)
    assert [edit["answer"]["reason"] for edit in turn.edits] == ["ask for brevity"]


def test_successes_feed_back_and_only_a_hard_task_gets_a_hint(make_run, monkeypatch):
    def played(run, model, harness, tasks, seed):
        able = [task.template == "set_alarm" or "Hint: find_contact" in task.goal for task in tasks]
        return [run_episodes(oracle() if can else noop(), [task])[0] for task, can in zip(tasks, able, strict=True)]

    monkeypatch.setattr("agentlab.experiments.rounds.loop.played", played)
    run = make_run(new_tasks=10)
    found = gather(run, run.cache, run.harness, [], [], seed=0)
    counts, funnel = Counter(task.template for task in found.tasks), found.funnel()
    assert (
        funnel["rollouts"] == 20 and funnel["with a hint"] == funnel["successes with a hint"] == counts["text_contact"]
    )
    assert [episode.goal for episode in found.curated.kept if "Hint" in episode.goal] == []
    assert (funnel["successes kept"], funnel["dropped: duplicate"]) == (10, counts["set_alarm"]) and not found.solutions


def test_images_pass_through_curation_and_a_release(make_run, monkeypatch, tmp_path):
    pictures = (Image(b"\x89PNG\xff", 1, 1),)

    def played(run, model, harness, tasks, seed):
        return [replace(episode, images=pictures) for episode in run_episodes(oracle(), tasks)]

    monkeypatch.setattr("agentlab.experiments.rounds.loop.played", played)
    run = make_run()
    kept = gather(run, run.cache, run.harness, [], [], seed=0).curated.kept
    release = Releases(tmp_path).propose(Content("x", data={"successes": kept}), parent=None, round=0, evidence={})
    assert [episode.images for episode in release.content.data["successes"]] == [pictures] * 2


def test_gaps_and_weights_follow_the_diagnosis(core_suite):
    tasks = [core_suite.task(name, i) for name in ("set_alarm", "text_contact", "add_event") for i in range(2)]
    players = [oracle(), oracle(), oracle(), noop(), noop(), noop()]
    found = diagnose([run_episodes(p, [task])[0] for p, task in zip(players, tasks, strict=True)], tasks)
    assert [(gap.template, gap.weight) for gap in gaps_of(found)] == [("text_contact", 1), ("add_event", 2)]
    assert template_weights(found.rates) == {"set_alarm": 0.25, "text_contact": 2, "add_event": 1}


def test_every_arm_has_a_row_in_each_round_and_as_many_steps(make_run):
    found = study("14").record_coevolution(make_run(rounds=2))
    arms = ("model_only", "fixed_harness", "coevolution")
    assert found.episodes.query("held_out == 0").groupby(["arm", "round"]).size().to_dict() == {
        (arm, number): 2 for arm in arms for number in range(3)
    }
    assert found.curves["rl"].groupby("arm")["step"].agg(list).to_dict() == {arm: [1, 2, 3, 4] for arm in arms}
    releases = found.curves["releases"]
    assert releases.groupby("arm").size().to_dict() == {"coevolution": 2, "fixed_harness": 1}
    assert set(releases["by"]) == {"rule:approve_all"} and set(last_round(found.episodes)["round"]) == {2}
    assert viz.log_table(found, "decisions").loc[("controller", "rules"), "decisions"].tolist() == [3, 3, 3]
    assert study("14").rounds_table(found).shape == (3, 3)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"data": "targetted"}, "did you mean 'targeted'"),
        ({"team": "planning"}, {}, "single agent"),
        ({"controller": "oracle"}, {}, "needs control_every"),
        ({"control_every": 1, "estimator": "vanilla"}, {}, "estimator 'care'"),
        ({"control_every": 2}, {}, "below rl_steps"),
    ],
)
def test_a_loop_that_cannot_work_is_refused_before_any_work(tmp_path, changes, options, message):
    with pytest.raises(InputError, match=message):
        Loop(Run(resolve("smoke", **changes), tmp_path), **options)
    assert not list(tmp_path.iterdir())
