"""The templates of the capability `sub_agent`. A goal names its sub-agents, since a prompt may list no tools."""

from agentlab.tasks.full.sub_agent import deciding, passing, screens  # noqa: F401  (they register their templates)
