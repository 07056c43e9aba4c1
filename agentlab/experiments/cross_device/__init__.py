"""The suite `cross_device`: one episode on a phone, a browser, a desktop and a search. It needs all that these need."""

from agentlab.experiments.cross_device.journeys import travel_rules
from agentlab.experiments.cross_device.templates import cross_device

__all__ = ["cross_device", "travel_rules"]
