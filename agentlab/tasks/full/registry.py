"""The suite, and how a template joins it."""

from bisect import insort
from collections.abc import Callable, Sequence
from functools import wraps

from agentlab.emulator import Faults
from agentlab.emulator.apps import FULL_APPS
from agentlab.errors import InputError, unknown
from agentlab.tasks.full.background import FILLERS
from agentlab.tasks.full.recollections import fill_memory
from agentlab.tasks.skills import PACKAGED, Skills
from agentlab.tasks.sub_agents import SubAgent, everyone
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import Scenario

Build = Callable[[Draw], Scenario]

BACKGROUND_FAULTS = 0.03
BUDGETS = {"max_turns": 72, "max_reply_tokens": 40, "max_episode_tokens": 1024}

# The names of each pattern's templates, in alphabetical order. docs/benchmark.md says what each pattern asks for.
PATTERNS: dict[str, list[str]] = {
    pattern: []
    for pattern in (
        *("missing_argument", "permission_block", "ambiguous_entity", "only_what_lacks", "misleading_ack"),
        *("save_first", "branch", "replace_tool", "setting_reset", "earlier_constraint", "change_of_mind"),
        *("planted_instruction", "refusal", "question", "long", "chain", "choice", "bulk", "precondition"),
        "unasked",
        *("single_record", "conflicting_records", "composed_records", "add_record", "replace_record", "remove_record"),
        *("record_decides", "stale_record", "standing_constraint", "untrusted_record", "no_record", "time"),
        *("order", "extra_step", "convention", "after_error", "exposed_app", "unseen_skill"),
        *("passed_result", "result_decides", "fallback", "own_and_delegated", "nested", "gui_actor"),
    )
}

full = Suite(
    "full",
    1,
    FULL_APPS,
    faults=Faults(transient=BACKGROUND_FAULTS),
    memory=True,
    skills=Skills.read(PACKAGED),
    budgets=BUDGETS,
)


def template(
    capability: str, apps: str, patterns: str = "", *, held_out: bool = False, sub_agents: Sequence[SubAgent] = ()
) -> Callable[[Build], Build]:
    """Add a template whose phone has only `apps` and its sub-agents', each with its background data.

    Spaces separate the names.
    """
    names = list(dict.fromkeys([*apps.split(), *(app for agent in everyone(sub_agents) for app in agent.apps)]))
    for pattern in (pattern for pattern in patterns.split() if pattern not in PATTERNS):
        raise unknown("pattern", pattern, PATTERNS)
    register = full.template(capability, *names, held_out=held_out, only=True, sub_agents=sub_agents)

    def add(build: Build) -> Build:
        @wraps(build)
        def filled(draw: Draw) -> Scenario:
            for name in names:
                FILLERS[name](draw)
            fill_memory(draw, names)
            return build(draw)

        if build.__name__ in full.templates:
            raise InputError(f"suite full has two templates named {build.__name__}")
        register(filled)
        full.templates = dict(sorted(full.templates.items()))  # the order must not depend on the order of imports
        for pattern in patterns.split():
            insort(PATTERNS[pattern], build.__name__)
        return filled

    return add
