from .apps import ASSISTANT_APP, CORE_APPS
from .controls import ScreenEnvironment
from .faults import Faults
from .gui import SimulatedDevice
from .phone import Phone
from .screen.view import Screen
from .state import changes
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
