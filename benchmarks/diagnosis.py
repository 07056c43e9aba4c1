"""How often diagnosis names the cause that was injected, on trained and on held-out templates.

Failures of known cause are made in the real episode loop: by scripts that depart from the reference solution, small
budgets, misleading skills, a dying phone and lasting faults. Each way yields the flaws that a task allows.
"""

import argparse
import random
import re
import time
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from agentlab.emulator import Faults, Phone
from agentlab.episode import TRANSIENT, Action, Context, Cost, Episode, Observation, Reply, Step
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.experiments.statistics import Estimate, estimate
from agentlab.harness import Harness, run_episodes
from agentlab.planner import load_policy
from agentlab.planner.formats import CUT_OFF
from agentlab.planner.scripted import ScriptedPolicy, follow, persist, random_call
from agentlab.tasks import Skill, Skills, Suite, Task, load_suite
from agentlab.tasks.full.steps import LosesFirst
from agentlab.tasks.sub_agents import ENDINGS, everyone, flattened
from agentlab.tasks.task import DONE, step
from agentlab.training.flywheel.diagnosis import SIDES, Diagnosis, diagnose

PROSE, RAMBLING = step("prose"), step("rambling")  # stand for replies without a call
SLIPS = 0.1  # of steps, before which the agent wastes a turn and does no harm
CHARACTERS_A_TOKEN = 4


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


@dataclass(frozen=True)
class Injected:
    episode: Episode
    task: Task  # with the faults that it was played under
    cause: str
    way: str


@dataclass(frozen=True)
class DiagnosisScore:
    cause: Estimate
    side: Estimate
    confusion: pd.DataFrame  # a row for each injected cause, and a column for each cause that was found


def inject(
    suite: Suite | str, split: str = "dev", per_cause: int = 10, *, held_out: bool = False, seed: int = 0
) -> list[Injected]:
    """Up to `per_cause` failures for each cause, taking its ways in turn. Episodes that succeed anyway are dropped."""
    if per_cause < 1:
        raise InputError(f"per_cause must be 1 or more, not {per_cause}")
    suite = load_suite(suite)
    templates = sum(template.held_out == held_out for template in suite.templates.values())
    tasks = [task for task in suite.tasks(split, max(templates, 4 * per_cause), held_out=held_out) if task.solution]
    harness, made = Harness(**suite.budgets), []
    for cause, ways in WAYS.items():
        rng = random.Random(f"{seed}/{cause}")
        waiting = {name: rng.sample(tasks, len(tasks)) for name in ways}
        found: list[Injected] = []
        while len(found) < per_cause and any(waiting.values()):
            for name in ways:
                found += _next_failure(cause, name, waiting[name], harness, rng) if len(found) < per_cause else []
        made += found
    return made


def _next_failure(cause: str, way: str, tasks: list[Task], harness: Harness, rng: random.Random) -> list[Injected]:
    while tasks:
        task = tasks.pop()
        if not (flaws := list(WAYS[cause][way](task, rng))):
            continue
        flaw = rng.choice(flaws)
        task = replace(task, faults=flaw.faults or task.faults)
        agent, given = _Agent(task, flaw, rng), replace(harness, **flaw.harness or {})
        episode = run_episodes(agent, [task], given, environment=agent.phone)[0]
        # To stop at an error is a failure to recover, whatever the script meant by it.
        errors = [turn.error for turn in episode.turns if turn.reply.actions and turn.error != TRANSIENT]
        if not episode.success and not (cause == "early_stop" and any(errors)):
            return [Injected(episode, task, cause, way)]
    return []


class _Dying(Phone):
    calls_left = 0

    def step(self, action: Action) -> Observation:
        if len(self.calls) >= self.calls_left:
            raise EnvironmentFailure("the phone stopped answering")
        return super().step(action)


class _Agent:
    """Follows the flawed steps. Its replies cost tokens and are cut short at the budget, as a model's are."""

    name = "injected"

    def __init__(self, task: Task, flaw: Flaw, rng: random.Random) -> None:
        self._flaw, self._rng = flaw, rng
        flawed = replace(task, solution=tuple(flaw.steps or task.solution))
        self._script = ScriptedPolicy(
            self.name, lambda c: follow(flawed.part(c.assignment).solution, self._perform, c.given), flawed.moves
        )
        self._unsaid: dict[Hashable, Reply] = {}

    def phone(self, task: Task) -> Phone:
        if self._flaw.dies_after is None:
            return task.phone()
        phone = _Dying(task.apps, task.state, seed=task.seed, faults=task.faults, user=task.user)
        phone.calls_left = self._flaw.dies_after
        return phone

    def act(self, contexts: Sequence[Context]) -> list[Reply]:
        return [self._write(context) for context in contexts]

    def release(self, handle: Hashable) -> None:
        self._script.release(handle)

    def _write(self, context: Context) -> Reply:
        reply = self._unsaid.pop(context.handle, None) or self._script.act([context])[0]
        text = " ".join([reply.thought, *map(str, reply.actions)]).strip()
        if (tokens := -(-len(text) // CHARACTERS_A_TOKEN)) <= context.max_tokens:
            return replace(reply, cost=Cost(output_tokens=tokens))
        self._unsaid[context.handle] = reply
        text = text[: CHARACTERS_A_TOKEN * context.max_tokens]
        return Reply(text=text, problem=CUT_OFF, cost=Cost(output_tokens=context.max_tokens))

    def _perform(self, action: Action, why: str) -> Generator[Reply, Observation, Observation]:
        if action in (PROSE.action, RAMBLING.action):
            return (yield Reply(thought="I will see to that. " * (1 if action == PROSE.action else 100)))
        if self._rng.random() < SLIPS:
            yield self._rng.choice([Reply(thought="Let me think."), Reply((Action("look_around"),))])
        on_error = self._flaw.on_error
        seen = (yield Reply((action,), why)) if on_error == "ignore" else (yield from persist(action, why))
        while seen.error and on_error == "insist":
            seen = yield Reply((action,))
        while seen.error and on_error == "give_up":  # again, if the user then speaks
            yield Reply((Action("done"),))
        return seen


def score_diagnosis(injected: Sequence[Injected], diagnosis: Diagnosis) -> DiagnosisScore:
    """Of a diagnosis of these episodes, in this order. The intervals allow for differences between templates."""
    truth = [(each.episode.template, each.episode.task_seed) for each in injected]
    if not injected or truth != [(finding.template, finding.task_seed) for finding in diagnosis.findings]:
        raise InputError("score_diagnosis needs some injected failures, and the diagnosis of those very episodes")
    table = pd.DataFrame(truth, columns=["template", "task_seed"]).assign(
        seed=0, injected=[each.cause for each in injected], found=[finding.cause for finding in diagnosis.findings]
    )
    cause = estimate(table.assign(success=(table["injected"] == table["found"]).astype(int)))
    side = estimate(table.assign(success=(table["injected"].map(SIDES) == table["found"].map(SIDES)).astype(int)))
    confusion = pd.crosstab(table["injected"], table["found"])
    return DiagnosisScore(cause, side, confusion.reindex(index=list(SIDES), columns=list(SIDES), fill_value=0))


def measure(args: argparse.Namespace) -> None:
    policy = load_policy(args.policy) if args.policy else None
    for suite in args.suites:
        for templates in args.templates:
            made = inject(suite, args.split, args.per_cause, held_out=templates == "held-out", seed=args.seed)
            if not made:
                print(f"{suite} has no {templates} templates with a reference solution\n")
                continue
            start = time.process_time()
            diagnosis = diagnose([each.episode for each in made], [each.task for each in made], policy, seed=args.seed)
            seconds, score = time.process_time() - start, score_diagnosis(made, diagnosis)
            print(
                f"{suite}, {args.split} split, {score.cause.templates} {templates} templates: {len(made)} failures, "
                f"decided by {diagnosis.record()['by']} in {seconds:.1f} CPU-seconds"
            )
            for name, accuracy in (("cause", score.cause), ("side", score.side)):
                low, high = accuracy.interval
                print(f"{name}: {accuracy.mean:.1%} (95% interval {low:.1%} to {high:.1%})")
            if policy:
                stood = [
                    a.cause == b.cause for a, b in zip(made, diagnosis.findings, strict=True) if b.by == policy.name
                ]
                print(f"{policy.name}: {len(made) - len(stood)} refused, {len(stood)} stood, {sum(stood)} right")
            print(score.confusion.rename(columns=lambda cause: cause[:6]).to_string(), end="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", default=["core", "full"])
    parser.add_argument("--templates", nargs="+", default=["trained", "held-out"], choices=["trained", "held-out"])
    parser.add_argument("--split", default="test")
    parser.add_argument("--per-cause", type=int, default=40)
    parser.add_argument("--policy", help="a model or an endpoint that decides in place of the rules")
    parser.add_argument("--seed", type=int, default=0)
    try:
        measure(parser.parse_args())
    except InputError as error:
        parser.error(str(error))
