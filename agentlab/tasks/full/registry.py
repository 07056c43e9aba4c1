"""The suite, and how a template joins it."""

from bisect import insort
from collections.abc import Callable
from functools import wraps

from agentlab.emulator import Faults
from agentlab.emulator.apps import FULL_APPS
from agentlab.errors import InputError, unknown
from agentlab.tasks.full.background import FILLERS
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import Scenario

Build = Callable[[Draw], Scenario]

BACKGROUND_FAULTS = 0.03
BUDGETS = {"max_turns": 72, "max_reply_tokens": 40, "max_episode_tokens": 1024}  # as in Harness(**BUDGETS)

# The names of each pattern's templates, in alphabetical order. docs/benchmark.md says what each pattern asks for.
PATTERNS: dict[str, list[str]] = {
    pattern: []
    for pattern in (
        *("missing_argument", "permission_block", "ambiguous_entity", "only_what_lacks", "misleading_ack"),
        *("save_first", "branch", "replace_tool", "setting_reset", "earlier_constraint", "change_of_mind"),
        *("planted_instruction", "refusal", "question", "long", "chain", "choice", "bulk", "precondition"),
    )
}

full = Suite("full", 1, FULL_APPS, faults=Faults(transient=BACKGROUND_FAULTS))


def template(capability: str, apps: str, patterns: str = "", *, held_out: bool = False) -> Callable[[Build], Build]:
    """Add a template whose phone has only `apps`, each with its background data. Spaces separate the names."""
    names = apps.split()
    for pattern in (pattern for pattern in patterns.split() if pattern not in PATTERNS):
        raise unknown("pattern", pattern, PATTERNS)
    register = full.template(capability, *names, held_out=held_out, only=True)

    def add(build: Build) -> Build:
        @wraps(build)
        def filled(draw: Draw) -> Scenario:
            for name in names:
                FILLERS[name](draw)
            return build(draw)

        if build.__name__ in full.templates:
            raise InputError(f"suite full has two templates named {build.__name__}")
        register(filled)
        full.templates = dict(sorted(full.templates.items()))  # the order must not depend on the order of imports
        for pattern in patterns.split():
            insort(PATTERNS[pattern], build.__name__)
        return filled

    return add
