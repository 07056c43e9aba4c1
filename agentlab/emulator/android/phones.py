"""The environment that runs episodes on Android phones."""

from collections.abc import Sequence
from typing import Any, Self

from agentlab.emulator.android.device import AndroidDevice
from agentlab.emulator.android.discovery import NO_PHONE, AdbServer, adb_server, list_phones
from agentlab.emulator.android.stages import ServedStage, Settings, StockStage, Task
from agentlab.emulator.pool import DevicePool, Target
from agentlab.errors import InputError, RunError, unknown

SETTLE = 0.3
TIMEOUT = 20.0


class AndroidPhones(DevicePool):
    """One lease for each phone, since uiautomator2 drives the default display only."""

    def __init__(
        self,
        serials: Sequence[str],
        server: AdbServer,
        allow_shell: bool,
        settle: float | None,
        timeout: float,
        **pool: Any,
    ) -> None:
        from agentlab.emulator.android.link import Link

        # A host has many names, so it is left out of the name of a lease.
        super().__init__([Target(serial, 0, str(server.port)) for serial in serials], self._open, self._examine, **pool)
        self._allow_shell, self._settle = allow_shell, settle
        self._links = {serial: Link(serial, server, timeout) for serial in serials}
        self._settings = {s: Settings(link, SETTLE if settle is None else settle) for s, link in self._links.items()}

    def close(self) -> None:
        """Stop uiautomator2 on the phones, as the end of the process also does."""
        for link in self._links.values():
            link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _examine(self, target: Target) -> None:
        self._links[target.serial].check()
        self._settings[target.serial].restore()

    def _open(self, target: Target, task: Task) -> AndroidDevice:
        link = self._links[target.serial]
        stage = ServedStage(link, task) if link.served else StockStage(link, self._settings[link.serial], task)
        settle = self._settle if self._settle is not None else 0 if link.served else SETTLE
        return AndroidDevice(link, stage, self._allow_shell, settle)


def android_phones(
    serials: str | Sequence[str] | None = None,
    adb_port: int | None = None,
    allow_shell: bool = False,
    *,
    settle: float | None = None,
    timeout: float = TIMEOUT,
    **pool: Any,
) -> AndroidPhones:
    """The `environment` of `run_episodes` for one phone, for several, or for all that adb lists.

    The adb server is at `ANDROID_ADB_SERVER_HOST` or 127.0.0.1, on `adb_port`, `ANDROID_ADB_SERVER_PORT` or 5037.
    `allow_shell` lets the agent use `cli_command`. `settle` is the pause between looks at a screen that may be moving:
    0.3 s, and none on a served phone. `timeout` bounds each request, from its connection to its last byte. Other
    options are those of `DevicePool`.
    """
    if timeout <= 0 or (settle or 0) < 0:
        raise InputError(f"timeout must be above 0 and settle 0 or more, not {timeout} and {settle}")
    listed = {phone.serial: phone for phone in list_phones(adb_port)}
    if not listed:
        raise RunError(NO_PHONE)
    chosen = list(listed) if serials is None else [serials] if isinstance(serials, str) else list(serials)
    for serial in chosen:
        if serial not in listed:
            raise unknown("phone", serial, listed)
    if chosen and all(listed[serial].problem for serial in chosen):
        raise RunError("; ".join(f"{serial}: {listed[serial].problem}" for serial in chosen))
    return AndroidPhones(chosen, adb_server(adb_port), allow_shell, settle, timeout, **pool)
