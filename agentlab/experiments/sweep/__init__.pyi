from .runner import Summary, run_sweep

__all__ = ["Summary", "run_sweep"]
