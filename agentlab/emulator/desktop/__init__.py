"""A real X session in a sandbox, as an environment. It needs Linux, and the programs that `sandbox.INSTALL` names."""

from agentlab.emulator.desktop.sandbox import Limits
from agentlab.emulator.desktop.session import Desktop, Home

__all__ = ["Desktop", "Home", "Limits"]
