from .apps import ASSISTANT_APP, CORE_APPS
from .gui import SimulatedDevice
from .phone import Faults, Phone, changes
from .screen.environment import ScreenEnvironment
from .screen.view import Screen
from .tools import App, ToolError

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
