"""The built-in apps: `core` has those of every suite, and `everyday` those that the suite `full` adds."""

from agentlab.emulator.apps.core import ASSISTANT_APP, CORE_APPS

__all__ = ["ASSISTANT_APP", "CORE_APPS"]
