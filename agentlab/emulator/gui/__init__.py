"""The simulated phone's screens."""

from agentlab.emulator.gui.device import SimulatedDevice

__all__ = ["SimulatedDevice"]
