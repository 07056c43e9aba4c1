import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentlab.emulator.pool import DevicePool, Target
from agentlab.errors import EnvironmentFailure, InputError

HOLDER = """
import sys
from agentlab.emulator.pool import DevicePool
lease = DevicePool(["a"], lambda target, task: None, locks=sys.argv[1])("task")
print("held", flush=True)
sys.stdin.read()
"""


class Stub:
    def tap(self, broken):
        if broken:
            raise EnvironmentFailure("unplugged")

    def close(self):
        pass


@pytest.fixture
def make(tmp_path):
    def make(targets, connect=lambda target, task: Stub(), **options):
        return DevicePool(targets, connect, **{"locks": tmp_path, "cooldown": 0, **options})

    return make


def fail(device):
    with pytest.raises(EnvironmentFailure):
        device.tap(broken=True)
    device.close()


def test_a_serial_or_a_display_has_one_lease_at_a_time(make):
    pool = make(["a", Target("a", 2)])
    first, second = pool("task"), pool("task")
    assert {first.target, second.target} == {Target("a"), Target("a", 2)}
    with ThreadPoolExecutor() as threads:
        third = threads.submit(pool, "task")
        with pytest.raises(TimeoutError):
            third.result(0.05)
        second.close()
        assert third.result().target == second.target
    second.close()
    assert [health.state for health in pool.health()] == ["leased", "leased"]
    with pytest.raises(RuntimeError, match="has ended"):
        second.tap(broken=False)


def test_another_process_is_waited_for_and_its_lease_ends_with_it(make, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], text=True, **pipes) as holder:
        assert holder.stdout.readline() == "held\n"
        assert make(["a", "b"])("task").target.serial == "b"
        with pytest.raises(EnvironmentFailure, match="a is leased by another process"):
            make(["a"], patience=0)("task")
        with ThreadPoolExecutor() as threads:
            waiting = threads.submit(make(["a"]), "task")
            holder.kill()
            assert waiting.result().target.serial == "a"


def test_a_failed_phone_is_blacklisted_until_it_passes_a_check(make):
    checks = []

    def check(target):
        checks.append(target)
        if len(checks) in (2, 3):
            raise EnvironmentFailure("offline")

    pool = make(["a"], check=check)
    fail(pool("task"))
    assert pool.health()[0][1:] == ("blacklisted", 1, 1, 0, "unplugged")
    pool("task").close()
    assert pool.health()[0][1:] == ("idle", 2, 3, 1, "offline")


def test_a_task_waits_for_another_phone_than_the_one_that_failed_it(make):
    pool, task = make(["a", "b"]), object()
    first, other = pool(task), pool("other")
    fail(first)
    with ThreadPoolExecutor() as threads:
        again = threads.submit(pool, task)
        with pytest.raises(TimeoutError):
            again.result(0.05)
        other.close()
        assert again.result().target == other.target


def test_a_hopeless_pool_fails_at_once(make):
    checks = []

    def check(target):
        checks.append(target)
        raise EnvironmentFailure(f"{target}: offline")

    pool = make(["a", "b"], check=check, strikes=1, cooldown=600)
    for _ in range(3):
        with pytest.raises(EnvironmentFailure, match="no phone is left: a: offline; b: offline"):
            pool("task")
    assert len(checks) == 2
    with pytest.raises(EnvironmentFailure, match="no phone is left"):
        make(["a"], check=check, strikes=3)("task")


def test_a_phone_that_was_given_up_can_still_return(make):
    pool = make(["a"], strikes=1)
    fail(pool("task"))
    assert pool("task").target.serial == "a"


def test_a_refusal_or_a_bug_frees_the_phone(make):
    def connect(target, task):
        raise task

    pool = make(["a", "b"], connect)
    for error in (InputError("not this task"), ZeroDivisionError()):
        with pytest.raises(type(error)):
            pool(error)
    assert [(health.state, health.faults) for health in pool.health()] == [("idle", 0)] * 2
