"""A real X session. The sandbox is tried against files and a server of these tests' own."""

import socket
from contextlib import closing

import programs
import psutil
import pytest
from programs import do

from agentlab.emulator.desktop import Desktop, Limits, sandbox
from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.planner import ScriptedPolicy
from agentlab.tasks import Task

pytestmark = programs.desktop


def started(*given, **options):
    desktop = Desktop(*given, **options)
    desktop.reset()
    return closing(desktop)


def shell(desktop, command):
    return do(desktop, "cli_command", command=command)


def test_the_editor_and_the_shell_work_on_the_same_files_in_one_batch():
    batch = [("key", {"keys": "ctrl+end"}), ("type", {"text": "café\ntwo"}), ("key", {"keys": "ctrl+s"})]
    batch += [("cli_command", {"command": "tail -1 a.txt > b.txt"}), ("terminate", {})]
    homes = []

    def script(context):
        assert "[~/a.txt - Mousepad]" in context.screen.prompt and "one 7 field focused" in context.screen.prompt
        yield Reply(tuple(Action(*each) for each in batch))

    desktop = Desktop({"a.txt": "one\n"}, [["mousepad", "a.txt"]])
    task = Task("Edit", environment=lambda _: desktop, verifier=lambda home: not homes.append(home))
    [episode] = run_episodes(ScriptedPolicy("batch", script), [task], Harness(screenshots="plain"))
    assert homes[0].files == {"a.txt": "one\ncafé\ntwo", "b.txt": "two"} and homes[0].ending == "finished"
    assert (episode.images[0].width, episode.images[0].height) == (1024, 768) and len(episode.images[0].png) > 5000
    assert "cli_command" not in [tool.name for tool in task.through(Desktop(), "gui").tools]


def test_a_command_sees_nothing_of_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SECRET", "swordfish")
    (private := tmp_path / "private.txt").write_text("swordfish")
    with socket.create_server(("127.0.0.1", 0)) as server, started() as desktop:
        server.setblocking(False)
        port = server.getsockname()[1]
        assert shell(desktop, f"echo hello > /dev/tcp/127.0.0.1/{port}").error
        with pytest.raises(BlockingIOError):
            server.accept()
        seen = shell(desktop, f"env; cat {private} /proc/*/environ; ls /home /tmp/.X11-unix; grep -c : /proc/net/dev")
        assert "swordfish" not in seen.text and "No such file" in seen.text
        assert shell(desktop, "for f in /usr/x /x /etc/x /dev/x; do touch $f && exit 0; done; exit 1").error
        shell(desktop, f"ln -s {private} link; ln -s {tmp_path} folder; mkfifo pipe; kill -9 1; kill -STOP 1")
        assert set(desktop.evidence().files.values()) == {"\0not a readable file"}  # the verifier follows no link
        assert shell(desktop, "echo alive").text == "exit 0\nstdout: alive"
    with started() as desktop:
        assert desktop.evidence().files == {}


def test_time_output_disk_and_memory_are_limited():
    with started(limits=Limits(command_seconds=1, memory=400 << 20, disk=8 << 20)) as desktop:
        assert "stopped after 1 seconds" in shell(desktop, "sleep 100").text
        flood = shell(desktop, "yes")
        assert "too much output" in flood.text and len(flood.text) < 5000
        assert shell(desktop, "head -c 9M /dev/zero > big").error
        assert "MemoryError" in shell(desktop, "python3 -c 'bytearray(500 << 20)'").text
        hog = "python3 -c 'import time; held = b\"x\" * (150 << 20); time.sleep(99)' &> /dev/null &"
        seen = shell(desktop, f"{hog} {hog} {hog}")
        for _ in range(200):
            seen = seen if seen.ends else do(desktop, "wait", seconds=0.1)
        assert seen.ends == "gave_up" and "400 MiB of memory" in seen.text


def test_a_crashed_x_server_is_replaced_unless_the_agents_command_broke_it():
    def script(command, context):
        if not command and not killed:
            killed.extend(each for each in psutil.Process().children(True) if each.name() == "Xvfb")
            killed[0].kill()
            while programs.running(killed[0]):
                pass
        yield Reply((Action("cli_command", {"command": command or "true"}), Action("terminate")))

    killed, task = [], Task("Stop", environment=lambda _: Desktop(), verifier=lambda home: home.ending == "finished")
    kill = "kill -9 $(cat /tmp/.X0-lock); sleep 0.2"
    [crashed], [broken] = (
        run_episodes(ScriptedPolicy("killer", lambda context, c=command: script(c, context)), [task])
        for command in ("", kill)
    )
    assert crashed.success and crashed.metadata["rerouted"] == ["the desktop failed: the X server has ended"]
    assert broken.success is False and broken.stop == "gave_up"


def test_no_process_outlives_a_killed_run():
    program = "from agentlab.emulator.desktop import Desktop\nkept = Desktop(running=[['sleep', '999']])\nkept.reset()"
    running, left = programs.left_after_a_kill(program)
    assert len(running) > 4 and left == []


def test_it_refuses_to_start_without_the_sandbox(monkeypatch, tmp_path):
    monkeypatch.setattr(sandbox, "check", sandbox.check.__wrapped__)
    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "_command", lambda _: ["false"])
        with pytest.raises(InputError, match="sandbox cannot start"):
            Desktop().reset()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"needs bwrap, .* apt-get install"):
        Desktop().reset()
    with pytest.raises(InputError, match="within its home"):
        Desktop({"../a": ""})
