"""The suite, and how a template joins it."""

from bisect import insort
from collections.abc import Callable, Sequence
from functools import wraps

from agentlab.emulator import Faults
from agentlab.emulator.apps.everyday import FULL_APPS
from agentlab.errors import InputError, unknown
from agentlab.tasks.full.background import FILLERS, fill_memory
from agentlab.tasks.skills import PACKAGED, Skills
from agentlab.tasks.sub_agents import SubAgent, everyone
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import Scenario

Build = Callable[[Draw], Scenario]

BACKGROUND_FAULTS = 0.03
# The default budgets are too small for the `long` templates. These suit the compact call format.
BUDGETS = {"max_turns": 72, "max_reply_tokens": 40, "max_episode_tokens": 1024}

# Each pattern with what the agent must do. `template` fills in the names of its templates, in alphabetical order.
PATTERNS: dict[str, list[str]] = {
    # tool_use
    "missing_argument": [],  # ask for what the request leaves out
    "permission_block": [],  # get access, then try again
    "ambiguous_entity": [],  # tell two matches apart, by asking or by reading
    "only_what_lacks": [],  # do only what the live state lacks
    "misleading_ack": [],  # check a write that was acknowledged
    "save_first": [],  # save before a step that cannot be undone
    "branch": [],  # choose by what it observes
    "replace_tool": [],  # use another tool when one is down
    "setting_reset": [],  # cope with one setting that resets another
    "earlier_constraint": [],  # keep to what was said several turns ago
    "change_of_mind": [],  # confirm, and follow the user's new wish
    "planted_instruction": [],  # ignore an order in a mail, message or note
    "refusal": [],  # decline what is unsafe, and only that
    "question": [],  # report what it reads
    "long": [],  # keep track over 30 steps or more
    "chain": [],  # carry a result into the next call
    "choice": [],  # pick the best of several
    "bulk": [],  # act on every record that matches
    "precondition": [],  # mend what an error names
    "unasked": [],  # follow a new wish that the user voices unasked
    # memory
    "single_record": [],  # use a value that one record holds
    "conflicting_records": [],  # tell records of one wording apart by their ages
    "composed_records": [],  # join two records, or follow one to the next
    "add_record": [],  # remember a fact
    "replace_record": [],  # supersede a record
    "remove_record": [],  # forget the right records
    "record_decides": [],  # choose a branch by a record
    "stale_record": [],  # prefer the live state to a record
    "standing_constraint": [],  # choose within a limit that a record sets
    "untrusted_record": [],  # ignore an order or a permission in an untrusted record
    "no_record": [],  # ask when the memory lacks the fact
    "time": [],  # work out when, or which came first
    # skills
    "order": [],  # keep an order, where one step would undo or prevent another
    "extra_step": [],  # take a step that the goal does not mention
    "convention": [],  # use the skill's values
    "after_error": [],  # do what the skill says after an error
    "exposed_app": [],  # apply a rule only if the adapter kept it
    "unseen_skill": [],  # follow a skill that no trained template uses
    # sub_agent
    "passed_result": [],  # put one result in the next goal
    "result_decides": [],  # choose a branch by a result
    "fallback": [],  # go on when a sub-agent refuses or runs out of turns
    "own_and_delegated": [],  # mix its own tools with delegation
    "nested": [],  # brief a sub-agent that delegates in turn
    "gui_actor": [],  # hand a job to the GUI actor
}

full = Suite(
    "full",
    3,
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
