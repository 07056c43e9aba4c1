"""Simulated phones behind the adb server protocol and uiautomator2's JSON-RPC, for clients that expect real ones."""

from agentlab.emulator.served.phone import ServedPhone
from agentlab.emulator.served.server import PhoneServer

__all__ = ["PhoneServer", "ServedPhone"]
