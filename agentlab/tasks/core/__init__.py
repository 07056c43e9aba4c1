"""The suite `core`, and `rough`, which has its tasks on a phone that interrupts and fails more often."""

import copy
from dataclasses import replace
from functools import wraps

from agentlab.tasks.core import refusals, templates  # noqa: F401  (they register the templates)
from agentlab.tasks.core.world import core
from agentlab.tasks.suite import Draw, Template
from agentlab.tasks.task import Scenario

__all__ = ["core", "rough"]

TRANSIENT, POPUPS = 0.15, 0.2


def _roughened(template: Template) -> Template:
    @wraps(template.build)
    def build(draw: Draw) -> Scenario:
        scenario = template.build(draw)
        return replace(scenario, faults=replace(scenario.faults or core.faults, transient=TRANSIENT, popups=POPUPS))

    return replace(template, build=build)


core.templates = dict(sorted(core.templates.items()))  # the order must not depend on that in the file

rough = copy.copy(core)
rough.name, rough.version = "rough", 2
rough.templates = {name: _roughened(template) for name, template in core.templates.items()}
