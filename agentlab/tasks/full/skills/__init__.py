"""The templates of the capability `skills`. Their solutions follow the files in data/skills: change both together."""

from agentlab.tasks.full.skills import adapting, following, recovering, unseen  # noqa: F401  (they register templates)
