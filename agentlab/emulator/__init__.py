"""The simulated phone."""

from agentlab.emulator.apps import ASSISTANT_APP, CORE_APPS
from agentlab.emulator.controls import ScreenEnvironment
from agentlab.emulator.faults import Faults
from agentlab.emulator.gui import SimulatedDevice
from agentlab.emulator.phone import Phone
from agentlab.emulator.screen.view import Screen
from agentlab.emulator.state import changes
from agentlab.emulator.tools import App, ToolError

__all__ = [
    "ASSISTANT_APP",
    "CORE_APPS",
    "App",
    "Faults",
    "Phone",
    "Screen",
    "ScreenEnvironment",
    "SimulatedDevice",
    "ToolError",
    "changes",
]
