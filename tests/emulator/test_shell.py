import os
import random

import pytest

from agentlab.emulator import CORE_APPS, Faults, Phone, SimulatedDevice, changes
from agentlab.emulator.shell import files, interpreter
from agentlab.tasks import load_suite

WORDS = (
    "' \" \\ $ | ; && > >> < 2>&1 * [ . .. / '' - -r -n -p 1 -1 ² a DCIM \n \0 \ud800 "
    "get put list system global start tap swipe keyevent text dump packages package grant volume"
)


@pytest.fixture
def device():
    return SimulatedDevice(Phone(CORE_APPS), popups=0)


@pytest.mark.parametrize(
    ("command", "stdout"),
    [
        ("echo 'a  b' \"c $HOME \\$x\" d\\ e '' # f", "a  b c /sdcard $x d e \n"),
        ("echo 你好 > a; echo 🙂 >> a; cat < /storage/emulated/0/a", "你好\n🙂\n"),
        ("false && echo a || echo b; echo $?", "b\n0\n"),
        ("false && echo a | cat; echo $?", "1\n"),
        ("cat x 2>&1 | wc -l; cat x 2>/dev/null; echo $?", "1\n1\n"),
        ("mkdir -p a/b && cd a && touch b/c && cp -r b d && mv d e && find -type f", "/sdcard/a/b/c\n/sdcard/a/e/c\n"),
        ("cd Music; touch a.txt b.txt c; rm *.txt; ls; echo '*' x*", "c\n* x*\n"),
        ("echo -e 'b\\na\\nc' | sort | tail -2 | head -n 1", "b\n"),
        ("echo hi > a; ls -l a; rm a; rmdir DCIM; ls | grep -c ^D", "-rw-rw----       3 a\n2\n"),
        ("pm list packages | grep -E 'notes$|^nothing'", "package:com.android.notes\n"),
        ("pm path com.android.notes", "package:/system/app/com.android.notes/base.apk\n"),
        ("settings put system font_scale 1.3; settings list system | head -1", "font_scale=1.3\n"),
        ("settings put secure k v; settings delete secure k; settings get secure k", "Deleted 1 rows\nnull\n"),
        ("getprop ro.build.version.sdk; sleep 61; date", "34\nMon 06:01:01\n"),
    ],
)
def test_what_commands_print(device, command, stdout):
    assert device.shell(command) == (stdout, "", 0)
    assert device.phone.state == device.evidence().before


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("curl localhost:9008/jsonrpc/0", 127, "not found"),
        ("echo $(id)", 2, "not supported"),
        ('echo "`id`"', 2, "not supported"),
        ("sleep 1 &", 2, "not supported"),
        ("echo 'a", 2, "unmatched quote"),
        ("echo a |", 2, "nothing follows"),
        ("echo a >", 2, "needs a file"),
        ("true;" * 101, 2, "100 commands"),
        ("echo" + " *" * 201, 1, "1000 arguments"),
        ("find" + " /" * 201, 1, "2000 entries"),
        ("rm -rf /", 1, "Read-only"),
        ("echo a > /data/a", 1, "Read-only"),
        ("rm DCIM", 1, "Is a directory"),
        ("mv DCIM DCIM/x", 1, "inside itself"),
        ("settings put global wifi_on maybe", 1, "1 for on and 0 for off"),
        ("settings put system screen_brightness 256", 1, "0 to 255"),
        ("settings get wifi_on", 2, "usage"),
        ("cmd power set-mode 1; settings put system screen_brightness 255", 1, "saver mode is on"),
        ("am start -n com.nothing/.Main", 1, "unknown package"),
        ("pm grant com.android.notes android.permission.CAMERA", 1, "has not requested"),
        ("input text hello", 1, "no text field"),
        ("input tap nan 1", 1, "not a number"),
    ],
)
def test_a_bad_command_says_why(device, command, status, cause):
    result = device.shell(command)
    assert (result.stdout, result.status) == ("", status)
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [
        ("settings put global wifi_on 0", "wifi", False),
        ("settings put secure location_mode 3", "location", True),
        ("settings put global mode_ringer 0", "silent", True),
        ("settings put system screen_brightness 255", "brightness", 100),
        ("svc bluetooth enable", "bluetooth", True),
        ("cmd connectivity airplane-mode enable", "wifi", False),
        ("cmd wifi start-softap", "hotspot", True),
        ("cmd media_session volume --stream 3 --set 20", "volume", 20),
    ],
)
def test_settings_change_through_the_phones_tools(device, command, name, value):
    assert device.shell(command).status == 0
    assert device.phone.setting(name) == value
    assert [call.wrote for call in device.evidence().calls] == [True]


def test_one_verifier_judges_the_shell():
    task = load_suite("android").task("switch_location")
    on = task.solution[0].action.arguments["on"]
    outcomes = []
    for extra in ("touch note", "pm revoke com.android.settings x", "svc wifi disable"):
        device = SimulatedDevice(task.phone())
        device.shell(f"cmd location set-location-enabled {str(on).lower()}; {extra}")
        device.step(task.solution[-1].action)
        outcomes.append(task.verify(device.evidence()).outcome)
    assert outcomes == ["success", "success", "failure"]


def test_permissions_are_revoked_and_granted(device):
    device.shell("pm revoke com.android.contacts android.permission.READ_CONTACTS")
    evidence = device.evidence()
    assert [(change.table, change.key) for change in changes(evidence.before, evidence.after)] == [
        ("permissions", "contacts")
    ]
    assert "READ_CONTACTS: granted=false" in device.shell("dumpsys package com.android.contacts").stdout
    device.shell("pm grant com.android.contacts android.permission.READ_CONTACTS")
    assert device.phone.state == evidence.before


def test_only_writes_meet_faults():
    device = SimulatedDevice(Phone(CORE_APPS, faults=Faults(transient=1)))
    assert device.shell("settings get global wifi_on") == ("1\n", "", 0)
    assert not device.phone.calls
    assert device.shell("svc wifi disable") == ("", "svc: busy, try again\n", 1)


def test_apps_start_take_input_and_stop(device):
    device.shell("am start -a android.settings.WIFI_SETTINGS")
    assert device.foreground == "com.android.settings"
    device.shell("am start -n com.android.contacts/.Main; uiautomator dump")
    row = device.shell("grep EditText window_dump.xml").stdout
    x, y = row.partition('bounds="[')[2].partition("]")[0].split(",")
    device.shell(f"input tap {x} {y} && input text a%sbc && input keyevent KEYCODE_DEL")
    assert device.focused_text == "a b"
    device.shell("am force-stop com.android.contacts")
    assert "launcher" in device.foreground


def test_the_hosts_files_are_out_of_reach(device, tmp_path):
    (tmp_path / "secret").write_text("host")
    result = device.shell(f"cat ../..{tmp_path}/secret; echo a > {tmp_path}/new; rm -r {tmp_path}; echo $PATH")
    assert result.stdout == "\n"
    assert os.listdir(tmp_path) == ["secret"]


def test_files_are_limited_and_end_with_a_reset(device):
    doubled = device.shell("echo 1234567 > a;" + "cat a >> a;" * 20 + "wc -c < a")
    assert doubled.stdout == f"{files.MAX_FILE}\n"
    assert "File too large" in doubled.stderr
    assert "No space left" in device.shell(";".join(f"cp a {n}" for n in range(8))).stderr
    device.reset()
    assert device.shell("cat a").status == 1


def test_no_line_raises(device):
    rng = random.Random(0)
    names = sorted(interpreter.COMMANDS.keys() - {"screencap"})
    words = [*WORDS.split(" "), *names]
    statuses = {
        device.shell(" ".join([rng.choice(names), *rng.choices(words, k=rng.randrange(5))])).status for _ in range(4000)
    }
    assert statuses == {0, 1, 2, 127}
