from .construction import Blueprint, Gap, construct, gaps_of, read_blueprints, write_blueprints
from .data import curate_collected, hint, hinted, mix, unhinted
from .diagnosis import Diagnosis, diagnose
from .editor import Feedback, evolve
from .paths import screen_graph

__all__ = [
    "Blueprint",
    "Diagnosis",
    "Feedback",
    "Gap",
    "construct",
    "curate_collected",
    "diagnose",
    "evolve",
    "gaps_of",
    "hint",
    "hinted",
    "mix",
    "read_blueprints",
    "screen_graph",
    "unhinted",
    "write_blueprints",
]
