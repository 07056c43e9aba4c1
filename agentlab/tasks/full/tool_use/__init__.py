"""The templates of the capability `tool_use`, grouped by their main pattern."""

from agentlab.tasks.full.tool_use import (  # noqa: F401  (they register their templates)
    answering,
    asking,
    blocked,
    branching,
    chaining,
    dialogues,
    distrusting,
    enduring,
    ordering,
    reconciling,
    reconsidering,
    verifying,
)
