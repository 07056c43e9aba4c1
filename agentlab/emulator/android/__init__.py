"""Android phones, through adb and uiautomator2. Neither library is imported until a phone is asked for."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
