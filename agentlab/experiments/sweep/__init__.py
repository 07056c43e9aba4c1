"""Run a notebook over a grid. docs/sweeps.md is the manual."""

from agentlab.experiments.sweep.runner import Summary, run_sweep

__all__ = ["Summary", "run_sweep"]
