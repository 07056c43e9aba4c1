"""The suite `android` on phones that offer only what a real one does."""

from dataclasses import replace

import pytest

from agentlab.emulator import CORE_APPS
from agentlab.emulator.android import needs_cable
from agentlab.emulator.state import copy_state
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
    return server


@pytest.fixture
def phone(server):
    return server.phones[0]


def everything(phone):
    return copy_state(phone.device.phone.state), phone.shell.run("settings list system; settings list secure")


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
