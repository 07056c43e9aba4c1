"""Runs, evaluation, results and statistics. Names are imported on first use, to keep commands quick to start."""

from importlib import import_module
from typing import Any

_MODULES = {
    "Config": "config",
    "Loop": "rounds.loop",
    "Run": "run",
    "admit": "admission",
    "blame": "forks",
    "compare": "statistics",
    "estimate": "statistics",
    "evaluate": "evaluation",
    "read_results": "results",
    "record_coevolution": "rounds.studies",
    "record_flywheel": "rounds.studies",
    "record_harness": "harness_study",
    "record_histories": "histories.study",
    "record_ladder": "ladder",
    "record_role_training": "team_studies",
    "record_teams": "team_studies",
    "resolve": "config",
    "score_bfcl": "bfcl.scoring",
}
__all__ = [
    "Config",
    "Loop",
    "Run",
    "admit",
    "blame",
    "compare",
    "estimate",
    "evaluate",
    "read_results",
    "record_coevolution",
    "record_flywheel",
    "record_harness",
    "record_histories",
    "record_ladder",
    "record_role_training",
    "record_teams",
    "resolve",
    "score_bfcl",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
