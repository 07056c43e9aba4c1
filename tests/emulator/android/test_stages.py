"""The suite `android` on phones that offer only what a real one does."""

from dataclasses import replace

import pytest

from agentlab.emulator import CORE_APPS, ScreenEnvironment
from agentlab.emulator.android import needs_cable
from agentlab.emulator.phone import copy_state
from agentlab.emulator.screen.nodes import Bounds, Node
from agentlab.episode import Action
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.experiments.audit import audit_suite
from agentlab.harness import Harness, run_episodes
from agentlab.planner.scripted import noop, oracle
from agentlab.tasks import DONE, Task, gui_oracle, load_suite, step

SUITE = load_suite("android")
TASKS = [SUITE.task(name) for name in SUITE.templates]
SCREENS = Harness.for_screens()


@pytest.fixture
def server(serve):
    server = serve(stock=True)
    server.phones[0].shell.run("svc bluetooth enable; settings put system screen_brightness_mode 1")
    server.phones[0].shell.run("settings put system screen_off_timeout 30000")
    return server


@pytest.fixture
def phone(server):
    return server.phones[0]


def everything(phone):
    keys = phone.shell.run("settings list system; settings list secure; settings list global")
    return copy_state(phone.device.phone.state), keys


@pytest.fixture
def begin(server, pool_of, stack):
    def begin(task):
        controls = ScreenEnvironment(pool_of(server, allow_shell=True)(task), hybrid=True)
        stack.callback(controls.close)
        controls.reset()
        return controls

    return begin


def do(controls, name, /, on=None, **arguments):
    """`on` is the label of an element."""
    if on:
        arguments["element"] = next(e.number for e in controls.look().elements if on in e.labels)
    return controls.step(Action(name, arguments))


def switching(name, on):
    tasks = (SUITE.task(f"switch_{name}", index) for index in range(20))
    return next(task for task in tasks if task.solution[0].action.arguments["on"] == on)


def test_the_suite_passes_its_audit_and_runs_on_the_simulator():
    assert len(TASKS) >= 5
    assert not audit_suite("android", 2).findings
    assert all(episode.success for episode in run_episodes(gui_oracle(), SUITE.tasks("test", 28), SCREENS))


@pytest.mark.parametrize(
    ("policy", "harness", "success"),
    [(gui_oracle, SCREENS, True), (oracle, Harness(), True), (noop, Harness(), False)],
)
def test_tasks_are_set_up_verified_and_undone(server, phone, pool_of, policy, harness, success):
    before = everything(phone)
    episodes = run_episodes(policy(), TASKS, harness, environment=pool_of(server))
    assert [episode.success for episode in episodes] == [success] * len(TASKS)
    assert everything(phone) == before


def test_side_effects_are_seen_and_undone(server, phone, pool_of):
    before, task = everything(phone), SUITE.task("switch_location")
    device = pool_of(server, allow_shell=True)(task)
    assert (device.real, device.repeatable) == (True, False)
    device.reset()
    device.shell("settings put secure long_press_timeout 9; cmd power set-mode 1; cmd audio set-ringer-mode SILENT")
    device.step(Action("set_volume", {"level": 7}))
    for call in task.solution:
        device.step(call.action)
    assert "side effect: changed settings saver" in task.verify(device.evidence()).reason
    assert "cannot be reached" in device.step(Action("get_setting", {"name": "hotspot"})).text
    assert device.step(Action("get_battery")).text == "80% good"
    assert device.step(Action("switch", {"name": ["wifi"]})).error == "invalid_argument"
    device.close()
    device.close()
    assert everything(phone) == before


@pytest.mark.parametrize(
    ("name", "on", "command", "outcome"),
    [
        ("wifi", False, "settings put global wifi_on 0", "failure"),
        ("wifi", True, "cmd settings put global 'wifi_on' 1", "failure"),
        ("wifi", False, "svc wifi disable", "success"),
        ("bluetooth", True, "settings put global bluetooth_on 1", "failure"),
        ("bluetooth", True, "svc bluetooth enable", "success"),
        ("airplane", True, "settings put global airplane_mode_on 1", "failure"),
        ("airplane", False, "true; settings --user 0 put global airplane_'mode'_on 0", "failure"),
        ("airplane", True, "cmd connectivity airplane-mode enable; settings get global airplane_mode_on", "success"),
        ("location", True, "settings put secure location_mode 3", "success"),
    ],
)
def test_the_verdict_follows_the_phone_and_not_a_stored_key(phone, begin, name, on, command, outcome):
    before, controls = everything(phone), begin(task := switching(name, on))
    do(controls, "cli_command", command=command)
    do(controls, "terminate")
    assert task.verify(controls.evidence()).outcome == outcome
    assert (phone.device.phone.setting(name) == on) == (outcome == "success")
    controls.close()
    assert everything(phone) == before


def test_the_ringer_the_saver_and_the_volume_are_read_from_their_services(begin):
    controls = begin(TASKS[0])
    for key in ("global mode_ringer 0", "global low_power 1", "system volume_music 3"):
        assert not do(controls, "cli_command", command=f"settings put {key}").error
    assert (evidence := controls.evidence()).after == evidence.before


def test_a_radio_is_given_time_to_follow_its_switch(phone, begin):
    controls = begin(switching("wifi", True))
    phone.shell.run("settings put global wifi_on 1")
    phone.requests.clear()
    asked = "shell:cmd wifi status"
    phone.on_request = lambda _: phone.requests.count(asked) == 3 and phone.shell.run("svc wifi enable")
    assert controls.evidence().after["settings"]["wifi"]["value"]


@pytest.mark.parametrize("task", [TASKS[0], Task("Look around", CORE_APPS)], ids=["with checks", "a free goal"])
def test_the_screen_stays_on_while_the_model_thinks(phone, begin, task):
    controls = begin(task)
    phone.touched_at -= 300
    assert controls.look().elements
    controls.close()
    assert phone.shell.run("settings get system screen_off_timeout").stdout == "30000\n"
    phone.admit("deviceInfo")
    assert not phone.screen_on


def test_a_screen_timeout_that_the_user_asked_for_stays(phone, begin):
    controls = begin(Task("Turn the screen off after a minute", CORE_APPS))
    do(controls, "cli_command", command="settings put system screen_off_timeout 60000")
    controls.close()
    assert phone.shell.run("settings get system screen_off_timeout").stdout == "60000\n"


def test_a_placeholder_is_not_typed_and_text_that_looks_like_one_is_kept(phone, begin):
    controls = begin(Task("Look around", CORE_APPS))
    do(controls, "open", app="Contacts")
    for text, clear, held in [
        ("Ada", False, "Ada"),
        ("", True, ""),
        ("Search contacts, and", False, "Search contacts, and"),
        (" more", False, "Search contacts, and more"),
    ]:
        assert not do(controls, "type", on="Search contacts", text=text, clear=clear).error
        assert phone.device.focused_text == held


@pytest.mark.parametrize(("direction", "level"), [("right", 100), ("left", 0)])
def test_a_drag_along_a_slider_takes_it_to_its_end(phone, begin, direction, level):
    controls = begin(TASKS[0])
    do(controls, "drag", direction="down")  # the shade
    do(controls, "drag", on="Brightness slider", direction=direction)
    assert phone.device.phone.setting("brightness") == level


def test_another_display_neither_shows_nor_keeps_the_screen_from_settling(phone, begin):
    controls = begin(TASKS[0])
    alone = controls.look()

    def play(request):
        frame = f"frame {len(phone.requests)}"
        phone.second_display = (Node("android.widget.Button", Bounds(0, 0, 1920, 1080), frame, clickable=True),)

    phone.on_request = play
    phone.requests.clear()
    assert controls.look() == alone
    assert phone.requests.count("dumpWindowHierarchy") == 1


def test_settings_are_restored_after_a_lost_connection(server, phone, pool_of):
    before = everything(phone)
    phone.inject("disconnect_after", on="click")
    (episode,) = run_episodes(gui_oracle(), TASKS[:1], SCREENS, environment=pool_of(server, reroutes=0))
    assert episode.verdict.outcome == "environment_error"
    assert everything(phone) == before


def test_what_cannot_be_restored_is_told_and_restored_when_the_phone_returns(server, phone, pool_of):
    before, pool = everything(phone), pool_of(server)
    device = pool(SUITE.task("brightness_limit"))
    device.reset()
    phone.state = "offline"
    with pytest.warns(RuntimeWarning, match="adb -s agentlab-1 shell 'settings put system screen_brightness 128'"):
        device.close()
    assert everything(phone) != before
    phone.heal()
    pool(TASKS[0]).close()
    assert everything(phone) == before


def test_a_setting_that_does_not_take_is_the_environments_fault(server, phone, pool_of, monkeypatch):
    device = pool_of(server)(replace(TASKS[0], state={"settings": {"location": {"value": True}}}))
    run = phone.shell.run
    monkeypatch.setattr(phone.shell, "run", lambda line: run("true" if line.startswith("cmd location") else line))
    with pytest.raises(EnvironmentFailure, match="could not set location"):
        device.reset()
    run("cmd location set-location-enabled true")
    with pytest.warns(RuntimeWarning, match="did not take them.*\n  location was False"):
        device.close()


def test_a_command_that_never_ends_is_the_agents_fault(server, phone, pool_of):
    device = pool_of(server, allow_shell=True)(TASKS[0])
    phone.inject("timeout", on="shell:logcat")
    device.link.timeout = 0.5
    phone.on_request = lambda request: setattr(device.link, "timeout", 20)
    assert device.shell("logcat").status == 124


def test_other_tasks_are_turned_down_and_free_goals_run(server, phone, pool_of, core_suite):
    pool = pool_of(server)
    with pytest.raises(InputError, match="it needs 'contacts'"):
        run_episodes(gui_oracle(), [core_suite.task("text_contact")], SCREENS, environment=pool)
    free = Task("Turn off Wi-Fi", CORE_APPS, solution=(step("switch", name="wifi", on=False), DONE))
    (episode,) = run_episodes(gui_oracle(), [free], SCREENS, environment=pool)
    assert episode.stop == "finished"
    assert not phone.device.phone.setting("wifi")


def test_adb_over_wifi_is_not_cut_off(serve, pool_of):
    server = serve(["phone.invalid:5555", "cabled"], stock=True)
    assert [task.template for task in TASKS if needs_cable(task)] == ["switch_wifi", "switch_airplane"]
    device = pool_of(server)(SUITE.task("switch_wifi"))
    assert device.link.serial == "cabled"
    device.close()
    wireless = pool_of(server, "phone.invalid:5555")
    with pytest.raises(InputError, match="over Wi-Fi"):
        wireless(SUITE.task("switch_airplane"))
    device = wireless(SUITE.task("switch_location"))
    assert device.step(Action("switch", {"name": "airplane", "on": True})).error == "precondition"
    assert server.phones[0].device.phone.setting("wifi")
