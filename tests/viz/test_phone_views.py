import base64
import io
import re
from dataclasses import replace

import pytest
from PIL import Image, ImageChops, ImageColor

from agentlab.emulator import SimulatedDevice
from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.harness import Harness, Rollout, replay, run_episodes
from agentlab.planner import oracle
from agentlab.tasks import gui_oracle
from agentlab.viz import episode_view, playground
from agentlab.viz.game import Game
from agentlab.viz.screens import MARK, RADIUS

GUI = Harness.for_screens()


def static(view):
    return view._repr_mimebundle_()["text/html"]


def pictures(page):
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall(r'base64,([^"]+)"', page)]


def tap(view, *labels):
    for label in labels:
        spot = next(spot for spot in view.handset.spots if label in spot.name.split(" | "))
        view.handset.receive({"spot": spot.shown})
    assert view.message.value == ""


def call(view, tool, /, **fields):
    view.form.tool.value = tool
    for name, value in fields.items():
        view.form.fields[name].value = value
    view.call.click()


def test_a_task_is_done_by_calls_and_taps_together(core):
    view = playground()
    view.template.value = "set_alarm"
    task = core.task("set_alarm")
    call(view, "list_alarms")
    before = view.episode
    tap(view, "Alarms", "New alarm", "Time, such as 7:30", "key 1")
    view.handset.text.value = task.solution[0].action.arguments["time"]
    view.handset.buttons["Replace"].click()
    tap(view, "Save")
    call(view, "done")
    assert view.episode.success and view.episode.interface == "hybrid" and not view.handset.spots
    assert replay(task, view.episode).turns == view.episode.turns
    for _ in range(7):
        view.undo.click()
    assert view.episode == before


def test_keystrokes_that_follow_one_another_are_one_turn():
    view = playground()
    view.handset.receive({"keys": "x"})
    assert "tap a text field" in view.message.value and not view.episode.turns
    tap(view, "Notes", "New note", "Title")
    for keys in ("door", " iz\bs", " open"):
        view.handset.receive({"keys": keys})
    assert [turn.reply.actions for turn in view.episode.turns[3:]] == [(Action("type", {"text": "door is open"}),)]
    tap(view, "key s")
    for keys in ("\b\b", "\b\b\bshut"):
        view.handset.receive({"keys": keys})
    assert view.episode.turns[-1].reply.actions == (Action("type", {"text": "door is shut", "clear": True}),)
    view.handset.receive({"enter": True})
    view.handset.receive({"keys": "Lock it"})
    tap(view, "Save")
    assert "door is shut, Lock it" in view.stepper.body.value and len(view.episode.turns) == 9


def test_a_click_on_a_screen_that_has_gone_does_nothing():
    view = playground()
    spot = next(spot for spot in view.handset.spots if spot.name == "Settings")
    for _ in range(2):
        view.handset.receive({"spot": spot.shown})
    assert len(view.episode.turns) == 1


def test_an_earlier_turn_shows_its_screen_with_the_tap_marked():
    view = playground()
    launcher = view.handset.glass.picture
    tap(view, "Settings", "Bluetooth")
    latest = view.handset.glass.picture
    view.stepper.back.click()
    (x, y), shown = view.episode.turns[0].observations[0].touched, Image.open(io.BytesIO(view.handset.glass.picture))
    assert shown.getpixel((x + RADIUS - 2, y)) == ImageColor.getrgb(MARK) and not view.handset.spots
    assert ImageChops.difference(shown, Image.open(io.BytesIO(launcher))).getbbox()[2] <= x + RADIUS + 3
    view.stepper.forward.click()
    assert view.handset.glass.picture == latest and view.handset.spots


def test_only_a_sub_agent_that_works_the_screen_is_touched():
    view = playground("full")
    view.template.value = "sunset_alarm_on_screen"
    call(view, "get_sunset", day="Monday")
    assert not view.handset.spots and "only a sub-agent" in view.handset.caption.value
    with pytest.raises(InputError, match="has sub-agents"):
        view._game.operate(Action("wait"))
    view.undo.click()
    assert not view.episode.turns
    call(view, "screen_agent", goal="Set the alarm")
    tap(view, "Alarms", "New alarm")
    assert "turn of screen_agent" in view.budget.value and "2 of 40 turns" in view.budget.value
    assert "terminate" in view.form.tool.options and "get_sunset" not in view.form.tool.options
    view.to_end.click()
    assert view.episode.success and sum(turn.handoff is not None for turn in view.episode.turns) == 1


def test_a_touch_keeps_the_harnesss_skills_and_memory():
    view = playground("full", harness=Harness(skills=True, memory=True))
    supplied = view.episode.supplied
    tap(view, "Home")
    assert view.episode.supplied == supplied and supplied.guidance
    assert {"load_skill", "search_memory"} <= set(view.form.tool.options)


def test_scrolling_gestures_the_slider_and_the_shade():
    view = playground()
    assert view.handset.buttons["Scroll down"].disabled and view.handset.buttons["Type"].disabled
    tap(view, "Settings", "Volume slider 100")
    view.handset.buttons["Scroll down"].click()
    view.handset.gesture.value = "double_click"
    tap(view, "Location")
    view.handset.buttons["Shade"].click()
    tap(view, "Bluetooth")
    assert all(text in view.stepper.body.value for text in ("volume 100", "location off", "bluetooth on"))


@pytest.mark.parametrize("template", ["text_offline", "note_without_permission", "event_without_time"])
def test_the_oracle_takes_over_at_any_turn_and_repeats_no_write(core, template):
    (episode,) = run_episodes(gui_oracle(), [task := core.task(template)], GUI)
    for taken in range(len(episode.turns)):
        game = Game(task)
        for turn in episode.turns[:taken]:
            game.operate(turn.reply.actions[0])
        game.operate(Action("wait"))
        policy = gui_oracle()
        while not game.rollout.stop:
            game.act(policy)
        assert game.episode().success


@pytest.mark.parametrize("harness", [None, GUI, Harness.for_screens("hybrid")])
def test_the_oracle_finishes_on_the_screen_after_a_touch(harness):
    view = playground(harness=harness)
    tap(view, "Notes")
    view.to_end.click()
    assert view.episode.success and view.episode.policy == "by hand, gui_oracle"


def test_the_form_runs_a_command():
    view = playground()
    call(view, "cli_command", command="am start -a android.settings.SETTINGS")
    assert view.episode.interface == "hybrid" and "Airplane mode" in [spot.name for spot in view.handset.spots]


def test_undo_and_the_first_touch_ask_for_no_approval_again():
    asked = []
    view = playground(harness=Harness(approve=lambda action: asked.append(action) or len(asked) > 1))
    for _ in range(2):
        call(view, "send_message", number="123", text="hello")
    tap(view, "Notes")
    assert [turn.observations[0].approved for turn in view.episode.turns] == [False, True, None]
    view.undo.click()
    assert len(asked) == 2 and "added messages" in view.stepper.body.value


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
