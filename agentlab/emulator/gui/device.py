"""The simulated phone as a device: its tools, its touchscreen and its shell."""

from typing import TYPE_CHECKING

from agentlab.emulator.gui.touchscreen import Touchscreen
from agentlab.emulator.phone import Phone
from agentlab.emulator.screen.device import Device, ShellResult
from agentlab.episode import Action, Evidence, Observation, ToolSpec

if TYPE_CHECKING:
    from agentlab.emulator.shell import Shell


class SimulatedDevice(Touchscreen, Device):
    """Screens and a shell over a `Phone`. They show its state, and change it by calling its tools.

    So faults, preconditions, permissions and one verifier hold whether a task is done by tools, by taps or by commands.
    `popups` is the share of openings of an app or a page that meet a pop-up, by default that of the phone's faults.
    """

    replays = True

    def __init__(self, phone: Phone, popups: float | None = None) -> None:
        super().__init__(phone, phone.faults.popups if popups is None else popups)
        self._shell: Shell | None = None

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return self.phone.tools

    @property
    def seconds(self) -> int:
        return self.phone.now

    def reset(self) -> None:
        self.phone.reset()
        self.restart()
        self._shell = None

    def step(self, action: Action) -> Observation:
        return self.phone.step(action)

    def evidence(self) -> Evidence:
        return self.phone.evidence()

    def sensitive(self, action: Action) -> Action | None:
        return self.phone.sensitive(action)

    def note(self, action: Action, observation: Observation) -> None:
        self.phone.note(action, observation)

    def close(self) -> None:
        self.phone.close()

    def shell(self, command: str) -> ShellResult:
        from agentlab.emulator.shell import Shell

        self._shell = self._shell or Shell(self)
        return self._shell.run(command)
