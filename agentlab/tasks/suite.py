"""Templates, suites and splits."""

import functools
import hashlib
import itertools
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from agentlab.emulator import ASSISTANT_APP, CORE_APPS, App, Faults
from agentlab.episode import Environments, State, Step
from agentlab.errors import InputError, unknown
from agentlab.tasks.checks import Check
from agentlab.tasks.memories import MEMORY_APP, TABLE
from agentlab.tasks.skills import Skills
from agentlab.tasks.sub_agents import SubAgent, everyone, listed
from agentlab.tasks.task import Scenario, Task

T = TypeVar("T")

SPLITS = ("train", "dev", "test", "novel")
SPLIT_SIZE = 10**9  # a task's seed names its split, so (template, seed) names the task
MAX_TASKS = 10**6  # drawn at once, since they are all held in memory
ATTEMPTS = 200
TRUST = ("user", "agent", "untrusted")
MAX_DAYS = 10_000
BUDGETS = ("max_turns", "max_reply_tokens", "max_episode_tokens", "max_malformed", "max_repeats", "max_history")


class Draw:
    """The seeded choices of one task, and its initial state as it is being built."""

    def __init__(self, rng: random.Random, novel: bool) -> None:
        self.rng, self.novel = rng, novel
        self.state: State = {}
        self._taken: set[Any] = set()

    def pick(self, options: Sequence[T]) -> T:
        return self.rng.choice(options)

    def fresh(self, options: Sequence[T]) -> T:
        """A value that this task has not drawn with `fresh` before."""
        value = self.rng.choice(options)
        if value in self._taken:
            if not (left := [option for option in options if option not in self._taken]):
                raise InputError(
                    f"draw.fresh: this task has already drawn all {len(options)} options, such as {value!r}"
                )
            value = self.rng.choice(left)
        self._taken.add(value)
        return value

    def phrase(self, *phrasings: str) -> str:
        """One wording of the goal. The last of several is kept for the `novel` split."""
        return phrasings[-1] if self.novel or len(phrasings) == 1 else self.pick(phrasings[:-1])

    def add(self, table: str, /, **fields: Any) -> int:
        records = self.state.setdefault(table, {})
        key = max((key for key in records if isinstance(key, int)), default=0) + 1
        records[key] = fields
        return key

    def put(self, table: str, key: int | str, /, **fields: Any) -> None:
        self.state.setdefault(table, {})[key] = fields

    def remember(self, text: str, days_ago: int = 1, trust: str = "user") -> int:
        """Put a record in the task's memory, and return its id."""
        if not (isinstance(text, str) and text.strip() and isinstance(days_ago, int) and 0 <= days_ago <= MAX_DAYS):
            raise InputError(f"draw.remember takes a text and 0 to {MAX_DAYS} days_ago, not {text!r} and {days_ago!r}")
        if trust not in TRUST:
            raise unknown("trust", trust, TRUST)
        return self.add(TABLE, text=text, days_ago=days_ago, trust=trust)


@dataclass(frozen=True)
class Template:
    name: str
    capability: str
    apps: tuple[str, ...]
    held_out: bool
    build: Callable[[Draw], Scenario]
    only: bool = False  # whether its phone has no apps but those that it names
    devices: Callable[[], Environments] | None = None
    sub_agents: tuple[SubAgent, ...] = ()


class Suite:
    """A versioned set of templates over a set of apps. `background` fills the phone before each template runs.

    With `memory` every task has the memory's actions, and with `skills` every task can load those, under any harness.
    `budgets` are the `max_` fields of `Harness` that its tasks need, for compact calls. `Run`, `evaluate`, the commands
    and the playground apply them unless told otherwise.
    """

    def __init__(
        self,
        name: str,
        version: int = 1,
        apps: Sequence[App] = CORE_APPS,
        background: Callable[[Draw], None] | None = None,
        faults: Faults | None = None,
        *,
        memory: bool = False,
        skills: Skills | None = None,
        budgets: Mapping[str, int] | None = None,
    ) -> None:
        self.name, self.version, self.background, self.faults = name, version, background, faults or Faults()
        if not isinstance(version, int | str):
            raise InputError(f"suite {name}: its second argument is the version; write apps=[...]")
        if not isinstance(skills, Skills | None):
            raise InputError(f"suite {name}: skills must be a Skills, such as Skills.read(folder)")
        self.budgets = _budgets({} if budgets is None else budgets, name)
        self.skills, self._always = skills, (MEMORY_APP, ASSISTANT_APP) if memory else (ASSISTANT_APP,)
        self.apps = tuple(dict.fromkeys([*_listed(apps, App, f"suite {name}: apps"), *self._always]))
        self.templates: dict[str, Template] = {}
        self._pools: dict[object, Callable[[], Environments]] = {}  # templates that name one function share its pool

    @property
    def id(self) -> str:
        return f"{self.name}@{self.version}"

    def template(
        self,
        capability: str,
        *apps: str | App,
        held_out: bool = False,
        only: bool = False,
        devices: Environments | Callable[[], Environments] | None = None,
        sub_agents: SubAgent | Sequence[SubAgent] = (),
    ) -> Callable[[Callable[[Draw], Scenario]], Callable[[Draw], Scenario]]:
        """Register a function as the template of its name. It must vary enough to give every split an instance.

        `apps` are labels. With `only`, the phone has just those apps, those of its `sub_agents`, the memory and the
        assistant.

        `devices` implies `only`. It is the pool that its tasks run on, or a function that makes one when needed.
        """
        if not isinstance(capability, str):
            raise InputError(f'suite {self.name}: name a capability, as in @suite.template("direct", "my_app")')
        if devices is not None and not callable(devices):
            raise InputError(f"suite {self.name}: devices must be a pool, or a function such as android_phones")
        names = tuple(app.name if isinstance(app, App) else app for app in apps)
        agents = listed(sub_agents)
        theirs = [name for agent in everyone(agents) for name in agent.apps]
        names = (*names, *(name for name in dict.fromkeys(theirs) if name not in names))
        only, known = only or devices is not None, [app.name for app in self.apps]
        for name in (name for name in (names if only else theirs) if name not in known):
            raise unknown(f"app of suite {self.name}", name, known)
        pool = None
        if devices is not None:
            make = (lambda: devices) if isinstance(devices, Environments) else devices
            pool = self._pools.setdefault(devices, functools.cache(make))

        def register(build: Callable[[Draw], Scenario]) -> Callable[[Draw], Scenario]:
            name = build.__name__
            self.templates[name] = Template(name, capability, names, held_out, build, only, pool, agents)
            return build

        return register

    def task(self, template: str, index: int = 0, split: str = "dev") -> Task:
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        if not 0 <= index < SPLIT_SIZE:
            raise InputError(f"a task's index must be from 0 to {SPLIT_SIZE - 1}, not {index}")
        return self.from_seed(template, SPLITS.index(split) * SPLIT_SIZE + index)

    def from_seed(self, template: str, seed: int) -> Task:
        """The task that an episode's `template` and `task_seed` name."""
        if template not in self.templates:
            raise unknown("template", template, self.templates)
        if not 0 <= seed < len(SPLITS) * SPLIT_SIZE:
            raise InputError(f"task seed {seed} lies in no split")
        chosen, split = self.templates[template], SPLITS[seed // SPLIT_SIZE]
        if chosen.held_out and split == "train":
            raise InputError(f"template {template!r} is held out, so it has no train split")
        rng = random.Random(f"{template}/{seed}")
        apps = tuple(app for app in self.apps if not chosen.only or app.name in chosen.apps or app in self._always)
        absent = {table for app in self.apps for table in app.tables} - {table for app in apps for table in app.tables}
        for _ in range(ATTEMPTS):
            draw = Draw(rng, novel=split == "novel")
            if self.background:
                self.background(draw)
            scenario = chosen.build(draw)
            if not isinstance(scenario, Scenario):
                raise InputError(f"template {template!r} must return a Scenario, not {type(scenario).__name__}")
            if scenario.environment and not (scenario.verifier or scenario.checks):
                raise InputError(f"template {template!r} has an environment of its own, so it needs a verifier")
            if TABLE in draw.state and not any(TABLE in app.tables for app in self.apps):
                raise InputError(f"template {template!r} has records, so its suite needs memory=True")
            state = {name: table for name, table in draw.state.items() if name not in absent}
            if owner(scenario.goal, state) == ("test" if split == "novel" else split):
                return Task(
                    scenario.goal,
                    () if scenario.environment else apps,
                    state,
                    _listed(scenario.solution, Step, f"template {template!r}: solution"),
                    _listed(scenario.checks, Check, f"template {template!r}: checks"),
                    (scenario.user,) if isinstance(scenario.user, str) else tuple(scenario.user),
                    scenario.faults or self.faults,
                    suite=self.id,
                    template=template,
                    seed=seed,
                    split=split,
                    held_out=chosen.held_out,
                    devices=chosen.devices,
                    capability=chosen.capability,
                    skills=self.skills,
                    sub_agents=chosen.sub_agents,
                    says=_said(scenario.says, apps, template),
                    environment=scenario.environment,
                    verifier=scenario.verifier,
                    solver=scenario.solver,
                )
        raise InputError(
            f"template {template!r} has no instance for the {split} split: splits share no instance, "
            "so draw more of its goal or its initial state at random"
        )

    def tasks(self, split: str, count: int, *, held_out: bool = False, start: int = 0) -> list[Task]:
        """`count` tasks that take the trained templates, or the held-out ones, in turn, from index `start` on."""
        if not 0 <= count <= MAX_TASKS:
            raise InputError(f"the number of tasks must be at most {MAX_TASKS:,}, and 0 or more, not {count:,}")
        names = [name for name, template in self.templates.items() if template.held_out == held_out]
        if not names:
            return []
        pairs = ((name, index) for index in itertools.count(start) for name in names)
        return [self.task(name, index, split) for name, index in itertools.islice(pairs, count)]


def _listed(given: T | Iterable[T], kind: type[T], place: str) -> tuple[T, ...]:
    """One item stands for a list of one."""
    items: tuple[Any, ...] = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    for item in (item for item in items if not isinstance(item, kind)):
        raise InputError(f"{place} must be a list of {kind.__name__}, and holds {item!r:.80}")
    return items


def _budgets(given: Mapping[str, int], suite: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f'suite {suite}: budgets must be a mapping, such as {{"max_turns": 40}}')
    for name, value in given.items():
        if name not in BUDGETS:
            raise unknown(f"budget of suite {suite}", str(name), BUDGETS)
        if type(value) is not int or value < 1:
            raise InputError(f"suite {suite}: the budget {name} must be a whole number from 1, not {value!r:.60}")
    return dict(given)


def _said(says: Sequence[tuple[str, str]], apps: Sequence[App], template: str) -> tuple[tuple[str, str], ...]:
    for pair in says:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f'template {template!r}: says must be a list of pairs, such as [("done", "Make it 8:00")]')
        if not any(pair[0] in app.tools for app in apps):
            raise unknown(f"tool in the says of {template!r}", pair[0], (name for app in apps for name in app.tools))
    return tuple((tool, text) for tool, text in says)


def owner(goal: str, state: State) -> str:
    """The one split that an instance can appear in, whatever seed produced it."""
    digest = hashlib.blake2b(repr((goal, state)).encode(), digest_size=4).digest()
    return SPLITS[int.from_bytes(digest) % 3]
