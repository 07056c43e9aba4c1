"""The simulated phone's shell. It never reaches the host's shell, files or network."""

from agentlab.emulator.shell.interpreter import Shell

__all__ = ["Shell"]
