import io
from typing import Literal

import pytest
from PIL import Image, ImageChops, ImageColor

from agentlab import planner
from agentlab.emulator import App
from agentlab.episode import Action, Reply
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness, replay, run_episodes
from agentlab.tasks import Scenario, Suite
from agentlab.viz import playground
from agentlab.viz.markup import escape
from agentlab.viz.screens import MARK, RADIUS


class Recorder:
    """Reads the clock, and notes what it is asked."""

    name = "recorder"

    def __init__(self):
        self.live, self.lengths = set(), []

    def act(self, contexts):
        self.live |= {context.handle for context in contexts}
        self.lengths += [len(context.messages) for context in contexts]
        return [Reply((Action("get_time"),)) for _ in contexts]

    def release(self, handle):
        self.live.remove(handle)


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
    return view.episode.turns[-1]


def test_the_oracle_solves_every_template(core):
    view = playground()
    for template in core.templates:
        view.template.value = template
        view.to_end.click()
        assert view.episode.success and view.episode.template == template
        assert view.call.disabled and view.to_end.disabled


def test_the_oracle_does_not_repeat_what_was_done_by_hand():
    view = playground()
    view.template.value = "text_contact"
    view.one_turn.click()
    call(view, "get_battery")
    send = view._game.rollout.task.solution[1].action
    call(view, send.name, **send.arguments)
    view.to_end.click()
    assert [turn.reply.actions[0].name for turn in view.episode.turns] == [
        "find_contact",
        "get_battery",
        "send_message",
        "done",
    ]
    assert view.episode.success and view.episode.policy == "oracle, by hand"


def test_a_bad_field_becomes_the_phones_error():
    view = playground()
    assert call(view, "set_volume", level="loud").error == "invalid_argument"
    assert call(view, "set_volume", level="").observations[0].text == "missing level"
    assert call(view, "set_volume", level="20").reply.actions == (Action("set_volume", {"level": 20}),)


def test_the_form_follows_a_users_schema():
    app = App("shop")

    @app.reads
    def order(phone, items: list[str], size: Literal["s", "l"] = "l", gift: bool = False, code: str | None = None):
        """Order <b>things</b>."""
        return repr((items, size, gift, code))

    suite = Suite("shop", apps=[app])
    suite.template("direct")(lambda draw: Scenario(f"Order {draw.rng.random()}"))
    view = playground(suite)
    assert call(view, "order", items='["tea"]').observations[0].text == "(['tea'], 'l', False, None)"
    assert call(view, "order", size="s", gift=True, code="12").observations[0].text == "(['tea'], 's', True, '12')"
    assert "&lt;b&gt;things" in view.form._about.value


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda view: call(view, "get_battery"),
        lambda view: view.undo.click(),
        lambda view: view.restart.click(),
        lambda view: view.to_end.click(),
        lambda view: view.close(),
        lambda view: setattr(view.index, "value", 1),
        lambda view: (setattr(view.policy, "value", "noop"), view.one_turn.click()),
    ],
)
def test_a_policy_is_released_whenever_it_loses_the_episode(interrupt):
    policy = Recorder()
    view = playground(policy=policy)
    view.one_turn.click()
    assert len(policy.live) == 1
    interrupt(view)
    assert not policy.live and view.message.value == ""


def test_a_policy_that_joins_sees_the_calls_made_by_hand():
    policy = Recorder()
    view = playground(policy=policy)
    call(view, "get_battery")
    view.one_turn.click()
    view.one_turn.click()
    assert policy.lengths == [4, 6]


def test_undo_restores_the_phone_and_reopens_the_episode():
    view = playground()
    call(view, "add_alarm", time="5:55")
    call(view, "done")
    view.undo.click()
    assert view.episode.stop == "running" and "5:55" in view.stepper.body.value and not view.call.disabled
    view.undo.click()
    assert "5:55" not in view.stepper.body.value and view.undo.disabled


def test_a_typed_goal_is_not_judged_and_has_no_oracle():
    view = playground()
    view.goal.value = "Do something nice"
    view.one_turn.click()
    assert "this goal has none" in view.message.value and not view.episode.turns
    view.policy.value = "noop"
    view.to_end.click()
    assert "not judged" in view.stepper.heading.value and "failure" not in view.stepper.heading.value
    view.template.value = "set_alarm"
    assert view.goal.value == "" and view.episode.template == "set_alarm"


def test_a_model_is_loaded_once_and_only_when_it_acts(monkeypatch):
    loaded = []
    monkeypatch.setattr(planner, "load_policy", lambda name: loaded.append(name) or Recorder())
    view = playground(policy="some/model")
    assert loaded == []
    view.one_turn.click()
    view.one_turn.click()
    assert loaded == ["some/model"] and len(view.episode.turns) == 2


@pytest.mark.parametrize("kind", [InputError, RunError])
def test_a_model_that_does_not_load_gives_a_message(monkeypatch, markup, kind):
    def refuse(name):
        raise kind(f"cannot load {name}")

    monkeypatch.setattr(planner, "load_policy", refuse)
    view = playground(policy=markup)
    view.to_end.click()
    assert "cannot load &lt;u" in view.message.value and not view.to_end.disabled


def test_a_policy_that_does_not_answer_gives_a_message():
    policy = Recorder()
    policy.act = lambda contexts: policy.live.add(contexts[0].handle) or [None]
    view = playground(policy=policy)
    view.to_end.click()
    assert "gave no reply" in view.message.value and not policy.live


def test_the_pickers_go_back_from_a_task_that_does_not_exist():
    view = playground()
    view.split.value = "train"
    view.goal.value = "Do something nice"
    call(view, "get_battery")
    before = view.template.value, view.episode
    view.template.value = "hotspot_blocked"
    assert "has no train split" in view.message.value
    assert (view.template.value, view.episode) == before and view.goal.value == "Do something nice"


def test_the_form_has_the_tools_of_the_task_that_plays():
    view = playground("full")
    for template in ("airplane_with_bluetooth", "forget_code", "flight_through_two_agents"):
        view.template.value = template
        for turn in run_episodes(planner.oracle(), [view._game.rollout.task])[0].turns:
            (action,) = turn.reply.actions
            assert action.name in view.form.tool.options
            view.form.action = lambda action=action: action
            view.call.click()
        assert view.episode.success


def test_the_budget_is_shown_and_so_is_its_end():
    view = playground(harness=Harness(max_turns=2))
    call(view, "get_battery")
    assert "1 of 2 turns" in view.budget.value and "ended" not in view.budget.value
    call(view, "get_time")
    assert "the turns ran out" in view.budget.value


def test_the_verdict_is_hidden_until_the_episode_stops():
    view = playground()
    reason = view.episode.verdict.reason.split("; ")[0]
    assert escape(reason) not in view.stepper.heading.value + view.static()
    call(view, "done")
    assert escape(reason) in view.stepper.heading.value


def test_the_static_form_shows_the_task_and_the_phone():
    view = playground()
    page = view._repr_mimebundle_()["text/html"]
    assert view.episode.goal in page and "battery 80" in page and "Run the notebook" in page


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


@pytest.mark.parametrize("harness", [None, Harness.for_screens(), Harness.for_screens("hybrid")])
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
