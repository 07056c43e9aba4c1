"""Blueprints aimed at diagnosed gaps. A decision says how a gap is varied, and the instances are drawn by seed."""

import json
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic import Field

from agentlab.episode import Policy
from agentlab.errors import InputError, unknown
from agentlab.tasks import Suite, load_suite
from agentlab.tasks.suite import SPLIT_SIZE
from agentlab.training.deciding import Answer, Case, Decision, decide
from agentlab.training.flywheel.blueprints import MAX_BLUEPRINTS, Blueprint, Kind, Name, check_trained
from agentlab.training.flywheel.obstacles import FurtherCheck, Obstacle
from agentlab.training.flywheel.paths import has_screens, screen_graph, slot_values
from agentlab.training.guards import checked_weight

ROLE = "construction"
VARIED = 30  # per cent, at most, of the blueprints for gaps with a cause; the rest keep the suite's own distribution
TRIES = 12  # draws of a varied blueprint, before a plain instance takes its place
TRIPLES = 0.2  # of the compositions whose partners are drawn
SHOWN = 12  # templates that a policy is offered as partners
INSTRUCTIONS = (
    "An agent that operates a phone fails tasks of one template. Choose the kind of training task that mends this: "
    "instance (more of the same), composition (joined with partners, which are other templates), obstacle (with "
    "obstacles or checks added) or path (through the screens)."
)

# What the rules choose for each cause. With screens, a path takes the place of `instance`.
RULES: dict[str, dict[str, Any]] = {
    "": {},
    "malformed": {},
    "routing": {"kind": "obstacle", "checks": ("no_stray_writes",)},
    "grounding": {},
    "state_tracking": {"kind": "composition"},
    "recovery": {"kind": "obstacle", "obstacles": ("transient", "denied_permission")},
    "unverified": {"kind": "obstacle", "obstacles": ("lost_write",)},
    "early_stop": {"kind": "composition"},
    "asking": {},
}


@dataclass(frozen=True)
class Gap:
    template: str
    cause: str = ""
    weight: float = 1.0  # against the other gaps
    tools: tuple[str, ...] = ()  # at which the failures happened

    def __post_init__(self) -> None:
        if self.cause not in RULES:
            raise unknown("cause", self.cause, filter(None, RULES))
        checked_weight(self.weight, f"the gap {self.template}")


class Plan(Answer):
    """Each varied task gets one of the obstacles, and all of the checks. Without partners, they are drawn."""

    template: Name
    kind: Kind = "instance"
    partners: tuple[Name, ...] = Field(default=(), max_length=2)
    obstacles: tuple[Obstacle, ...] = Field(default=(), max_length=3)
    checks: tuple[FurtherCheck, ...] = Field(default=(), max_length=2)


def construct(
    suite: str | Suite,
    gaps: Sequence[Gap],
    count: int,
    policy: Policy | None = None,
    *,
    seed: int = 0,
    screens: bool = False,
) -> tuple[list[Blueprint], list[dict[str, Any]]]:
    """`count` different blueprints, spread over the gaps by weight, and the record of one decision for each gap.

    A gap without a cause gets plain instances, and no policy is asked about it.
    """
    suite = load_suite(suite)
    for gap in gaps:
        check_trained(suite, gap.template)
    shares = _shares([gap.weight for gap in gaps], count, random.Random(f"shares/{seed}"))
    decisions = _decisions(suite, gaps, policy, seed, screens and has_screens(suite))
    made: dict[Blueprint, None] = {}
    owed = 0  # hundredths of a varied blueprint, carried on so that small gaps get some too
    for number, (gap, share, decision) in enumerate(zip(gaps, shares, decisions, strict=True)):
        rng, plan, end = random.Random(f"{seed}/{number}/{gap.template}"), decision.answer, len(made) + share
        varied, owed = divmod(owed + VARIED * share, 100) if plan.kind != "instance" else (0, owed)
        for _ in range(varied):
            if blueprint := _varied(suite, gap, plan, rng):
                made[blueprint] = None
        while len(made) < end:
            made[Blueprint(templates=(gap.template,), index=rng.randrange(SPLIT_SIZE))] = None
    return list(made), [decision.record() for decision in decisions]


def _shares(weights: Sequence[float], count: int, rng: random.Random) -> list[int]:
    """By largest remainder. Ties fall at random, so that a small count does not always favour the first gaps."""
    if not 0 <= count <= MAX_BLUEPRINTS:
        raise InputError(f"count must be from 0 to {MAX_BLUEPRINTS:,}, not {count}")
    if not any(weights):
        if count:
            raise InputError("construction needs a gap with a weight above 0")
        return [0] * len(weights)
    scaled = [weight / max(weights) for weight in weights]
    exact = [count * weight / sum(scaled) for weight in scaled]
    shares = [int(share) for share in exact]
    for i in sorted(range(len(exact)), key=lambda i: (shares[i] - exact[i], rng.random()))[: count - sum(shares)]:
        shares[i] += 1
    return shares


def _decisions(
    suite: Suite, gaps: Sequence[Gap], policy: Policy | None, seed: int, screens: bool
) -> list[Decision[Plan]]:
    cases = [
        Case(_evidence(suite, gap, screens), partial(_by_rules, gap, screens), partial(_check, suite, gap, screens))
        for gap in gaps
        if gap.cause
    ]
    decided = iter(decide(ROLE, policy, INSTRUCTIONS, Plan, cases, seed=seed))
    return [next(decided) if gap.cause else Decision(ROLE, Plan(template=gap.template)) for gap in gaps]


def _by_rules(gap: Gap, screens: bool) -> Plan:
    return Plan(template=gap.template, **(RULES[gap.cause] or {"kind": "path" if screens else "instance"}))


def _evidence(suite: Suite, gap: Gap, screens: bool) -> str:
    others = _partners(suite, gap)
    facts = {
        "template": gap.template,
        "example": suite.task(gap.template, 0, "train").goal,
        "cause": gap.cause,
        "tools": list(gap.tools),
        "possible_partners": random.Random(gap.template).sample(others, min(SHOWN, len(others))),
        "screens": screens,
    }
    return json.dumps(facts)


def _check(suite: Suite, gap: Gap, screens: bool, plan: Plan) -> None:
    for name in (plan.template, *plan.partners):
        check_trained(suite, name)
    if plan.template != gap.template:
        raise InputError(f"the gap is in {gap.template}, not in {plan.template}")
    if plan.kind == "path" and not screens:
        raise InputError("a path needs screens")
    if (plan.partners and plan.kind != "composition") or ((plan.obstacles or plan.checks) and plan.kind != "obstacle"):
        raise InputError("partners are for the kind composition, and obstacles and checks for the kind obstacle")
    if plan.kind != "instance" and _varied(suite, gap, plan, random.Random(0)) is None:
        raise InputError(f"none of {TRIES} tasks could be built in this way")


def _partners(suite: Suite, gap: Gap) -> list[str]:
    return [name for name, template in suite.templates.items() if not template.held_out and name != gap.template]


def _varied(suite: Suite, gap: Gap, plan: Plan, rng: random.Random) -> Blueprint | None:
    """One that can be built. Whether it can be solved, and is judged rightly, is for admission to say."""
    for attempt in range(TRIES):
        fields = _drawn(suite, gap, plan, rng, aimed=attempt < TRIES // 2)
        try:
            blueprint = Blueprint(kind=plan.kind, index=rng.randrange(SPLIT_SIZE), **fields)
            blueprint.build(suite)
        except Exception:  # a user's template or tool may raise anything on a phone that it was not written for
            continue
        return blueprint
    return None


def _drawn(suite: Suite, gap: Gap, plan: Plan, rng: random.Random, aimed: bool) -> dict[str, Any]:
    """While `aimed`, the task has to involve one of the gap's tools."""
    tool = rng.choice(gap.tools) if aimed and gap.tools else None
    if plan.kind == "composition":
        others = _partners(suite, gap)
        names = [gap.template, *(plan.partners or rng.sample(others, min(len(others), 1 + (rng.random() < TRIPLES))))]
        return {"templates": rng.sample(names, len(names))}
    if plan.kind == "obstacle":
        obstacles = rng.sample(plan.obstacles, min(1, len(plan.obstacles)))
        tool = tool if obstacles else None
        return {"templates": [gap.template], "obstacles": obstacles, "checks": plan.checks, "tool": tool}
    apps = suite.templates[gap.template].apps
    paths = [p for p in screen_graph().paths if (p[-1] == tool if tool else p[0].partition(".")[0] in apps)]
    if not paths:
        return {}
    path = rng.choice(paths)
    return {"path": path, "slots": slot_values(path, rng), "row": rng.randrange(1000)}
