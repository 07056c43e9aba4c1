"""The parts of the loop that improves data and harness from a model's own failures. None of them loads torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
