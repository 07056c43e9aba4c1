"""The suite `core`. Any change to what a seed produces needs a new version."""

from agentlab.tasks.core import across, acting, recovering, talking  # noqa: F401  (they register their templates)
from agentlab.tasks.core.world import core

core.templates = dict(sorted(core.templates.items()))  # the order must not depend on the order of imports
