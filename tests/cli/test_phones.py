import io
import json
import signal
import socket
import subprocess
import sys
import tempfile

import pytest

from agentlab.cli import main
from agentlab.emulator.android import discovery, list_phones
from agentlab.emulator.phone import copy_state
from agentlab.emulator.served import PhoneServer
from agentlab.experiments import read_results


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.delenv("ANDROID_ADB_SERVER_HOST", raising=False)
    monkeypatch.delenv("ANDROID_ADB_SERVER_PORT", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("agentlab.emulator.android.phones.SETTLE", 0)


@pytest.fixture
def closed_port():
    with socket.socket() as holder:  # bound and not listening, so nobody else can take it
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def devices(capsys, port, *arguments):
    status = main(["devices", "--adb-port", str(port), *arguments])
    output = capsys.readouterr()
    return status, json.loads(output.out) if "--json" in arguments else output.out + output.err


def test_phones_are_listed_with_their_problems(capsys):
    with PhoneServer(3) as server:
        server.phones[1].state, server.phones[2].state = "offline", "unauthorized"
        status, value = devices(capsys, server.port, "--json")
        assert (status, [phone["problem"].partition(":")[0] for phone in value["devices"]]) == (
            0,
            ["", "offline", "unauthorised"],
        )
        assert "agentlab-1  Simulated  ready" in devices(capsys, server.port)[1]
        server.phones[0].state = "offline"
        assert devices(capsys, server.port)[0] == 1


def test_what_is_missing_is_named(capsys, closed_port, monkeypatch):
    for name, value, cause in [
        ("find_adb", lambda: "adb", f"start one with `adb -P {closed_port} start-server`"),
        ("find_adb", lambda: None, "no adb program"),
        ("LIBRARIES", ("not_installed",), "agentlab-mobile[android]"),
    ]:
        monkeypatch.setattr(discovery, name, value)
        status, answer = devices(capsys, closed_port, "--json")
        assert (status, answer["devices"]) == (1, [])
        assert cause in answer["problem"]


def test_the_default_port_is_adbs(monkeypatch):
    assert discovery.adb_server() == ("127.0.0.1", 5037)
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", "1234")
    assert (discovery.adb_server().port, discovery.adb_server(7).port) == (1234, 7)
    with pytest.raises(ValueError, match="from 1 to 65535"):
        discovery.adb_server(0)  # adbutils would take it for its default


@pytest.mark.parametrize("stock", [True, False])
def test_the_check_tries_every_action_and_changes_nothing(capsys, stock):
    with PhoneServer(stock=stock) as server:
        before = copy_state(server.phones[0].device.phone.state)
        status, value = devices(capsys, server.port, "--check", "agentlab-1", "--json")
        assert (status, [check["outcome"] for check in value["checks"]]) == (0, ["ok"] * 14), value
        assert server.phones[0].device.phone.state == before


def test_the_check_reports_what_fails(capsys):
    with PhoneServer(stock=True) as server:
        server.phones[0].inject("disconnect_before", on="swipe")
        status, value = devices(capsys, server.port, "--check", "agentlab-1", "--json")
        assert (status, [c["action"] for c in value["checks"] if c["outcome"] != "ok"]) == (1, ["drag"])
        assert devices(capsys, server.port, "--check", "other")[0] == 2
        server.phones[0].locked = True
        status, text = devices(capsys, server.port, "--check", "agentlab-1")
        assert (status, "locked" in text) == (1, True)


def test_eval_gives_the_same_episodes_in_process_and_on_served_phones(capsys, tmp_path):
    command = ["eval", "--policy", "oracle", "--interface", "gui", "--episodes", "4", "--sensitive", "allow", "--out"]
    assert main([*command, str(tmp_path / "here")]) == 0
    with PhoneServer(2) as server:
        assert main([*command, str(tmp_path / "wire"), "--device", "all", "--adb-port", str(server.port)]) == 0
    here, wire = (read_results(tmp_path / name) for name in ("here", "wire"))
    assert here.episodes.equals(wire.episodes) and here.episodes["success"].all()
    assert "--interface gui --sensitive allow --device all" in wire.manifest["command"]


@pytest.mark.parametrize(("answer", "rate"), [("y", 1), ("", 0)])
def test_eval_asks_before_a_message_is_sent(capsys, monkeypatch, core_suite, answer, rate):
    monkeypatch.setattr(core_suite, "templates", {"text_contact": core_suite.templates["text_contact"]})
    monkeypatch.setattr("agentlab.tasks.load_suite", lambda _: core_suite)
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{answer}\n" * 20))
    command = ["eval", "--policy", "oracle", "--interface", "gui", "--episodes", "2", "--json"]
    assert main([*command, "--sensitive", "ask"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["success_rate"] == rate and "wants to send_message(" in output.err


def test_serve_says_where_it_listens_and_stops_on_an_interrupt():
    # A job in the background inherits an ignored SIGINT.
    program = "import signal, agentlab.cli; signal.signal(2, signal.default_int_handler); exit(agentlab.cli.main())"
    command = [sys.executable, "-c", program, "serve", "--phones", "2", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            value = json.loads(process.stdout.readline())
            assert [phone.serial for phone in list_phones(value["port"])] == value["serials"]
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)


XML = """<hierarchy rotation="0"><node class="android.widget.FrameLayout" package="bank" bounds="[0,0][400,800]">
<node class="android.widget.EditText" text="hunter2" content-desc="PIN" password="true" bounds="[0,0][400,50]"/>
<node clickable="true" bounds="[0,50][400,100]"><node text="Sign in" bounds="[9,59][99,99]"/></node>
</node></hierarchy>"""


def test_the_view_as_text_and_as_json(tmp_path, capsys):
    (path := tmp_path / "dump.xml").write_text(XML)
    assert main(["screen", str(path)]) == main(["screen", str(path), "--json"]) == 0
    text, _, last = capsys.readouterr().out.strip().rpartition("\n")
    value = json.loads(last)
    assert text == value["prompt"] == "[bank]\nPIN | (hidden) 1 password field\nSign in 2"
    expected = {"number": 2, "text": "Sign in", "description": "", "bounds": [0, 50, 400, 100], "clickable": True}
    assert {key: value["elements"][1][key] for key in expected} == expected
    assert "hunter2" not in last


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "cannot be read"), (XML[:200], "cut off"), (XML * 2, "2 screens"), ("<hierarchy/>", "empty hierarchy")],
    ids=["missing", "cut", "log", "empty"],
)
def test_bad_input_gets_one_line_that_names_the_file(text, cause, tmp_path, capsys):
    path = tmp_path / "dump.xml"
    if text:
        path.write_text(text)
    assert main(["screen", str(path), "--json"]) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and str(path) in err and cause in err
