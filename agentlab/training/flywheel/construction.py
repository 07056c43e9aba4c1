"""New training tasks for the gaps that diagnosis finds.

A new task is a blueprint: JSON that names parts from closed lists, and holds nothing that is run. A decision says how a
gap is varied, and the instances are drawn by seed.
"""

import hashlib
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator, model_validator

from agentlab.episode import Policy
from agentlab.errors import InputError, first_problem, unknown
from agentlab.files import json_records, replacing
from agentlab.harness.deciding import Answer, Case, Decision, decide, one_of, some_of
from agentlab.tasks import Suite, Task, load_suite
from agentlab.tasks.suite import ATTEMPTS, SPLIT_SIZE, owner
from agentlab.training.flywheel.diagnosis import CAUSES, Diagnosis
from agentlab.training.flywheel.paths import has_screens, path_task, screen_graph, slot_values
from agentlab.training.flywheel.variations import FurtherCheck, Obstacle, composed, obstructed
from agentlab.training.preflight import checked_weight

FORMAT_VERSION = 1
MAX_BLUEPRINTS = 1_000_000  # in a file, or from one construction

Kind = Literal["instance", "composition", "obstacle", "path"]
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\p{C}]{1,100}$")]

# For each kind: how many templates it takes, and which other fields.
_SHAPES: dict[Kind, tuple[tuple[int, ...], tuple[str, ...]]] = {
    "instance": ((1,), ()),
    "composition": ((2, 3), ()),
    "obstacle": ((1,), ("obstacles", "checks", "tool")),
    "path": ((0,), ("path", "slots", "row")),
}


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


class Blueprint(BaseModel):
    """`build(suite)` gives the same task every time, and only ever one of the train split.

    | `kind` | Fields beside `index` | The task |
    |---|---|---|
    | `instance` | `templates` (one) | `suite.task(template, index, "train")` |
    | `composition` | `templates` (two or three) | The goals, solutions and checks joined, on one phone |
    | `obstacle` | `templates` (one), `obstacles`, `checks`, `tool` | An instance made harder: see `variations` |
    | `path` | `path`, `slots`, `row` | A way through `screen_graph()` to one change |

    Only an `instance` can be rebuilt by `suite.from_seed`, so keep the blueprints of the others.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Kind = "instance"
    templates: tuple[Name, ...] = Field(default=(), max_length=3)
    index: int = Field(default=0, ge=0, lt=SPLIT_SIZE, strict=True)
    obstacles: tuple[Obstacle, ...] = Field(default=(), max_length=3)
    checks: tuple[FurtherCheck, ...] = Field(default=(), max_length=2)
    tool: Name | None = None  # that the obstacles meet; by default the first that each fits
    path: tuple[Name, ...] = Field(default=(), max_length=12)
    slots: tuple[tuple[Name, Name], ...] = Field(default=(), max_length=8)  # pairs, so that a blueprint can be hashed
    row: int = Field(default=0, ge=0, lt=1000, strict=True)

    @field_validator("kind", "obstacles", "checks", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [item.strip().lower() if isinstance(item, str) else item for item in value]
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("slots", mode="before")
    @classmethod
    def _as_pairs(cls, value: Any) -> Any:
        return list(value.items()) if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        counts, own = _SHAPES[self.kind]
        if len(self.templates) not in counts:
            raise ValueError(f"the kind {self.kind} takes {' or '.join(map(str, counts))} templates")
        for name in (name for _, names in _SHAPES.values() for name in names if name not in own):
            if getattr(self, name):
                raise ValueError(f"the kind {self.kind} takes no {name}")
        if self.kind == "obstacle" and not (self.obstacles or self.checks):
            raise ValueError("the kind obstacle needs obstacles or checks")
        if self.kind == "path" and not self.path:
            raise ValueError("the kind path needs a path")
        for items in (self.templates, self.obstacles, self.checks, [name for name, _ in self.slots]):
            if len(set(items)) < len(items):
                raise ValueError(f"{max(items, key=items.count)} is named twice")
        return self

    @property
    def name(self) -> str:
        """Its task's `template`. With the index it tells blueprints apart, and its colon is in no function's name."""
        if self.kind == "instance":
            return self.templates[0]
        if self.kind == "path":
            digest = hashlib.blake2b(repr((self.path, self.slots, self.row)).encode(), digest_size=4).hexdigest()
            return f"path:{self.path[-1]}+{digest}"
        named = (*self.templates, *self.obstacles, *self.checks, *filter(None, [self.tool]))
        return f"{self.kind}:{'+'.join(named)}"

    def build(self, suite: Suite) -> Task:
        """Raises `InputError` where the suite lacks a part, or the parts do not fit together."""
        for name in self.templates:
            _check_trained(suite, name)
        if self.kind == "instance":
            return suite.task(self.name, self.index, "train")
        if self.name in suite.templates:
            raise InputError(f"suite {suite.name} has a template named {self.name!r}")
        for attempt in range(ATTEMPTS):
            task = self._derive(suite, (self.index + attempt) % SPLIT_SIZE)
            # With another goal or state it is another instance, which a template might give to another split.
            if owner(task.goal, task.state) == "train":
                return replace(task, template=self.name, seed=self.index, split="train")
        raise InputError(f"{self.name} has no instance for the train split")

    def _derive(self, suite: Suite, index: int) -> Task:
        if self.kind == "composition":
            return composed(suite, self.templates, index)
        if self.kind == "path":
            return path_task(suite, self.path, dict(self.slots), self.row, index)
        task = replace(suite.task(self.templates[0], index, "train"), seed=self.index)
        return obstructed(task, suite, self.obstacles, self.checks, self.tool or "")


def _check_trained(suite: Suite, template: str) -> None:
    if template not in suite.templates:
        raise unknown("template", template, suite.templates)
    if suite.templates[template].held_out:
        raise InputError(f"template {template!r} is held out, so no task is made from it")


def write_blueprints(path: str | Path, blueprints: Iterable[Blueprint]) -> None:
    """As JSON Lines: each line has `format_version` 1, `kind`, and the other fields that are set."""
    with replacing(Path(path)) as file:
        for blueprint in blueprints:
            record = {"format_version": FORMAT_VERSION, "kind": blueprint.kind}
            file.write(json.dumps(record | blueprint.model_dump(mode="json", exclude_defaults=True)) + "\n")


def read_blueprints(path: str | Path) -> list[Blueprint]:
    found: list[Blueprint] = []
    for line, record, problem in json_records(Path(path)):
        place = f"{path}, line {line}"
        if problem:
            raise InputError(f"{place}: {problem}")
        if not isinstance(record, dict) or "format_version" not in record:
            raise InputError(f"{place}: not a blueprint (no format_version)")
        if (version := record.pop("format_version")) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
            raise InputError(f"{place}: format version {version!r:.20}, but this agentlab reads {FORMAT_VERSION}")
        if len(found) == MAX_BLUEPRINTS:
            raise InputError(f"{place}: a file may hold {MAX_BLUEPRINTS:,} blueprints")
        try:
            found.append(Blueprint.model_validate(record))
        except ValidationError as error:
            raise InputError(f"{place}: {first_problem(error)}") from None
    return found


@dataclass(frozen=True)
class Gap:
    """A template to make tasks for, and why the model fails it."""

    template: str
    cause: str = ""
    weight: float = 1.0  # against the other gaps
    tools: tuple[str, ...] = ()  # at which the failures happened

    def __post_init__(self) -> None:
        if self.cause not in RULES:
            raise unknown("cause", self.cause, filter(None, RULES))
        checked_weight(self.weight, f"the gap {self.template}")


class Plan(Answer):
    """Each varied task gets one of the obstacles, and all of the checks. Without partners, they are drawn.

    Parts that do not belong to the kind are ignored.
    """

    template: Name
    kind: Kind = "instance"
    partners: tuple[Name, ...] = Field(default=(), max_length=2)
    obstacles: tuple[Obstacle, ...] = Field(default=(), max_length=3)
    checks: tuple[FurtherCheck, ...] = Field(default=(), max_length=2)


def gaps_of(diagnosis: Diagnosis) -> list[Gap]:
    """The model's own failures, weighted by their number. New tasks would not mend a harness or a phone."""
    failures = defaultdict(list)
    for finding in diagnosis.findings:
        if finding.side == "model":
            failures[finding.template, finding.cause].append(finding)
    found = []
    for (template, cause), own in failures.items():
        tools = Counter(tool for finding in own for tool in finding.tools).most_common(3)
        found.append(Gap(template, cause, len(own), tuple(name for name, _ in tools)))
    return found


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

    At most 30% are varied, as `RULES` says for the gap's cause. A `policy` answers in its place with a plan such as
    `{"template": "set_alarm", "kind": "composition", "partners": ["text_contact"]}`. It is offered only parts from
    which a task can be built. A gap without a cause gets plain instances, and no policy is asked about it.
    """
    suite = load_suite(suite)
    for gap in gaps:
        _check_trained(suite, gap.template)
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
    cases = [_case(suite, gap, screens, asked=bool(policy)) for gap in gaps if gap.cause]
    decided = iter(decide(ROLE, policy, INSTRUCTIONS, Plan, cases, seed=seed))
    return [next(decided) if gap.cause else Decision(ROLE, Plan(template=gap.template)) for gap in gaps]


def _case(suite: Suite, gap: Gap, screens: bool, asked: bool) -> Case[Plan]:
    def by_rules() -> Plan:
        return Plan(template=gap.template, **(RULES[gap.cause] or {"kind": "path" if screens else "instance"}))

    def builds(kind: Kind, **parts: Any) -> bool:
        return _varied(suite, gap, Plan(template=gap.template, kind=kind, **parts), random.Random(0)) is not None

    if not asked:
        return Case("", by_rules)
    others = random.Random(gap.template).sample(others := _partners(suite, gap), len(others))
    partners = list(islice((name for name in others if builds("composition", partners=[name])), SHOWN))
    obstacles = [name for name in get_args(Obstacle) if builds("obstacle", obstacles=[name])]
    checks = [name for name in get_args(FurtherCheck) if builds("obstacle", checks=[name])]
    kinds = {"instance": True, "composition": partners, "obstacle": obstacles, "path": screens and builds("path")}
    narrowed = {
        "template": one_of([gap.template]),
        "kind": one_of(kind for kind, possible in kinds.items() if possible),
        "partners": some_of(partners, 0, 1),
        "obstacles": some_of(obstacles, 1, len(obstacles)),
        "checks": some_of(checks, 0, 1),
    }
    facts = {
        "template": gap.template,
        "example": suite.task(gap.template, 0, "train").goal,
        "cause": ": ".join([gap.cause, CAUSES[gap.cause][1]]),
        "tools": list(gap.tools),
        "possible_partners": partners,
        "screens": screens,
    }
    return Case(json.dumps(facts), by_rules, narrowed=narrowed)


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
