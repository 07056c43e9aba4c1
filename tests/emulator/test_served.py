"""The served phone, as the unmodified uiautomator2 and adbutils see it.

Every connection of these tests goes to a server that they started.
"""

import contextlib
import json
import shutil
import socket
import struct

import adbutils
import pytest
import uiautomator2
from uiautomator2.exceptions import RPCUnknownError, UiObjectNotFoundError

from agentlab.emulator.served.server import MAX_BODY, MAX_CHUNK, MAX_HEAD, PhoneServer
from agentlab.errors import InputError


@pytest.fixture(autouse=True)
def stack(monkeypatch):
    monkeypatch.setenv("ADBUTILS_ADB_PATH", shutil.which("false"))  # adbutils runs it when nothing answers
    for name in ("ANDROID_ADB_SERVER_HOST", "ANDROID_ADB_SERVER_PORT", "ANDROID_SERIAL"):
        monkeypatch.delenv(name, raising=False)
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda *arguments, **options: stack.enter_context(PhoneServer(*arguments, **options))


@pytest.fixture
def connect(stack):
    def connect(server):
        client = uiautomator2.connect(adbutils.AdbClient("127.0.0.1", server.port).device(server.phones[0].serial))
        stack.callback(client.stop_uiautomator, wait=False)
        return client

    return connect


@pytest.fixture
def server(serve):
    server = serve()
    server.phones[0].device.popups = 0
    server.phones[0].device.reset()
    return server


@pytest.fixture
def d(server, connect):
    return connect(server)


def test_a_script_adds_a_contact(server, d):
    assert (d.info["displayWidth"], d.info["displayHeight"]) == d.window_size() == d.screenshot().size
    d.app_start("com.android.contacts", wait=True)
    assert d.app_current()["package"] == "com.android.contacts"
    assert d(text="Ada Okafor").exists
    assert not d(text="Zoë 李").exists
    d.xpath("New contact").click()
    d(resourceId="com.android.contacts:id/name").set_text("Zoë 李")
    d(className="android.widget.EditText")[1].click()
    d.send_keys("1")
    d.send_keys("5550", clear=True)
    d.send_keys("1999")
    d.press("delete")
    assert d(focused=True).get_text() == "5550199"
    d(text="Save").click()
    assert server.phones[0].device.phone.state["contacts"][4] == {"name": "Zoë 李", "number": "5550199"}
    assert d(textStartsWith="Zo").sibling(textMatches=r"\d+").get_text() == "5550199"
    d.press("home")
    assert d(text="Zoë 李").wait_gone()
    with pytest.raises(UiObjectNotFoundError):
        _ = d(text="Zoë 李").info


def test_gestures_reach_the_screen(server, d):
    phone = server.phones[0]
    d.app_start("com.android.settings")
    top = d.dump_hierarchy()
    d.swipe(0.5, 0.8, 0.5, 0.3)
    assert d.dump_hierarchy() != top
    assert d(scrollable=True).scroll.to(text="Wi-Fi")
    d.touch.down(*(point := d(text="Bluetooth").center())).up(*point)
    assert phone.device.phone.setting("bluetooth")
    d.double_click(*point, duration=0)
    assert [call.action.arguments["on"] for call in phone.device.phone.calls] == [True, False, True]
    assert d(scrollable=True).scroll.toEnd()
    assert d(text="Permissions").exists
    d.app_start("com.android.contacts")
    d(text="Chen Wei").long_click()
    assert d(text="Delete").exists
    d.open_notification()
    assert "com.android.systemui" in d.dump_hierarchy()


def test_the_shell_and_files(d):
    adb = d.adb_device
    assert d.shell("cat nothing") == ("cat: nothing: No such file or directory\n", 1)
    result = adb.shell2("echo out; echo err >&2; false", v2=True)
    assert (result.stdout, result.stderr, result.returncode) == ("out\n", "err\n", 1)
    content = bytes(range(256)) * 400
    adb.sync.push(content, "/sdcard/new/a.bin", check=True)
    assert adb.sync.read_bytes("/sdcard/new/a.bin") == content
    assert [(entry.path, entry.size) for entry in adb.sync.list("/sdcard/new")] == [("a.bin", len(content))]
    with pytest.raises(adbutils.AdbError, match="No such file"):
        adb.sync.read_bytes(__file__)
    assert "<hierarchy" in adb.dump_hierarchy()
    assert adb.screenshot(error_ok=False).size == adb.window_size()
    assert (adb.battery().level, adb.get_state(), d.device_info["sdk"]) == (80, "device", 34)
    assert "com.android.notes" in d.app_list()
    assert d.app_info("com.android.notes")["versionName"] == "1.0"


def test_states_show_as_adb_shows_them(serve):
    server = serve(3)
    server.phones[1].state, server.phones[2].state = "offline", "unauthorized"
    client = adbutils.AdbClient("127.0.0.1", server.port)
    assert [phone.state for phone in client.list()] == ["device", "offline", "unauthorized"]
    for serial, cause in (("agentlab-2", "offline"), ("agentlab-3", "unauthorized"), ("other", "not found")):
        with pytest.raises(adbutils.AdbError, match=cause):
            client.device(serial).shell("true")


def test_the_unmodified_client_does_tap_twice(server, d):
    d.app_start("com.android.settings")
    server.phones[0].inject("error_after", on="click")
    d(text="Bluetooth").click()
    assert len(server.phones[0].device.phone.calls) == 2


def test_random_faults_follow_their_seed(serve):
    def drawn(seed):
        phone = serve().phones[0]
        phone.fail_at_random(0.3, seed)
        return [phone.admit("dumpWindowHierarchy") for _ in range(100)]

    assert (first := drawn(1)) == drawn(1) != drawn(2)
    assert len(set(first)) == 7


def test_a_stock_phone_lacks_the_extra_methods(serve, connect):
    with pytest.raises(RPCUnknownError, match="-32601"):
        connect(serve(stock=True)).jsonrpc_call("agentlab.evidence")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("{", -32700),
        ("[" * 100_000, -32700),
        ("[]", -32600),
        ('{"method": "click", "params": ["a", 1]}', -32602),
        ('{"method": "click", "params": [NaN, 1]}', -32602),
        ('{"method": "click", "params": 7}', -32602),
        ('{"method": "click", "params": {"phone": 7}}', -32602),
        ('{"method": "exist", "params": [{"textMatches": "("}]}', -32602),
        ('{"method": "agentlab.load", "params": [["bank"], {}, 0, {}, []]}', -32602),
        ('{"method": "agentlab.load", "params": [[], {}, 0, {"lost": 2}, []]}', -32602),
    ],
    ids=range(10),
)
def test_a_bad_call_gets_an_error(d, body, code):
    reply = post(d, f"Content-Length: {len(body)}\r\n\r\n{body}")
    assert json.loads(reply.partition(b"\r\n\r\n")[2])["error"]["code"] == code


def post(d, rest):
    with d.adb_device.create_connection(adbutils.Network.TCP, 9008) as connection:
        connection.sendall(f"POST /jsonrpc/0 HTTP/1.1\r\n{rest}".encode())
        return connection.makefile("rb").read()


def test_requests_are_limited(server, d):
    assert post(d, f"Content-Length: {MAX_BODY + 1}\r\n\r\n").startswith(b"HTTP/1.1 413")
    assert post(d, "x" * (MAX_HEAD - 26)).startswith(b"HTTP/1.1 431")
    with d.adb_device.open_transport() as connection:
        connection.send_command("sync:")
        connection.check_okay()
        connection.send(b"SEND\x0b\0\0\0/sdcard/a,0DATA" + struct.pack("<I", MAX_CHUNK + 1))
        assert connection.read(4) == b"FAIL"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"GET ")
        assert connection.recv(10) == b""
    with pytest.raises(adbutils.AdbError, match="closed"):
        d.adb_device.create_connection(adbutils.Network.TCP, server.port)
    assert d.info["screenOn"]


def test_bad_options_are_named(server):
    for options, cause in [
        ({"phones": 0}, "from 1 to"),
        ({"phones": ["a", "a"]}, "different"),
        ({"port": -1}, "from 0 to"),
        ({"port": server.port}, "cannot listen"),
    ]:
        with pytest.raises(InputError, match=cause):
            PhoneServer(**options)
    with pytest.raises(InputError, match="did you mean 'timeout'"):
        server.phones[0].inject("timeouts")


def test_the_real_adbs_port_is_refused_before_any_socket_is_made(monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    with pytest.raises(InputError, match="real adb server"):
        PhoneServer(port=5037)
