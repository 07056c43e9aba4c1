"""An environment that is no phone. The manual's own is trained on in test_manual.py."""

import io
import itertools
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from notebook_cells import run_cells
from PIL import Image as Pictures

from agentlab.episode import Action, Image, Observation, Reply, Verdict
from agentlab.errors import InputError
from agentlab.experiments import Run, resolve
from agentlab.experiments.audit import audit_task
from agentlab.harness import Harness, Rollout, replay, run_episodes
from agentlab.planner import oracle
from agentlab.storage import read_episodes, to_dataset, write_episodes
from agentlab.tasks import Scenario, Suite, Task, added
from agentlab.training import demonstrations, export_trajectories, mark_errors, score_curation
from agentlab.viz import episode_view, playground

PAGE = Path(__file__).parents[1] / "docs" / "environments.md"
SOURCE = re.search(r"# lamps.py\n(.*?)```", PAGE.read_text(), re.S)[1]
exec(SOURCE, lamps := {})
TASK = lamps["suite"].task("light_one")


def picture(shade):
    Pictures.new("L", (4, 2), shade).save(file := io.BytesIO(), "PNG")
    return Image(file.getvalue(), 4, 2)


class Filmed(lamps["House"]):
    replays = False

    def picture(self, marks=False):
        return picture(50 * len(self.lit))


COUNT = itertools.count()
FILMED = replace(TASK, environment=Filmed)


@pytest.fixture
def filmed():
    return run_episodes(oracle(), [FILMED], Harness(screenshots="plain"))[0]


def test_the_manuals_environment_is_short():
    assert len([line for line in SOURCE.splitlines() if line]) <= 40


def test_it_supplies_tools_instructions_and_observations():
    (episode,) = run_episodes(oracle(), [TASK])
    assert episode.success and [tool.name for tool in episode.tools] == ["flip", "done"]
    assert episode.instructions.startswith("You switch") and episode.screen.startswith("lit: ")
    assert episode.turns[-2].observations[0].screen == f"lit: {TASK.goal.split()[-1]}"
    assert replay(TASK, episode) == episode
    assert Rollout(TASK, Harness("Be brief.")).context().messages[0].parts == ("Be brief.",)


def test_a_verifier_may_give_progress_and_must_give_a_verdict():
    half = Verdict("failure", 0.5, "half")
    assert Rollout(replace(TASK, verifier=lambda _: half)).episode().verdict == half
    with pytest.raises(InputError, match="must return True, False or a Verdict, not 'no'"):
        Rollout(replace(TASK, verifier=lambda _: "no")).episode()


def test_what_is_the_phones_is_refused():
    with pytest.raises(InputError, match="takes a verifier and no checks"):
        replace(TASK, verifier=None, checks=(added("notes"),))
    with pytest.raises(InputError, match="needs a task on the phone"):
        TASK.phone()
    with pytest.raises(InputError, match="must be a subclass of"):
        run_episodes(oracle(), [Task("anything", environment=lambda _: object())])
    with pytest.raises(InputError, match="must be a subclass of"):
        run_episodes(oracle(), [TASK], environment=lambda _: object())


def having(**members):
    return replace(TASK, environment=type("Mistaken", (lamps["House"],), members))


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (having(step=lambda *_: "ok"), "step must return a valid Observation, not 'ok'"),
        (having(step=lambda *_: Observation("ok", ends=True)), r"valid Observation, .*\(ends: "),
        (having(step=lambda *_: Observation("ok", images=[b"png"])), r"valid Observation, .*\(images.0: "),
        (having(observe=lambda _: Observation("ok")), "observe must return text or None"),
        (having(tools=lamps["app"]), "tools must be ToolSpecs"),
        (having(__init__=lambda _: None), "is called with the task, and raised"),
        (replace(TASK, verifier=lambda _: Verdict(True, 0.5, "")), r"valid Verdict, .*\(outcome: "),
    ],
)
def test_a_newcomers_mistake_is_named_at_once(task, message):
    with pytest.raises(InputError, match=message):
        run_episodes(oracle(), [task])


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (replace(TASK, solution=TASK.solution[:-1]), "never ends the episode"),
        (having(observe=lambda _: str(next(COUNT))), "declares `replays`, but two runs"),
        (replace(TASK, environment=None, state={}), "no tool named flip; for another environment"),
    ],
)
def test_the_audit_names_a_mistake_in_the_environment(task, message):
    with pytest.raises(InputError, match=message):
        audit_task(task)


def test_a_template_needs_a_verifier_and_the_playground_a_phone():
    suite = Suite("unjudged")
    suite.template("direct")(lambda draw: Scenario("anything", environment=Filmed))
    with pytest.raises(InputError, match="so it needs a verifier"):
        suite.tasks("dev", 1)
    with pytest.raises(InputError, match="playground needs a task on the phone"):
        playground(lamps["suite"])


@pytest.mark.filterwarnings("ignore:RL step")
def test_images_go_through_training_its_results_and_an_export(few_tasks, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    camera = "replace(app.call(self, action), images=[Image(str(self.lit).encode(), 1, 1)])"
    imports = "from dataclasses import replace\nfrom agentlab.episode import Image\n"
    (tmp_path / "filmed.py").write_text(imports + SOURCE.replace("app.call(self, action)", camera))
    sizes = {"demonstrations": 16, "sft_steps": 30, "rl_steps": 1, "groups": 1, "eval_episodes": 2}
    run = Run(resolve("smoke", suite=f"{tmp_path}/filmed.py:suite", **sizes), tmp_path / "run")
    run.record("rl")
    for name in ("episodes", "sample", "rollouts"):
        stored = read_episodes(file := tmp_path / "run" / f"{name}.jsonl")
        assert any(seen.images for episode in stored for turn in episode.turns for seen in turn.observations)
        assert export_trajectories(file, tmp_path / f"{name}.jsonl")["episodes"] == len(stored)


def test_the_first_notebook_takes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "lamps.py").write_text(SOURCE)
    run_cells(
        PAGE.parents[1] / "notebooks/01_phone_and_harness.ipynb",
        {"suite": f"{tmp_path}/lamps.py:suite", "eval_episodes": 2},
    )


def test_the_demonstrators_mistakes_are_harmless_and_masked():
    tasks = lamps["suite"].tasks("train", 30)
    shown = list(map(mark_errors, demonstrations(tasks, mistake_rate=0.2), tasks))
    score = score_curation(shown)
    assert all(episode.success for episode in shown if episode.stop == "finished") and score.injected > 10
    assert (score.precision, score.recall) == (1, 1)


@pytest.mark.parametrize(
    ("verifier", "kind", "mutation"),
    [
        (lambda lit: TASK.goal.split()[-1] in lit, "false_pass", "a step dropped"),
        (lambda lit: True, "false_pass", "doing nothing"),
        (lambda lit: False, "false_failure", "the reference solution"),
    ],
)
def test_the_audit_catches_a_wrong_verifier(verifier, kind, mutation):
    assert (kind, mutation) in {(f.kind, f.mutation) for f in audit_task(replace(TASK, verifier=verifier)).findings}


def test_the_audit_sends_nothing_to_a_real_environment():
    class Real(Filmed):
        real, reset, step = True, None, None

    audit = audit_task(replace(TASK, environment=Real))
    assert not audit.mutants and "is real" in audit.untested["light_one"]


def test_a_model_is_shown_the_images_of_its_latest_turn():
    class Camera(Filmed):
        def step(self, action):
            return Observation("taken", images=(picture(len(action.name)),))

    rollout = Rollout(replace(TASK, environment=Camera))
    for name in ("a", "bb"):
        rollout.advance(Reply((Action(name),)))
    shown = [part for message in rollout.context().messages for part in message.parts if isinstance(part, Image)]
    assert shown == [picture(2)]


def test_without_a_replay_the_viewer_shows_the_record(filmed):
    with pytest.raises(InputError, match="does not declare that it replays"):
        replay(FILMED, filmed)
    page = episode_view(filmed, FILMED).static()
    assert page.count("data:image/png") == 4 and "does not replay" in page
    assert "Evidence" in episode_view(run_episodes(oracle(), [TASK]), TASK).static()


def test_images_are_stored_once_by_content(filmed, tmp_path):
    write_episodes(tmp_path / "episodes.jsonl", [filmed, filmed])
    assert read_episodes(tmp_path / "episodes.jsonl") == [filmed, filmed] and filmed.images == (picture(100),)
    assert len(list((tmp_path / "images").iterdir())) == 3  # of two lamps, one and none
    assert to_dataset([filmed])[0]["history"][0]["observations"][0]["images"][0]["width"] == 4


def test_version_3_still_reads():
    (episode,) = read_episodes(Path(__file__).parent / "fixtures" / "episodes-v3" / "episodes.jsonl")
    assert Pictures.open(io.BytesIO(episode.images[0].png)).getpixel((0, 0)) == 100 and episode.success


def test_a_missing_or_changed_image_is_named(filmed, tmp_path):
    write_episodes(path := tmp_path / "episodes.jsonl", [filmed])
    record = json.loads(path.read_text())
    image = tmp_path / "images" / f"{record['images'][0]['sha256']}.png"
    image.write_bytes(b"other")
    with pytest.raises(InputError, match=r"line 1: .* has been changed"):
        read_episodes(path)
    image.unlink()
    with pytest.raises(InputError, match="copy the folder images along"):
        read_episodes(path)
    record["images"][0]["sha256"] = "../episodes"
    path.write_text(json.dumps(record))
    with pytest.raises(InputError, match="64 hexadecimal digits"):
        read_episodes(path)
