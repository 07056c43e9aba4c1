"""Single steps on screenshots: grounding, action semantics and planning, as tasks, as datasets and from ScreenSpot."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
