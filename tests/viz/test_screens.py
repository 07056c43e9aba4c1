import base64
import io
import re
from dataclasses import replace

from PIL import Image, ImageColor

from agentlab.emulator import SimulatedDevice
from agentlab.episode import Action, Reply
from agentlab.harness import Harness, Rollout, run_episodes
from agentlab.planner import oracle
from agentlab.tasks import gui_oracle
from agentlab.viz import episode_view, playground
from agentlab.viz.screens import MARK, RADIUS

GUI = Harness.for_screens()


def static(view):
    return view._repr_mimebundle_()["text/html"]


def pictures(page):
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'base64,([^"]+)"', page)]


def test_the_playgrounds_static_form_has_the_screen():
    assert [picture.size for picture in pictures(static(playground()))] == [(360, 720)]


def test_a_replay_marks_taps_and_drags(core):
    (episode,) = run_episodes(gui_oracle(), [core.task("battery_branch")], GUI)
    stepper, marked = episode_view(episode).stepper, set()
    for number, turn in enumerate(episode.turns, 1):
        stepper.turn.value = number
        during, after = pictures(stepper.body.value)
        if touched := turn.observations[0].touched:
            point = (touched[0] + RADIUS - 2, touched[1])
            assert during.getpixel(point) == ImageColor.getrgb(MARK) != after.getpixel(point)
            marked.add(len(touched))
        assert "The text view" in stepper.body.value
    assert marked == {2, 4}


def test_an_episode_that_does_not_replay_shows_its_text_views(core):
    task = core.task("set_alarm")
    (episode,) = run_episodes(gui_oracle(), [task], GUI, environment=lambda task: SimulatedDevice(task.phone(), 1))
    for view in (episode_view(episode), episode_view(replace(episode, screen="[com.other.launcher]"))):
        view.stepper.turn.value = len(episode.turns)
        for page in (static(view), view.stepper.body.value):
            assert "No pictures or state changes" in page and "New alarm" in page and not pictures(page)


def test_an_approved_call_replays(core):
    (episode,) = run_episodes(oracle(), [core.task("text_contact")], Harness(approve=lambda action: True))
    assert "added messages" in static(episode_view(episode))


def test_the_static_form_of_long_episodes_stays_small(core):
    page = static(episode_view(run_episodes(gui_oracle(), [core.task("cancel_plans", n) for n in range(6)], GUI)))
    assert len(pictures(page)) > 30 and len(page) < 350_000


def test_text_on_the_screen_is_escaped(core, markup):
    rollout = Rollout(core.task("set_alarm"), Harness.for_screens("hybrid"))
    rollout.advance(Reply((Action("api_call", {"name": "add_note", "arguments": {"title": markup, "text": "x"}}),)))
    rollout.advance(Reply((Action("open", {"app": "notes"}),)))
    rollout.advance(Reply((Action("done"),)))
    view = episode_view(rollout.episode())
    view.stepper.turn.value = 3
    for page in (static(view), view.stepper.body.value):
        assert re.search(r"<pre[^>]*>[^<]*&lt;u id=leak", page) and "<u " not in page
