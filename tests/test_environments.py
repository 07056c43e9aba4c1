"""An environment that is no phone. The manual's own is trained on in test_manual.py."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image as Pictures

from agentlab.episode import Action, Image, Observation, Reply, Verdict
from agentlab.errors import InputError
from agentlab.experiments.audit import audit_task
from agentlab.harness import Harness, Rollout, replay, run_episodes
from agentlab.planner import oracle
from agentlab.storage import read_episodes, to_dataset, write_episodes
from agentlab.tasks import Task, added
from agentlab.training import demonstrations, mark_errors, score_curation
from agentlab.viz import episode_view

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
    with pytest.raises(InputError, match="are the phone's"):
        replace(TASK, verifier=None, checks=(added("notes"),))
    with pytest.raises(InputError, match="needs a task on the phone"):
        TASK.phone()
    with pytest.raises(InputError, match="must be a subclass of"):
        run_episodes(oracle(), [Task("anything", environment=lambda _: object())])
    with pytest.raises(InputError, match="must be a subclass of"):
        run_episodes(oracle(), [TASK], environment=lambda _: object())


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
