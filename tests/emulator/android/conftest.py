"""Every connection of these tests goes to a server that they started."""

import contextlib
import shutil

import pytest

from agentlab.emulator.android import android_phones
from agentlab.emulator.served import PhoneServer


@pytest.fixture(autouse=True)
def _no_real_adb(monkeypatch):
    monkeypatch.setenv("ADBUTILS_ADB_PATH", shutil.which("false"))  # adbutils runs it when nothing answers
    for name in ("ANDROID_ADB_SERVER_HOST", "ANDROID_ADB_SERVER_PORT", "ANDROID_SERIAL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda *arguments, **options: stack.enter_context(PhoneServer(*arguments, **options))


@pytest.fixture
def pool_of(stack, tmp_path):
    def pool_of(server, serials=None, **options):
        options = {"settle": 0, "cooldown": 0, "locks": tmp_path, **options}
        return stack.enter_context(android_phones(serials, server.port, **options))

    return pool_of
