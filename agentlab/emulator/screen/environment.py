"""A device behind the twelve actions."""

import io
from dataclasses import replace

from agentlab.emulator.gui.device import SimulatedDevice
from agentlab.emulator.phone import SCREEN_INSTRUCTIONS, Phone
from agentlab.emulator.screen import actions, sensitivity
from agentlab.emulator.screen.device import Device
from agentlab.emulator.screen.view import Element, Screen, read_screen, role_of
from agentlab.emulator.tools import ToolError
from agentlab.episode import Action, Environment, Evidence, Image, Interface, Observation, ToolSpec
from agentlab.errors import InputError

BESIDE_THE_SCREEN = ("cli_command", "api_call")
ASSISTANT_TOOLS = ("ask_user", "answer", "refuse", "done")  # reached through ask_user and terminate
TOUCHES = ("click", "double_click", "long_press")


class ScreenEnvironment(Environment):
    """Element numbers are those of the screen that `look` last gave. Without `hybrid` there is no shell and no API.

    `shuffle` is a seed with which to number each screen's elements in a random order.
    """

    instructions = SCREEN_INSTRUCTIONS

    def __init__(self, device: Device, hybrid: bool = False, shuffle: int | None = None) -> None:
        self._shuffle = shuffle
        self.device, self.real, self.repeatable = device, device.real, device.repeatable
        self.replays = device.replays
        self._registry = {n: tool for n, tool in actions.app.tools.items() if hybrid or n not in BESIDE_THE_SCREEN}
        self._seen: Screen | None = None
        self._current: Screen | None = None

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
            return actions.app.call(self, action)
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

    @property
    def shown(self) -> Screen | None:
        return self._seen

    def observe(self) -> str:
        return self.look().prompt

    def look(self) -> Screen:
        self._current = None
        self._seen = self.screen
        if self.real:  # it moves on while the policy thinks
            self._current = None
        return self._seen

    def screenshot(self, marks: bool = False) -> Image:
        """A PNG, with `marks` showing the numbers of the elements."""
        from agentlab.emulator.screen.marks import with_marks

        picture, png = self.device.screenshot(), io.BytesIO()
        if marks:
            picture = with_marks(picture, self._seen or self.look())
        picture.save(png, "PNG", compress_level=1)
        return Image(png.getvalue(), *picture.size)

    def picture(self, marks: bool = False) -> Image:
        return self.screenshot(marks)

    @property
    def screen(self) -> Screen:
        """As it is now, which in the course of a batch is not what the agent last saw."""
        if self._current is None:
            self._current = read_screen(self.device.windows(), self.device.size)
            if self._shuffle is not None:
                self._current = self._current.shuffled(self._shuffle)
        return self._current

    def element(self, number: int) -> Element:
        """The element that the agent saw under this number, as it is now."""
        shown = self._seen or self.look()
        if (meant := shown.numbered(number)) is None:
            raise ToolError("not_found", f"no element {number}")
        if self.screen is shown:
            return meant
        alike = [element for element in self.screen.elements if _identity(element) == _identity(meant)]
        if found := alike if len(alike) == 1 else [element for element in alike if element.bounds == meant.bounds]:
            return found[0]
        raise ToolError("stale", f"element {number} is no longer on the screen")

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


def on_screen(environment: Environment, interface: Interface, shuffle: int | None = None) -> ScreenEnvironment:
    device = SimulatedDevice(environment) if isinstance(environment, Phone) else environment
    if not isinstance(device, Device):
        raise InputError(f"interface {interface!r} needs a screen, and {type(environment).__name__} has none")
    return ScreenEnvironment(device, hybrid=interface == "hybrid", shuffle=shuffle)


def _identity(element: Element) -> tuple[object, ...]:
    """What typing into an element, or a keyboard that moves it, leaves the same."""
    named = () if element.editable or element.scrollable else element.labels
    return element.package, element.kind, element.resource_id, named
