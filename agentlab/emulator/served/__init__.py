"""Simulated phones behind the adb server protocol and uiautomator2's JSON-RPC, for clients that expect real ones."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
