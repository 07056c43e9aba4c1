import json
from dataclasses import replace

import pytest

from agentlab import training
from agentlab.cli import main
from agentlab.episode import Environment, Observation, ToolSpec
from agentlab.errors import InputError
from agentlab.experiments import Run, evaluate, resolve, training_data
from agentlab.experiments.config import chosen
from agentlab.experiments.job import bundled
from agentlab.experiments.setting import build_suite
from agentlab.experiments.sweep.plan import plan_runs
from agentlab.experiments.sweep.spec import read_spec
from agentlab.harness import Harness, PlanningTeam
from agentlab.planner import noop
from agentlab.storage import write_episodes
from agentlab.tasks import Scenario, Suite
from agentlab.training import demonstrations, export_trajectories

LINES = (bundled() / "data/samples/trajectories.jsonl").read_text(encoding="utf-8").splitlines(keepends=True)
SMALL = {"only_templates": "set_alarm", "sft_steps": 1, "model": "tiny-24x1"}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.jsonl").write_text("".join(LINES), encoding="utf-8")
    return tmp_path / "mine.jsonl"


@pytest.mark.parametrize(("given", "kept"), [({}, 23), ({"demonstrations": 200}, 223)])
def test_trajectories_replace_the_demonstrations_unless_both_are_asked_for(file, given, kept):
    run = Run(resolve("smoke", trajectories=file, mistake_rate=0, **SMALL, **given), file.parent)
    assert len(run.curated) == kept and resolve(**chosen(run.config)) == run.config
    assert training.score_curation(run.demonstrations).marked == 0  # the imported masks are not scored


def test_a_changed_file_trains_anew_and_a_moved_one_does_not(file, few_tasks):
    def checkpoint(path):
        return Run(resolve("smoke", trajectories=path, **SMALL), file.parent).checkpoint("sft")

    first, moved = checkpoint(file), file.rename(file.with_name("moved.jsonl"))
    assert checkpoint(moved) == first
    moved.write_text("".join(LINES[:5]), encoding="utf-8")
    assert checkpoint(moved) != first


def test_a_sweep_runs_again_when_the_file_changes(file):
    notebook = bundled() / "notebooks/02_sft_cold_start.ipynb"
    spec = file.with_name("sweep.yaml")
    spec.write_text(json.dumps({"notebook": str(notebook), "parameters": {"trajectories": str(file)}}))
    (before,) = plan_runs(read_spec(spec), file.parent / "out")
    file.write_text(LINES[0], encoding="utf-8")
    assert plan_runs(read_spec(spec), file.parent / "out")[0].key != before.key


def test_test_episodes_cannot_be_trained_on(file, core_suite, capsys):
    write_episodes(file, training.demonstrations(core_suite.tasks("train", 1) + core_suite.tasks("test", 1)))
    assert (
        main(
            [
                "run",
                "--suite",
                "rough",
                "--profile",
                "smoke",
                "-p",
                "trajectories",
                str(file),
                "--out",
                str(file.parent / "out"),
            ]
        )
        == 2
    )
    assert "episode 2 is from the test split" in capsys.readouterr().err and not (file.parent / "out").exists()


def test_a_file_of_failures_is_named(file):
    file.write_text(LINES[-1], encoding="utf-8")
    with pytest.raises(InputError, match=r"mine\.jsonl: no episode is a success"):
        Run(resolve("smoke", trajectories=file), file.parent).curated  # noqa: B018


def test_a_teacher_is_paid_once(mock, tmp_path, core_suite):
    config = resolve("smoke", teacher=f"{mock.url}#teacher", demonstrations=3, **SMALL)
    mock.usual = lambda body: mock.says(calls=[("done", {})])
    assert [episode.stop for episode in Run(config, tmp_path).demonstrations] == ["finished"] * 3
    assert len(Run(config, tmp_path).demonstrations) == len(mock.requests) == 3


@pytest.mark.parametrize("given", [{}, {"trajectories": "mine.jsonl", "teacher": "oracle"}])
def test_no_demonstrations_need_trajectories(given):
    with pytest.raises(InputError, match="demonstrations must be 1 or more"):
        resolve("smoke", demonstrations=0, **given)


@pytest.fixture
def train_on(tmp_path, monkeypatch):
    """Export the episodes of some tasks, and read them for a run. `bare` keeps nothing but their messages."""
    monkeypatch.setattr(training_data, "FIRST_TASKS", 40)
    monkeypatch.setattr(training_data, "CONTROL_TASKS", 200)

    def read(tasks, harness=None, bare=True, **parameters):
        config = resolve("smoke", trajectories=(path := tmp_path / "out.jsonl"), **parameters)
        export_trajectories(demonstrations(tasks, harness), path)
        if bare:
            path.write_text("\n".join(json.dumps(json.loads(line)["messages"]) for line in path.open()))
        return training_data.imported(config, build_suite(config))

    return read


@pytest.mark.parametrize("split", ["dev", "test", "novel"])
def test_an_export_names_its_split(train_on, core_suite, split):
    with pytest.raises(InputError, match=f"episode 3 is from the {split} split of core"):
        train_on(core_suite.tasks("train", 2) + core_suite.tasks(split, 1), bare=False)


def test_an_evaluation_is_found_among_honest_episodes_by_its_content(train_on, core_suite):
    with pytest.raises(InputError, match=r"holds \d+ of the first \d+ tasks of the test split"):
        train_on(core_suite.tasks("train", 100) + core_suite.tasks("test", 20)[::-1])


def test_so_is_that_of_a_team_on_the_screen(train_on, core_suite):
    tasks = [core_suite.task("set_alarm", index, "dev") for index in range(6)]
    with pytest.raises(InputError, match="tasks of the dev split"):
        train_on(tasks, Harness.for_screens(team=PlanningTeam()), only_templates="set_alarm")


def test_honest_episodes_may_share_goals_with_the_test_split(train_on, core_suite):
    episodes = train_on(
        [core_suite.task("set_alarm", index, "train") for index in range(200)], only_templates="set_alarm"
    )
    goals = {episode.goal for episode in episodes}
    assert len(episodes) == 200 and sum(core_suite.task("set_alarm", i, "test").goal in goals for i in range(40)) >= 5


def test_a_suite_that_is_no_phone_gives_a_tokenizer_and_shows_a_leak(few_tasks):
    class Bell(Environment):
        tools = (ToolSpec("ring", "Ring the bell.", {"type": "object", "properties": {}}),)

        def step(self, action):
            return Observation("dingdong")

        def evidence(self):
            return None

    suite = Suite("bells")

    @suite.template("direct")
    def ring(draw):
        return Scenario(f"Ring {draw.pick(range(10**6))}", environment=lambda _: Bell(), verifier=lambda _: False)

    assert len(training_data.tokenizer(resolve("smoke"), suite).encode("dingdong")) < 4  # not letter by letter
    played = {split: evaluate(noop(), suite, split=split, episodes=8) for split in ("train", "test")}
    found = {
        split: training_data.find_leak([replace(e, template="") for e in played[split]], suite) for split in played
    }
    assert not found["train"] and "tasks of the test split" in found["test"]
