"""The templates of the capability `memory`. A solution searches only for words that the agent has been shown."""

from agentlab.tasks.full.memory import composing, doubting, recalling, revising  # noqa: F401  (they register templates)
