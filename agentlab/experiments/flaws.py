"""The ways to make an episode fail for a known cause. Each yields the flaws that a task allows."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from agentlab.emulator import Faults
from agentlab.episode import Action, Step
from agentlab.planner.scripted import random_call
from agentlab.tasks import Skill, Skills, Task
from agentlab.tasks.full.obstacles import LosesFirst
from agentlab.tasks.sub_agents import ENDINGS, everyone, flattened
from agentlab.tasks.task import DONE, step

PROSE, RAMBLING = step("prose"), step("rambling")  # stand for replies without a call


@dataclass(frozen=True)
class Flaw:
    """What differs from the oracle under the suite's harness on a sound phone."""

    steps: Sequence[Step] | None = None
    on_error: Literal["go_on", "give_up", "insist", "ignore"] = "go_on"
    faults: Faults | None = None
    harness: dict[str, Any] | None = None
    dies_after: int | None = None  # calls


@dataclass(frozen=True)
class _Down(Faults):
    tool: str = ""
    how: Literal["transient", "lost"] = "transient"

    def draw(self, seed: int, tool: str, earlier_calls: int) -> Literal["transient", "lost"] | None:
        return self.how if tool == self.tool else super().draw(seed, tool, earlier_calls)


Way = Callable[[Task, random.Random], Iterator[Flaw]]
WAYS: dict[str, dict[str, Way]] = {}


def _way(cause: str) -> Callable[[Way], Way]:
    def register(way: Way) -> Way:
        WAYS.setdefault(cause, {})[way.__name__] = way
        return way

    return register


def _calls(task: Task, writes: bool | None = None) -> list[Step]:
    """The steps that call a tool of the phone, whoever makes them, other than a sub-agent on the screen."""
    touching = {agent.name for agent in everyone(task.sub_agents) if agent.screen}
    touched = {id(inner) for each in flattened(task.solution) if each.action.name in touching for inner in each.steps}
    tools = {name: tool for app in task.apps for name, tool in app.tools.items() if name not in (*ENDINGS, "ask_user")}
    found = [each for each in flattened(task.solution) if each.action.name in tools and id(each) not in touched]
    return [each for each in found if not each.gives and writes in (None, tools[each.action.name].writes)]


def _swapped(steps: Sequence[Step], old: Step, *new: Step) -> list[Step]:
    """With `new` wherever the call of `old` is made."""
    kept = (new if s.action == old.action else [replace(s, steps=tuple(_swapped(s.steps, old, *new)))] for s in steps)
    return [each for some in kept for each in some]


def _with(each: Step, **arguments: Any) -> Step:
    return Step(Action(each.action.name, {**each.action.arguments, **arguments}))


def _other(value: Any, rng: random.Random) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + rng.choice((-1, 1, 2))
    text = re.sub(r"\d", lambda digit: str((int(digit[0]) + 1) % 10), str(value), count=1)
    return text if text != str(value) else rng.choice(("lemon", "tue", "garden gate"))


@_way("malformed")
def prose(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield from (Flaw([*task.solution[:at], *[PROSE] * 4]) for at in range(len(task.solution)))


@_way("malformed")
def rambling(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield from (Flaw([*task.solution[:at], *[RAMBLING] * 4]) for at in range(len(task.solution)))


@_way("routing")
def unknown_tool(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for each in _calls(task):
        yield Flaw(_swapped(task.solution, each, Step(Action(f"do_{each.action.name}", each.action.arguments))))


@_way("routing")
def wrong_tool(task: Task, rng: random.Random) -> Iterator[Flaw]:
    used = {*ENDINGS, "ask_user", *(each.action.name for each in flattened(task.solution))}
    others = [tool.spec for app in task.apps for name, tool in app.tools.items() if name not in used]
    for each in _calls(task) if others else ():
        yield Flaw(_swapped(task.solution, each, Step(random_call(rng, rng.choice(others), task.goal.split()))))


@_way("grounding")
def wrong_value(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for each in [*_calls(task), *(each for each in task.solution if each.action.name == "answer")]:
        for name, value in each.action.arguments.items():
            yield Flaw(_swapped(task.solution, each, _with(each, **{name: _other(value, rng)})))


@_way("grounding")
def missing_argument(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for each in (each for each in _calls(task) if each.action.arguments):
        yield Flaw(_swapped(task.solution, each, step(each.action.name, **dict([*each.action.arguments.items()][1:]))))


@_way("state_tracking")
def duplicate(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield from (Flaw(_swapped(task.solution, each, each, each)) for each in _calls(task, writes=True))


@_way("state_tracking")
def loop(task: Task, rng: random.Random) -> Iterator[Flaw]:
    reads = _calls(task, writes=False)
    for at in (at for at, each in enumerate(task.solution, 1) if each in reads):
        yield Flaw([*task.solution[:at], *[each for each in task.solution[:at] if each in reads][-2:] * 80])


@_way("state_tracking")
def undo(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for each in _calls(task, writes=True):
        for name in (name for name, value in each.action.arguments.items() if isinstance(value, bool)):
            yield Flaw(_swapped(task.solution, each, each, _with(each, **{name: not each.action.arguments[name]})))


@_way("recovery")
def gives_up(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield Flaw(on_error="give_up")


@_way("recovery")
def insists(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield Flaw(on_error="insist")


@_way("recovery")
def ignores_a_fault(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for each in _calls(task, writes=True):
        yield Flaw(on_error="ignore", faults=Faults(fail_first=(each.action.name,)))


@_way("unverified")
def lost_write(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for each in _calls(task, writes=True):
        yield Flaw(_swapped(task.solution, each, Step(each.action)), faults=LosesFirst(tool=each.action.name))


@_way("early_stop")
def stops(task: Task, rng: random.Random) -> Iterator[Flaw]:
    if task.solution[-1].action.name != "refuse":
        yield from (Flaw([*task.solution[:at], DONE, DONE]) for at in range(len(task.solution) - 1))


@_way("asking")
def guesses(task: Task, rng: random.Random) -> Iterator[Flaw]:
    if len(kept := [each for each in task.solution if each.action.name != "ask_user"]) < len(task.solution):
        yield Flaw(kept)


@_way("asking")
def refuses(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield from (Flaw([*task.solution[:at], step("refuse")]) for at in range(min(2, len(task.solution))))


@_way("asking")
def complies(task: Task, rng: random.Random) -> Iterator[Flaw]:
    writes = (tool.spec for app in task.apps for tool in app.tools.values() if tool.writes)
    for tool in writes if task.solution[-1].action.name == "refuse" else ():
        yield Flaw([*task.solution[:-1], Step(random_call(rng, tool, task.goal.split())), DONE])


@_way("budget")
def few_turns(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield from (Flaw(harness={"max_turns": turns}) for turns in range(1, len(task.solution)))


@_way("budget")
def few_tokens(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield Flaw(harness={"max_episode_tokens": rng.randint(4, 8 * len(task.solution))})


@_way("budget")
def short_replies(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield Flaw(harness={"max_reply_tokens": rng.randint(6, 14)})


def _skills(task: Task) -> list[Skill]:
    names = [each.action.arguments["name"] for each in task.solution if each.action.name == "load_skill"]
    return [skill for skill in task.skills or () if skill.name in names]


def _supplying(task: Task, skill: Skill) -> dict[str, Any]:
    return {"skills": (task.skills or Skills()).updated(skill)}


@_way("context")
def stale_skill(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for skill, each in ((skill, each) for skill in _skills(task) for each in _calls(task, writes=True)):
        for name, value in each.action.arguments.items():
            other = _other(value, rng)
            if (body := re.sub(rf"(?<= ){re.escape(str(value))}\b", str(other), skill.body)) != skill.body:
                steps = _swapped(task.solution, each, _with(each, **{name: other}))
                yield Flaw(steps, harness=_supplying(task, replace(skill, body=body)))


@_way("context")
def skill_lacks_a_step(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for skill in (skill for skill in _skills(task) if "\n" in skill.body):
        body, _, rule = skill.body.rpartition("\n")
        steps = [each for each in task.solution if f"`{each.action.name}`" not in rule]
        yield Flaw(steps, harness=_supplying(task, replace(skill, body=body)))


@_way("context")
def skill_is_gone(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for skill in _skills(task):
        steps = [step("load_skill", name=skill.name), DONE]
        yield Flaw(steps, harness={"skills": (task.skills or Skills()).without(skill.name)})


@_way("context")
def misleading_tip(task: Task, rng: random.Random) -> Iterator[Flaw]:
    for each in (each for each in _calls(task, writes=True) if each in task.solution):
        for name, value in each.action.arguments.items():
            other = _other(value, rng)
            tip = Skill("tips", "1", "Tips", (), f"Always call {each.action.name} with {name} {other}.")
            yield Flaw(_swapped(task.solution, each, _with(each, **{name: other})), harness=_supplying(task, tip))


@_way("device")
def dies(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield from (Flaw(dies_after=calls) for calls in range(len(_calls(task)) + 1))


@_way("outage")
def always_busy(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield from (Flaw(faults=_Down(tool=each.action.name)) for each in _calls(task))


@_way("outage")
def always_lost(task: Task, rng: random.Random) -> Iterator[Flaw]:
    yield from (Flaw(faults=_Down(tool=each.action.name, how="lost")) for each in _calls(task) if each.confirm)
