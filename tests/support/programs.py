"""Marks for the tests that need real programs, which `.ci/run` installs, and a way to watch their processes."""

import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from agentlab.emulator.desktop.sandbox import INSTALL, PROGRAMS
from agentlab.emulator.web.chromium import NAMES
from agentlab.episode import Action

REQUIRED = "AGENTLAB_NO_SKIPS" in os.environ
browser = pytest.mark.skipif(not (REQUIRED or any(map(shutil.which, NAMES))), reason="needs: apt-get install chromium")
desktop = pytest.mark.skipif(not (REQUIRED or all(map(shutil.which, PROGRAMS))), reason=f"needs: {INSTALL}")
servers = pytest.mark.skipif(
    not (REQUIRED or all(map(shutil.which, ("ollama", "llama-server")))), reason="needs Ollama and llama.cpp"
)


def isolated(*command):
    """The command in a network that has only loopback, for Ray and the servers. Its processes end with that."""
    start = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c"]
    if subprocess.run([*start, "ip link set lo up"], capture_output=True).returncode:
        pytest.skip("needs unshare and ip, for a network that has only loopback")
    return [*start, 'ip link set lo up && "$@"', "sh", *map(str, command)]


def do(environment, name, label=None, /, **arguments):
    """One turn, in which a label stands for its element."""
    if label:
        arguments["element"] = next(each.number for each in environment.look().elements if label in each.labels)
    return environment.step(Action(name, arguments))


def running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def left_after_a_kill(program):
    """The processes that it had started, and those of them that outlive it."""
    command = [sys.executable, "-c", f"{program}\nprint(flush=True)\ninput()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        started = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    deadline = time.monotonic() + 60
    while any(map(running, started)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return started, [each for each in started if running(each)]
