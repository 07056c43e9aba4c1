"""Failures of known cause, made in the real episode loop, and a diagnosis scored against them."""

import random
from collections.abc import Generator, Hashable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from agentlab.emulator import Phone
from agentlab.episode import TRANSIENT, Action, Context, Cost, Episode, Observation, Reply
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.experiments.flaws import PROSE, RAMBLING, WAYS, Flaw
from agentlab.experiments.statistics import Estimate, estimate
from agentlab.harness import Harness, run_episodes
from agentlab.planner.calls import CUT_OFF
from agentlab.planner.scripted import ScriptedPolicy, follow, persist
from agentlab.tasks import Suite, Task, load_suite
from agentlab.training.flywheel.diagnosis import SIDES, Diagnosis

SLIPS = 0.1  # of steps, before which the agent wastes a turn and does no harm
CHARACTERS_A_TOKEN = 4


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
