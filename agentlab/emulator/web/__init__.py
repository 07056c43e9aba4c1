"""A real browser as an environment. It needs the extra `web`, and Chromium."""

from agentlab.emulator.web.browser import Browser, Site
from agentlab.emulator.web.serving import LocalServer

__all__ = ["Browser", "LocalServer", "Site"]
