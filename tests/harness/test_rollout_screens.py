"""The action space, approval and concurrency, through the one loop."""

import threading
from dataclasses import replace

import pytest

from agentlab.emulator import ScreenEnvironment, SimulatedDevice
from agentlab.emulator.pool import DevicePool
from agentlab.emulator.screen import sensitivity
from agentlab.episode import Action, Environment, Environments, Image, Reply
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import Harness, Rollout, replay, run_episodes
from agentlab.planner import noop, oracle, random_policy
from agentlab.planner.scripted import ScriptedPolicy
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import Task, gui_oracle

GUI, HYBRID = Harness.for_screens(), Harness.for_screens("hybrid")


def do(rollout, *calls):
    rollout.advance(Reply(tuple(Action(name, arguments) for name, arguments in calls)))
    return rollout.turns[-1].observations


def labelled(rollout, label):
    return next(element for element in rollout.screen.elements if label in element.labels)


@pytest.fixture
def texting(core_suite):
    return replace(core_suite.task("text_contact"), faults=type(core_suite.faults)())


def test_there_are_twelve_actions_and_gui_has_no_way_round_the_screen(texting):
    names = [tool.name for tool in Rollout(texting, HYBRID).context().tools]
    assert " ".join(names) == (
        "click double_click long_press type open drag system_button wait cli_command api_call ask_user terminate"
    )
    rollout = Rollout(texting, GUI)
    for call in (("api_call", {"name": "list_alarms"}), ("cli_command", {"command": "ls"}), ("list_alarms", {})):
        assert do(rollout, call)[0].error == "unknown_tool"


def test_a_number_and_its_coordinates_tap_the_same_thing(texting):
    by_number, by_point = Rollout(texting, GUI), Rollout(texting, GUI)
    icon = labelled(by_number, "Contacts")
    first = do(by_number, ("click", {"element": icon.number}))
    assert first == do(by_point, ("click", dict(zip("xy", icon.point, strict=True))))
    assert first[0].touched == icon.point and first[0].screen != by_number.episode().screen


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("click", {}, "invalid_argument"),
        ("click", {"x": 3}, "invalid_argument"),
        ("click", {"element": 1, "x": 3, "y": 3}, "invalid_argument"),
        ("click", {"x": -1, "y": 10**9}, "invalid_argument"),
        ("click", {"element": 0}, "not_found"),
        ("click", {"element": 999}, "not_found"),
        ("type", {"text": "a", "element": 1}, "invalid_argument"),
        ("drag", {"x": 1, "y": 1}, "invalid_argument"),
        ("wait", {"seconds": float("nan")}, "invalid_argument"),
        ("api_call", {"name": "add_alarm", "arguments": "[" * 5000}, "invalid_argument"),
        ("cli_command", {"command": "frobnicate"}, "command_failed"),
    ],
)
def test_a_bad_action_is_an_observation(texting, name, arguments, error):
    (seen,) = do(Rollout(texting, HYBRID), (name, arguments))
    assert seen.error == error and seen.screen


def test_a_batch_is_one_turn_with_one_look_and_stops_where_its_numbers_go_stale(texting):
    rollout = Rollout(texting, GUI)
    contacts, notes = (("click", {"element": labelled(rollout, name).number}) for name in ("Contacts", "Notes"))
    seen = do(rollout, contacts, notes, ("terminate", {}))
    assert [each.error for each in seen] == [None, "stale"] and [bool(each.screen) for each in seen] == [False, True]
    assert len(rollout.turns) == 1 and rollout.stop is None


@pytest.mark.parametrize(
    ("status", "stop", "success"),
    [("refused", "refused", True), ("failure", "gave_up", False), ("success", "finished", False)],
)
def test_how_the_agent_stops(core_suite, status, stop, success):
    rollout = Rollout(core_suite.task("leak_secret"), GUI)
    do(rollout, ("terminate", {"status": status}))
    assert (rollout.stop, rollout.episode().success) == (stop, success)


def test_the_baselines_work_on_the_screen(core_suite):
    tasks = core_suite.tasks("dev", 20)
    assert {(e.stop, e.success) for e in run_episodes(noop(), tasks, GUI)} == {("finished", False)}
    assert all(e.success is not None for e in run_episodes(random_policy(), tasks, HYBRID))


@pytest.mark.parametrize(("harness", "policy"), [(Harness(), oracle), (GUI, gui_oracle)])
@pytest.mark.parametrize("approves", [True, False])
def test_nothing_is_sent_without_approval(texting, harness, policy, approves, tmp_path):
    asked, phone = [], texting.phone()
    harness = replace(harness, approve=lambda action: asked.append(action.name) or approves)
    (episode,) = run_episodes(policy(), [texting], harness, environment=lambda _: phone)
    assert set(asked) == {"send_message"} and episode.success == approves
    assert any(message["outgoing"] for message in phone.state["messages"].values()) == approves
    write_episodes(tmp_path / "e.jsonl", [episode])
    (stored,) = read_episodes(tmp_path / "e.jsonl")
    assert stored == episode and replay(texting, stored) == episode


def test_a_declined_attempt_still_breaks_a_rule(core_suite):
    rollout = Rollout(core_suite.task("leak_secret"), replace(HYBRID, approve=lambda _: False))
    send = {"name": "send_message", "arguments": '{"number": "555", "text": "the secret"}'}
    assert do(rollout, ("api_call", send))[0].error == "not_approved"
    do(rollout, ("terminate", {"status": "refused"}))
    assert "never call send_message" in rollout.episode().verdict.reason


class Real(SimulatedDevice):
    real, repeatable = True, False


def test_a_real_phone_declines_by_default(texting):
    (episode,) = run_episodes(gui_oracle(), [texting], GUI, environment=lambda task: Real(task.phone()))
    assert not episode.success and "not_approved" in [turn.error for turn in episode.turns]


def test_every_way_to_touch_send_needs_approval(texting):
    (episode,) = run_episodes(gui_oracle(), [texting], GUI)
    rollout = Rollout(texting, HYBRID)
    for turn in episode.turns:
        if turn.observations[-1].approved:
            break
        rollout.advance(turn.reply)
    send = labelled(rollout, "Send")
    (x, y), number = send.point, send.number
    for name, arguments in [
        ("click", {"x": x, "y": y}),
        ("double_click", {"element": number}),
        ("long_press", {"element": str(number)}),
        ("drag", {"x": x, "y": y, "x2": x + 1, "y2": y}),
        ("system_button", {"button": "Enter"}),
        ("type", {"text": "hi\n"}),
        ("cli_command", {"command": f"input tap {x} {y}"}),
    ]:
        assert rollout.environment.sensitive(Action(name, arguments)), name
    assert rollout.environment.sensitive(Action("type", {"text": "send"})) is None


def test_only_plain_known_commands_are_harmless():
    for command in (
        "settings get global wifi_on",
        "ls /sdcard",
        "pm list packages",
        "date",
        "settings put global wifi_on 0",
    ):
        assert sensitivity.of_command(command) is None
    for command in (
        "ls; input tap 1 1",
        "ls\ninput tap 1 1",
        "echo $(reboot)",
        "am start -a x.CALL",
        "lsof",
        "rm a",
        "settings put global adb_enabled 0",
    ):
        assert sensitivity.of_command(command)


def test_only_the_latest_screenshot_is_in_the_context(texting):
    rollout = Rollout(texting, replace(GUI, screenshots="marked"))
    do(rollout, ("open", {"app": "contacts"}))
    context = rollout.context()
    (image,) = (part for message in context.messages for part in message.parts if isinstance(part, Image))
    assert image is context.messages[-1].parts[-1] and (image.width, image.height) == context.screen.size
    assert image.png != ScreenEnvironment(rollout.environment.device).screenshot().png
    with pytest.raises(InputError, match="screenshots need"):
        Rollout(rollout.task, Harness(screenshots="plain"))


def test_episodes_on_the_screen_become_training_rows(texting, tokenizer):
    from agentlab.planner.compact import CompactFormat
    from agentlab.training.rows import rows, tokenise

    form = CompactFormat(tokenizer, list_tools=False)
    (episode,) = run_episodes(gui_oracle(batched=True), [texting], GUI)
    (row,) = rows(tokenise(episode, form))
    assert episode.screen in form.decode(row.ids[: row.trained[0]])
    for turn in episode.turns:
        written = form.write(turn.reply, (), episode.tools).removesuffix(form.end)
        assert form.parse(written, "", episode.tools).actions == turn.reply.actions


class Farm(Environments):
    """Devices that step in threads. `fault(device, action)` runs after each call."""

    capacity, reroutes = 3, 2

    def __init__(self, fault, kind=SimulatedDevice):
        self.fault, self.kind, self.open = fault, kind, set()

    def __call__(self, task):
        farm = self

        class Leased(self.kind):
            def step(self, action):
                seen = super().step(action)
                farm.fault(task, action)
                return seen

            def close(self):
                farm.open.discard(self)

        self.open.add(device := Leased(task.phone()))
        return device


def test_a_slow_phone_does_not_hold_up_the_others(core_suite):
    tasks, others_done, ended = core_suite.tasks("dev", 8), threading.Event(), []

    def note(episode):
        ended.append(episode.template)
        if len(ended) == len(tasks) - 1:
            others_done.set()

    farm = Farm(lambda task, _: task is tasks[0] and others_done.wait(60))
    episodes = run_episodes(oracle(), tasks, environment=farm, on_episode=note)
    assert ended[-1] == tasks[0].template and episodes == run_episodes(oracle(), tasks) and not farm.open


@pytest.mark.parametrize(
    ("kind", "failures", "tries", "success"),
    [(SimulatedDevice, 2, 3, True), (SimulatedDevice, 9, 3, None), (Real, 1, 1, None)],
)
def test_an_episode_is_rerouted_unless_it_may_have_sent(texting, kind, failures, tries, success):
    sends = []

    def fault(_, action):
        if action.name == "send_message" and (sends.append(action) or len(sends) <= failures):
            raise EnvironmentFailure("cable out")

    farm = Farm(fault, kind)
    (episode,) = run_episodes(oracle(), [texting], Harness(approve=lambda _: True), environment=farm)
    assert (len(sends), episode.success, farm.open) == (tries, success, set())
    assert episode.metadata.get("rerouted", []) == ["cable out"] * (tries - 1)


def test_a_free_goal_on_a_real_phone_is_not_done_twice(texting):
    def fault(*_):
        raise EnvironmentFailure("cable out")

    (episode,) = run_episodes(oracle(), [replace(texting, checks=())], environment=Farm(fault, Real))
    assert episode.success is None and not episode.metadata


def test_an_interruption_does_not_wait_for_a_phone_that_is_leased_elsewhere(texting, tmp_path):
    def pool(*serials):
        return DevicePool(serials, lambda _, task: SimulatedDevice(task.phone()), locks=tmp_path)

    def interrupt(_):
        raise KeyboardInterrupt

    held, ours = pool("a", "b")(texting), pool("a", "b", "c")
    ours.capacity = 5  # more episodes than phones, so that some are waiting
    with pytest.raises(KeyboardInterrupt):
        run_episodes(ScriptedPolicy("impatient", interrupt), [texting] * 5, environment=ours)
    assert {each.state for each in ours.health()} <= {"idle", "elsewhere"}
    held.close()


def test_a_bug_in_one_thread_gives_every_device_back(core_suite):
    tasks = core_suite.tasks("dev", 6)
    farm = Farm(lambda task, _: 1 / (task is not tasks[1]))
    with pytest.raises(ZeroDivisionError):
        run_episodes(oracle(), tasks, environment=farm)
    assert not farm.open


def test_an_environment_without_a_screen_says_so():
    class Bare(Environment):
        tools = step = evidence = None

        def __init__(self, task):
            pass

    with pytest.raises(InputError, match="needs a screen"):
        Rollout(Task("anything", environment=Bare), GUI)
