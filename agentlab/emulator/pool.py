"""A pool of devices: leases, health checks, rerouting, blacklisting and return."""

import getpass
import hashlib
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from filelock import BaseFileLock, FileLock, Timeout

from agentlab.emulator.screen.device import Device
from agentlab.episode import Environments
from agentlab.errors import EnvironmentFailure, InputError

__all__ = ["DevicePool", "Health", "Target"]

POLL = 0.1  # seconds between looks at a target that another process holds


class Target(NamedTuple):
    """What one lease covers. The pool keeps displays apart, but nothing creates or drives a virtual display."""

    serial: str
    display: int = 0
    server: str = ""  # tells apart equal serials on different adb servers

    def __str__(self) -> str:
        return f"{self.serial} display {self.display}" if self.display else self.serial


class Health(NamedTuple):
    target: Target
    state: str  # idle, leased, blacklisted or elsewhere
    leases: int
    faults: int
    returns: int  # from the blacklist
    problem: str  # the latest


@dataclass(eq=False)
class _Slot:
    target: Target
    lock: BaseFileLock
    taken: bool = False
    blacklisted: bool = False
    strikes: int = 0  # failures since the last lease that ended well
    due: float = 0.0  # when it may be tried again
    elsewhere: float | None = None  # since when another process has held it
    leases: int = 0
    faults: int = 0
    returns: int = 0
    problem: str = ""


class DevicePool(Environments):
    """Called with a task, it waits for a healthy target and gives a device, whose `close` ends the lease.

    `check` raises `EnvironmentFailure` for a target that is not fit, and runs before every lease. `connect` may raise
    `InputError` for a task that its target cannot run. A failure blacklists a target for `cooldown` seconds, and for
    twice as long after each further one. No task waits for a target that has had `strikes` failures in a row, or that
    another process has held for `patience` seconds, though it is still tried when it falls due.
    """

    def __init__(
        self,
        targets: Sequence[Target | str],
        connect: Callable[[Target, Any], Device],
        check: Callable[[Target], object] = lambda target: None,
        *,
        reroutes: int = 5,
        cooldown: float = 1.0,
        strikes: int = 7,
        patience: float = 600.0,
        locks: str | Path | None = None,
    ) -> None:
        named = [Target(target) if isinstance(target, str) else target for target in targets]
        if not named or len(set(named)) < len(named):
            raise InputError(f"a pool needs one target or more, each once, not {[str(target) for target in named]}")
        if min(reroutes, cooldown, patience, strikes - 1) < 0:
            raise InputError("a pool's reroutes, cooldown and patience must be 0 or more, and its strikes 1 or more")
        folder = Path(locks or Path(tempfile.gettempdir(), f"agentlab-leases-{_user()}"))
        folder.mkdir(0o700, parents=True, exist_ok=True)
        self.capacity, self.reroutes = len(named), reroutes
        self._connect, self._check = connect, check
        self._cooldown, self._strikes, self._patience = cooldown, strikes, patience
        # A lease begins and ends in different threads.
        self._slots = [_Slot(t, FileLock(folder / f"{_digest(t)}.lock", thread_local=False)) for t in named]
        self._failed_on: dict[int, tuple[Any, set[_Slot]]] = {}  # by a task's id, which holding the task keeps unique
        self._changed = threading.Condition()
        self._interruptions = 0

    def __call__(self, task: Any) -> Device:
        refusals: dict[_Slot, InputError] = {}
        tried: set[_Slot] = set()
        interruptions = self._interruptions
        while True:
            tried.add(slot := self._take(task, refusals, tried, interruptions))
            try:
                slot.lock.acquire(blocking=False)
                slot.elsewhere = None
                self._check(slot.target)
                with self._changed:
                    slot.returns, slot.blacklisted = slot.returns + slot.blacklisted, False
                device = self._connect(slot.target, task)
            except Timeout:
                slot.elsewhere, slot.due = slot.elsewhere or time.monotonic(), time.monotonic() + POLL
                self._free(slot)
            except EnvironmentFailure as failure:
                self._free(slot, failure)
            except InputError as refusal:
                refusals[slot] = refusal
                self._free(slot)
            except BaseException:
                self._free(slot)
                raise
            else:
                slot.leases += 1
                return cast(Device, _Lease(device, slot.target, partial(self._end, slot, task)))

    def interrupt(self) -> None:
        """Make the calls that are now waiting for a target fail."""
        with self._changed:
            self._interruptions += 1
            self._changed.notify_all()

    def health(self) -> list[Health]:
        def state(slot: _Slot) -> str:
            if slot.blacklisted or slot.elsewhere:
                return "blacklisted" if slot.blacklisted else "elsewhere"
            return "leased" if slot.taken else "idle"

        with self._changed:
            return [Health(s.target, state(s), s.leases, s.faults, s.returns, s.problem) for s in self._slots]

    def _take(self, task: Any, refusals: dict[_Slot, InputError], tried: set[_Slot], interruptions: int) -> _Slot:
        with self._changed:
            while interruptions == self._interruptions:
                now, fitting = time.monotonic(), [slot for slot in self._slots if slot not in refusals]
                hopeful = [slot for slot in fitting if not self._given_up(slot, now)]
                _, failed_on = self._failed_on.get(id(task), (None, set()))
                if any(not slot.blacklisted and slot not in failed_on for slot in hopeful):
                    fitting = [slot for slot in fitting if slot not in failed_on]
                # One that was given up gets one try, or slow checks could fall due in turn for ever.
                free = [slot for slot in fitting if not slot.taken and (slot in hopeful or slot not in tried)]
                if due := [slot for slot in free if slot.due <= now]:
                    slot = min(due, key=lambda slot: (slot.strikes, slot.leases))
                    slot.taken = True
                    return slot
                if not hopeful:
                    raise next(iter(refusals.values()), None) or EnvironmentFailure(self._why_none())
                self._changed.wait(min((slot.due - now for slot in free), default=None))
        raise EnvironmentFailure("interrupted while waiting for a phone")

    def _given_up(self, slot: _Slot, now: float) -> bool:
        held = slot.elsewhere is not None and now - slot.elsewhere >= self._patience
        return held or (slot.blacklisted and slot.strikes >= self._strikes)

    def _why_none(self) -> str:
        reasons = [f"{s.target} is leased by another process" if s.elsewhere else s.problem for s in self._slots]
        return f"no phone is left: {'; '.join(reasons[:3])}{'; …' * (len(reasons) > 3)}"

    def _end(self, slot: _Slot, task: Any, failure: EnvironmentFailure | None) -> None:
        with self._changed:
            if failure:
                self._failed_on.setdefault(id(task), (task, set()))[1].add(slot)
            else:
                slot.strikes = 0
                self._failed_on.pop(id(task), None)
            self._free(slot, failure)

    def _free(self, slot: _Slot, failure: EnvironmentFailure | None = None) -> None:
        with self._changed:
            if failure:
                slot.due = time.monotonic() + self._cooldown * 2 ** min(slot.strikes, self._strikes - 1)
                slot.blacklisted, slot.problem = True, str(failure)
                slot.strikes, slot.faults = slot.strikes + 1, slot.faults + 1
            slot.lock.release()
            slot.taken = False
            self._changed.notify_all()


@Device.register
class _Lease:
    """Stands in for a device, to learn whether it failed and to keep it from being used after `close`."""

    def __init__(self, device: Device, target: Target, end: Callable[[EnvironmentFailure | None], None]) -> None:
        self.target, self._device, self._end = target, device, end
        self._failure: EnvironmentFailure | None = None
        self._open = True

    def __getattr__(self, name: str) -> Any:
        if not callable(member := getattr(self._device, name)):
            return member

        def watched(*arguments: Any, **named: Any) -> Any:
            if not self._open:
                raise RuntimeError(f"the lease of {self.target} has ended")
            try:
                return member(*arguments, **named)
            except EnvironmentFailure as failure:
                self._failure = failure
                raise

        return watched

    def close(self) -> None:
        if self._open:
            self._open = False
            try:
                self._device.close()
            finally:
                self._end(self._failure)


def _digest(target: Target) -> str:
    return hashlib.blake2b(repr(tuple(target)).encode(), digest_size=12).hexdigest()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unnamed"
