"""The parts of the loop that improves data and harness from a model's own failures. None of them loads torch."""

from agentlab.training.flywheel.blueprints import Blueprint, read_blueprints, write_blueprints
from agentlab.training.flywheel.construction import Gap, construct
from agentlab.training.flywheel.diagnosis import diagnose
from agentlab.training.flywheel.hints import hint, hinted, unhinted
from agentlab.training.flywheel.paths import screen_graph

__all__ = [
    "Blueprint",
    "Gap",
    "construct",
    "diagnose",
    "hint",
    "hinted",
    "read_blueprints",
    "screen_graph",
    "unhinted",
    "write_blueprints",
]
