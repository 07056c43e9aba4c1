"""The Android backend, on served phones."""

import contextlib
import itertools
import socket
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from agentlab.emulator import CORE_APPS, App, Faults, ScreenEnvironment, ToolError
from agentlab.emulator.android import device as backend
from agentlab.emulator.android.discovery import AdbServer
from agentlab.emulator.android.link import Link, Overrun
from agentlab.emulator.screen.nodes import Bounds, Node
from agentlab.emulator.served.phone import SAMPLE
from agentlab.episode import Action
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import Harness, run_episodes
from agentlab.planner.scripted import oracle
from agentlab.tasks import Task, gui_oracle

APPROVING = Harness.for_screens(approve=lambda action: True)
FREE = Task("Look around", CORE_APPS, SAMPLE)


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def phone(server):
    return server.phones[0]


@pytest.fixture
def device(server, phone, pool_of, stack):
    device = pool_of(server, allow_shell=True)(FREE)
    stack.callback(device.close)
    device.reset()
    phone.device.popups = 0
    phone.device.reset()
    return device


def point(device, label):
    return next(e.point for e in ScreenEnvironment(device).look().elements if label in e.labels)


def test_reference_solutions_play_alike_in_process_and_over_the_wire(server, pool_of, core_suite):
    tasks = [core_suite.task(name) for name in core_suite.templates]
    # These fail: their writes are lost, or they are judged as another instance would be.
    tasks += [replace(core_suite.task(name), faults=Faults(lost=1)) for name in ("set_alarm", "text_contact")]
    tasks += [replace(tasks[i], checks=tasks[i + 1].checks) for i in (0, 2, 4)]
    local = run_episodes(gui_oracle(), tasks, APPROVING)
    assert [episode.success for episode in local] == [True] * len(core_suite.templates) + [False] * 5
    assert run_episodes(gui_oracle(), tasks, APPROVING, environment=pool_of(server)) == local


def test_tools_play_alike_too(server, pool_of, core_suite):
    tasks, harness = [core_suite.task(name, 1) for name in core_suite.templates], Harness(approve=lambda action: True)
    assert run_episodes(oracle(), tasks, harness, environment=pool_of(server)) == run_episodes(oracle(), tasks, harness)


def test_sending_and_the_shell_are_off_until_allowed(server, phone, pool_of, core_suite):
    pool = pool_of(server)
    (episode,) = run_episodes(gui_oracle(), [core_suite.task("text_contact")], Harness.for_screens(), environment=pool)
    assert "not_approved" in [turn.error for turn in episode.turns]
    assert phone.device.phone.state["messages"] == phone.device.evidence().before["messages"]
    with pytest.raises(ToolError, match="not allowed"):
        pool(FREE).shell("touch a")
    assert "shell:touch a" not in phone.requests


def test_each_action_arrives(device, phone):
    device.open("Settings")
    device.double_tap(*point(device, "Bluetooth"))
    assert [call.action.arguments["on"] for call in phone.device.phone.calls] == [True, False]
    before = device.windows()
    device.drag(100, 600, 100, 200)
    assert device.windows() == phone.device.windows() != before
    device.open("clock")
    assert phone.device.foreground == "com.android.deskclock"
    device.open("com.android.contacts")
    device.long_press(*point(device, "Chen Wei"), 1)
    assert point(device, "Delete")
    device.press("home")
    assert "launcher" in phone.device.foreground
    now = phone.device.phone.now
    device.wait(60)
    assert phone.device.phone.now == now + 60
    assert device.shell("echo 你好; cat x") == ("你好\n", "cat: x: No such file or directory\n", 1)
    assert device.screenshot().size == phone.device.size


def test_text_is_typed_whole_and_never_reaches_a_shell(device, phone):
    with pytest.raises(ToolError, match="no app named"):
        device.open("x; touch injected")
    with pytest.raises(ToolError, match="no text field"):
        device.type("a", False)
    device.open("Contacts")
    device.tap(*point(device, "Search contacts"))
    text = "你好 🙂 \x07 '; touch injected #"
    device.type(text, False)
    device.type(" é", False)
    assert phone.device.focused_text == f"{text} é"
    device.type("", True)
    assert phone.device.focused_text == ""
    assert not [r for r in phone.requests if "injected" in r or "Clipboard" in r or r.startswith("shell:ime")]


def test_text_that_is_lost_is_reported_and_not_typed_again(device, phone, monkeypatch):
    device.open("Contacts")
    device.tap(*point(device, "Search contacts"))
    write = phone.device.type
    monkeypatch.setattr(phone.device, "type", lambda text, clear: write(text.encode("ascii", "ignore").decode(), clear))
    with pytest.raises(ToolError, match="it holds 'hi '"):
        device.type("hi 你好", False)
    assert phone.requests.count("setText") == 1


def show_field(phone, monkeypatch, shown, **fields):
    """A screen of one field, which shows what it holds as `shown` says."""
    held = [""]
    field = Node("android.widget.EditText", Bounds(0, 0, 99, 99), package="app", focused=True, **fields)
    monkeypatch.setattr(phone.device, "windows", lambda: (field._replace(text=shown(held[-1])),))
    monkeypatch.setattr(phone.device, "type", lambda text, clear: held.append(text))
    return held


def test_a_password_is_never_added_to_its_dots(device, phone, monkeypatch):
    held = show_field(phone, monkeypatch, lambda text: "•" * min(len(text), 8), password=True)
    device.type("secret", False)
    with pytest.raises(ToolError, match="with clear"):
        device.type("1", False)
    with pytest.raises(ToolError, match=r"did not take the text$"):
        device.type("much too long", True)
    assert held == ["", "secret", "much too long"]


def test_a_hint_is_not_taken_for_text(device, phone, monkeypatch):
    held = show_field(phone, monkeypatch, lambda text: text or "Search", hint="Search")
    device.type("a", False)
    assert held == ["", "a"]
    held = show_field(phone, monkeypatch, lambda text: text or "Search")
    read = device.link.read
    monkeypatch.setattr(device.link, "read", lambda *call: read(*call).replace(' hint=""', ""))  # as Android 7 dumps
    device.type("a", False)
    device.type("b", False)
    assert held[-1] == "ab"


@pytest.mark.parametrize(
    ("empty", "fields"), [("Jane Doe", {}), ("PIN, 4 digits", {"hint": "PIN", "password": True})], ids=["alone", "PIN"]
)
def test_a_placeholder_is_not_taken_for_text(device, phone, monkeypatch, empty, fields):
    held = show_field(phone, monkeypatch, lambda text: text or empty, **fields)
    device.type("a", False)
    assert held[-1] == "a"
    device.type("", True)
    assert held[-1] == ""


def test_a_slider_that_pays_needs_approval_wherever_the_drag_ends(device, phone, monkeypatch):
    slider = Node("android.widget.SeekBar", Bounds(50, 0, 250, 40), "Slide to pay")
    monkeypatch.setattr(phone.device, "windows", lambda: (slider,))
    assert ScreenEnvironment(device).sensitive(Action("drag", {"direction": "right", "element": 1})).name == "pay"


def test_the_screen_is_read_once_it_stops_moving(device, phone, monkeypatch):
    frames = [(Node("View", Bounds(0, 0, 9, 9), str(number)),) for number in range(99)]
    shown = itertools.chain(frames[:4], itertools.repeat(frames[4]))
    monkeypatch.setattr(phone.device, "windows", lambda: next(shown))
    assert device.windows() == frames[4]
    shown = iter(frames)
    assert device.windows() == frames[backend.MAX_DUMPS - 1]


def test_empty_dumps_are_waited_out_but_never_shown(device, phone):
    phone.inject("empty_dump", times=4)
    assert device.windows() == phone.device.windows()
    phone.inject("empty_dump", times=backend.MAX_DUMPS)
    with pytest.raises(EnvironmentFailure, match="empty hierarchy"):
        device.windows()


@pytest.mark.parametrize(
    ("fault", "taps"),
    [("disconnect_before", 0), ("disconnect_after", 1), ("error_after", 1), ("offline", 0), ("timeout", 0)],
)
def test_a_tap_is_never_sent_twice(device, phone, fault, taps):
    device.open("Settings")
    where = point(device, "Bluetooth")
    phone.inject(fault, on="click")
    device.link.timeout = 0.2 if fault == "timeout" else 20
    with pytest.raises(EnvironmentFailure, match="agentlab-1"):
        device.tap(*where)
    assert phone.requests.count("click") <= 1
    assert len(phone.device.phone.calls) == taps


def test_a_send_is_never_repeated_and_a_read_is(device, phone):
    phone.inject("disconnect_after", on="agentlab.step")
    with pytest.raises(EnvironmentFailure):
        device.step(Action("send_message", {"number": "5550101", "text": "hi"}))
    phone.inject("disconnect_after", on="agentlab.evidence")
    evidence = device.evidence()
    assert (list(evidence.after["messages"]), phone.faults_met) == ([1, 2], 2)
    assert evidence == phone.device.evidence()


def test_a_deadline_holds_against_a_server_that_never_stops_talking():
    def babble(listener):
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            connection.sendall(b"OKAYffff")
            while True:
                connection.sendall(b"0")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=babble, args=(listener,), daemon=True).start()
        with pytest.raises(Overrun, match=r"in 0\.2 s"):
            Link("slow", AdbServer(*listener.getsockname()), 0.2).run("true")


def test_no_adb_is_started_when_the_server_has_gone(device, server, monkeypatch):
    monkeypatch.setattr(subprocess, "run", None)
    server.close()
    with pytest.raises(EnvironmentFailure, match="refused"):
        device.windows()


def test_a_sleeping_phone_is_woken_and_a_locked_one_is_not_used(server, phone, pool_of):
    phone.screen_on, phone.locked = False, True
    with pytest.raises(EnvironmentFailure, match="locked"):
        pool_of(server, strikes=1, cooldown=60)(FREE)
    assert phone.screen_on


def test_a_served_phone_says_which_task_it_cannot_run(server, pool_of):
    pool = pool_of(server)
    with pytest.raises(InputError, match="lacks the app 'bank'"):
        pool(Task("Pay", (App("bank"),)))
    with pytest.raises(InputError, match="JSON"):
        pool(Task("Look", CORE_APPS, {"notes": {1: {"title": "a", "text": ("b",)}}}))


def test_the_clients_are_imported_only_when_needed():
    program = (
        "import sys; from agentlab.emulator.android import *; from agentlab.tasks import load_suite;"
        "load_suite('android'); print({'adbutils', 'uiautomator2'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
