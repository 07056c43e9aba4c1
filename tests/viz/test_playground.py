from typing import Literal

import pytest

from agentlab import planner
from agentlab.emulator import App
from agentlab.episode import Action, Reply
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness, run_episodes
from agentlab.tasks import Scenario, Suite
from agentlab.viz import playground
from agentlab.viz.markup import escape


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
