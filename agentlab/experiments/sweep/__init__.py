"""Run a notebook over a grid: `spec` reads the file, `plan` lists its runs, `runner` makes them, `merge` joins them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
