"""Demonstrations for the cold start: the reference solutions, as an imperfect agent would follow them."""

import random
from collections.abc import Generator, Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from agentlab.episode import TRANSIENT, Action, Context, Episode, Observation, Policy, Reply, Verdict
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.planner.scripted import MAX_TRIES, Moves, Script, ScriptedPolicy, follow
from agentlab.tasks import Task
from agentlab.tasks.sub_agents import ENDINGS, flattened
from agentlab.training.mistakes import choose_mistake
from agentlab.training.practices import CHECKING, LOOKING, REASONING, Stances, stances
from agentlab.training.slips import screen_demonstrations
from agentlab.training.teacher import teacher_demonstrations

WORDINESS = 0.5
MISTAKE_RATE = 0.1
EXTRA_CHECKS = 0.15  # of writes
MUSINGS = ("Let me think.", "One step at a time.", "Let me see what comes next.")
WITHOUT_SOLUTIONS = (
    "Name a teacher to play the tasks, or use rejection sampling (the student's own base model as the teacher, with "
    "attempts above 1), or set sft_steps = 0 to start RL from the model as it is"
)

Turns = Generator[Reply, Observation, Observation]


def demonstrations(
    tasks: Sequence[Task],
    harness: Harness | None = None,
    *,
    wordiness: float = WORDINESS,
    mistake_rate: float = MISTAKE_RATE,
    seed: int = 0,
    batched: bool = False,
    teacher: Policy | str | None = None,
    attempts: int = 1,
    cache: str | Path | None = None,
) -> list[Episode]:
    """One episode for each task, judged like any other.

    `wordiness` is the chance that a turn gives its reason; with half that chance again it muses first. `mistake_rate`
    is the chance of a mistake before each step. `metadata["mistakes"]` lists the turn and kind of each, to score
    curation with. On the screen the oracle plays every role and gives no reasons, and only a team's actor slips.
    With `batched` it fills in and sends a form in one turn. It plays sub-agents too, and a GUI actor makes no mistakes.
    It leaves out a search or a load whose result the harness has supplied, and with tools it keeps to the
    `practices` that its instructions and guidance ask for or forbid.

    A `teacher`, which is a policy or a name for `load_policy`, plays in place of the reference solutions, and makes its
    own mistakes. It plays each task until it passes, at most `attempts` times, and the episode is the first success or
    the last failure. Given by name, an endpoint keeps its replies in the folder `cache`, and a model is unloaded again.

    Without a teacher, a task that has no solution gets an episode without turns, which `curate` leaves out.
    """
    if not (0 <= wordiness <= 1 and 0 <= mistake_rate <= 1):
        raise InputError(f"wordiness ({wordiness}) and mistake_rate ({mistake_rate}) must be from 0 to 1")
    if attempts < 1:
        raise InputError(f"attempts must be 1 or more, not {attempts}")
    harness = harness or Harness()
    if teacher:
        return teacher_demonstrations(teacher, tasks, harness, wordiness, seed, cache, attempts)
    solved = [task for task in tasks if task.solution]
    if unsolved := ", ".join(dict.fromkeys(repr(task.template or task.goal) for task in tasks if not task.solution)):
        if not solved:
            raise InputError(f"there is no reference solution to demonstrate for {unsolved}. {WITHOUT_SOLUTIONS}")
        print(f"No demonstrations of {unsolved}, for want of a reference solution. A teacher would play them too.")
    if harness.interface == "tools":
        shown = iter(_tool_demonstrations(solved, harness, wordiness, mistake_rate, seed))
    else:
        shown = iter(screen_demonstrations(solved, harness, mistake_rate, seed, batched))
    return [next(shown) if task.solution else _unplayed(task, harness) for task in tasks]


def _unplayed(task: Task, harness: Harness) -> Episode:
    verdict = Verdict("failure", 0.0, "not judged: the task has no reference solution to demonstrate")
    episode = Episode(task.goal, harness.instructions, (), (), "gave_up", verdict, interface=harness.interface)
    return replace(episode, suite=task.suite, template=task.template, task_seed=task.seed, split=task.split)


def _tool_demonstrations(
    tasks: Sequence[Task], harness: Harness, wordiness: float, mistake_rate: float, seed: int
) -> list[Episode]:
    injected: dict[tuple[str, int, int], list[list[int | str]]] = {}
    playing: WeakKeyDictionary[Hashable, _Demonstrator] = WeakKeyDictionary()

    def demonstrator(context: Context) -> _Demonstrator:
        if context.assignment:
            return playing[context.assignment.episode]
        task = context.task
        new = playing[context.handle] = _Demonstrator(task, random.Random(context.seed), wordiness, mistake_rate)
        injected[task.template, task.seed, context.seed] = new.mistakes
        return new

    policy = ScriptedPolicy("demonstrator", lambda c: demonstrator(c).script(c), lambda c: demonstrator(c).moves(c))
    episodes = run_episodes(policy, tasks, harness, seed=seed)
    return [replace(e, metadata={"mistakes": injected.get((e.template, e.task_seed, e.seed), [])}) for e in episodes]


class _Demonstrator:
    """It keeps a twin of the episode's phone, on forks of which it tries a mistake before making it."""

    def __init__(self, task: Task, rng: random.Random, wordiness: float, mistake_rate: float) -> None:
        self.task, self.rng, self.wordiness, self.mistake_rate = task, rng, wordiness, mistake_rate
        self.twin = task.phone()
        self.mistakes: list[list[int | str]] = []
        self._turns = 0
        self._offered: set[str] = set()
        self._last: Action | None = None

    def script(self, context: Context) -> Script:
        self._offered.update(tool.name for tool in context.tools)
        told, steps = stances(str(context.messages[0].parts[0])), self.task.part(context.assignment).solution
        if told[CHECKING] is False:
            steps = tuple(replace(step, confirm=None) for step in steps)
        return follow(steps, partial(self.perform, told), context.given)

    def moves(self, context: Context) -> Moves:
        for step in self.task.part(context.assignment).solution:
            for _ in range(MAX_TRIES):
                if self.twin.step(step.action).error != TRANSIENT:
                    break
        moves = self.task.moves(context)
        reply = next(moves)
        while True:
            self._turns += 1
            reply = moves.send((yield replace(reply, thought="")))

    def perform(self, told: Stances, action: Action, why: str) -> Turns:
        tool = self.twin.registry.get(action.name)
        if told[LOOKING] and tool and tool.writes and not self._just_read(tool.app) and (look := self._check(action)):
            yield from self._persist(told, look, "Look first.")
        if (tool or action.name in self._offered) and self.rng.random() < self.mistake_rate:
            # A wrong call that stops, or that makes the user speak, could not be taken back.
            final = action == self.task.solution[-1].action or action.name in (*ENDINGS, *dict(self.task.says))
            mistake = choose_mistake(self.rng, self.twin, action, ends=final)
            self.mistakes.append([self._turns, mistake.kind])
            yield from self._turn(told, mistake.action, why)
            if mistake.undo:
                yield from self._persist(told, mistake.undo, "That was wrong.")
        seen = yield from self._persist(told, action, why)
        confirmed = any(step.confirm and step.action == action for step in flattened(self.task.solution))
        unchecked = tool and tool.writes and not seen.error and not confirmed
        if unchecked and self.rng.random() < _chance(told[CHECKING], EXTRA_CHECKS) and (check := self._check(action)):
            yield from self._persist(told, check, "Check the result.")
        return seen

    def _persist(self, told: Stances, action: Action, why: str) -> Turns:
        seen = yield from self._turn(told, action, why)
        for _ in range(MAX_TRIES):
            if seen.error != TRANSIENT:
                break
            seen = yield from self._turn(told, action, "Try again.")
        return seen

    def _turn(self, told: Stances, action: Action | None, why: str) -> Turns:
        self._turns += 1
        if action is None:
            return (yield Reply(thought=why or MUSINGS[0]))
        self.twin.step(action)
        self._last = action
        if self.rng.random() >= _chance(told[REASONING], self.wordiness):
            why = ""
        elif self.rng.random() < self.wordiness / 2:
            why = f"{self.rng.choice(MUSINGS)} {why}".strip()
        return (yield Reply((action,), why))

    def _just_read(self, app: str) -> bool:
        tool = self._last and self.twin.registry.get(self._last.name)
        return bool(tool and tool.app == app and not tool.writes)

    def _check(self, write: Action) -> Action | None:
        """A read of the same app that needs no argument beyond the write's own."""
        app = self.twin.registry[write.name].app
        for name, tool in self.twin.registry.items():
            wanted = tool.spec.parameters["properties"]
            about_it = bool(wanted) or name.startswith("list")
            if tool.app == app and not tool.writes and about_it and wanted.keys() <= write.arguments.keys():
                check = Action(name, {key: write.arguments[key] for key in wanted})
                if self.twin.fork().step(check).error in (None, TRANSIENT):
                    return check
        return None


def _chance(wanted: bool | None, unasked: float) -> float:
    return unasked if wanted is None else float(wanted)
