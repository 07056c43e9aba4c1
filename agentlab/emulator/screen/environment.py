"""A device behind the twelve actions."""

from dataclasses import replace
from typing import TYPE_CHECKING

from agentlab.emulator.gui.device import SimulatedDevice
from agentlab.emulator.phone import SCREEN_INSTRUCTIONS, Phone
from agentlab.emulator.screen import actions, sensitivity
from agentlab.emulator.screen.computer import Computer
from agentlab.emulator.screen.device import Device
from agentlab.emulator.screen.display import Display
from agentlab.emulator.screen.recording import Recording
from agentlab.emulator.screen.view import Screen, read_screen, role_of
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action, Environment, Evidence, Interface, Observation, ToolSpec
from agentlab.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

BESIDE_THE_SCREEN = ("cli_command", "api_call")
ASSISTANT_TOOLS = ("ask_user", "answer", "refuse", "done")  # reached through ask_user and terminate
TOUCHES = ("click", "double_click", "long_press")


class ScreenEnvironment(Display):
    """Without `hybrid` there is no shell and no API."""

    instructions = SCREEN_INSTRUCTIONS

    def __init__(self, device: Device, hybrid: bool = False, shuffle: int | None = None) -> None:
        self.shuffle = shuffle
        self.device, self.real, self.repeatable = device, device.real, device.repeatable
        self.replays = device.replays
        self._registry = {n: tool for n, tool in actions.app.tools.items() if hybrid or n not in BESIDE_THE_SCREEN}

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        specs = {name: tool.spec for name, tool in self._registry.items()}
        if call := specs.get("api_call"):
            api = (tool for tool in self.device.tools if tool.name not in ASSISTANT_TOOLS)
            listed = ", ".join(f"{tool.name}({', '.join(tool.parameters['properties'])})" for tool in api)
            specs["api_call"] = replace(call, description=f"{call.description} They are: {listed}.")
        return tuple(specs.values())

    def reset(self) -> None:
        self._seen = self._current = None
        self.device.reset()

    def step(self, action: Action) -> Observation:
        if action.name not in self._registry:
            return Observation(f"no tool named {action.name}", "unknown_tool")
        try:
            return self.aimed(actions.app.call(self, action))
        finally:
            self._current = None

    def evidence(self) -> Evidence:
        return self.device.evidence()

    def note(self, action: Action, observation: Observation) -> None:
        self.device.note(action, observation)

    def close(self) -> None:
        self.device.close()

    @property
    def seconds(self) -> int | None:
        return self.device.seconds

    def read(self) -> Screen:
        return read_screen(self.device.windows(), self.device.size)

    def capture(self) -> "Image":
        return self.device.screenshot()

    def sensitive(self, action: Action) -> Action | None:
        """What the action would do, if that needs the user's approval. One that will fail needs none."""
        if action.name not in self._registry:
            return None
        try:
            given = self._registry[action.name].validate(action.arguments)
            if action.name in TOUCHES:
                return sensitivity.of_element(
                    self.screen.at(*actions.aim(self, given["element"], given["x"], given["y"]))
                )
            if action.name == "drag":  # a short one is a tap, and one that leaves a slider still moves it
                x, y, x2, y2 = actions.stroke(self, **given)
                touched = self.screen.at(x, y)
                acts = touched and (touched.bounds.holds(x2, y2) or role_of(touched.kind) == "slider")
                return sensitivity.of_element(touched) if acts else None
        except ToolError:
            return None
        if given.get("button") == "enter" or (action.name == "type" and "\n" in given["text"]):  # may submit a form
            return next(filter(None, (sensitivity.of_element(e) for e in self.screen.elements if e.clickable)), None)
        if action.name == "api_call":
            return self.device.sensitive(Action(given["name"], given["arguments"] or {}))
        return sensitivity.of_command(given["command"]) if action.name == "cli_command" else None


def on_screen(environment: Environment, interface: Interface, shuffle: int | None = None) -> Environment:
    if isinstance(environment, Recording):
        return environment
    if isinstance(environment, Computer):
        return environment.under(interface, shuffle)
    device = SimulatedDevice(environment) if isinstance(environment, Phone) else environment
    if not isinstance(device, Device):
        raise InputError(f"interface {interface!r} needs a screen, and {type(environment).__name__} has none")
    return ScreenEnvironment(device, hybrid=interface == "hybrid", shuffle=shuffle)
