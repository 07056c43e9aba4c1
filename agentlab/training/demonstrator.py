"""Demonstrations for SFT: the reference solutions, as an imperfect agent would follow them, or a teacher."""

import gc
import random
import sys
from collections.abc import Collection, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from agentlab.emulator import Phone, changes
from agentlab.episode import TRANSIENT, Action, Context, Episode, Observation, Policy, Reply, ToolSpec, Verdict
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness, run_episodes
from agentlab.harness.loop import episode_seeds
from agentlab.planner import load_policy
from agentlab.planner.scripted import MAX_TRIES, Moves, Script, ScriptedPolicy, follow
from agentlab.progress import Progress
from agentlab.tasks import Task
from agentlab.tasks.sub_agents import ENDINGS, flattened
from agentlab.training.practices import CHECKING, LOOKING, REASONING, Stances, stances

BATCH = 64  # episodes that a teacher plays at a time
SYNONYMS = {"add": "create", "find": "search", "delete": "remove", "list": "show", "send": "write", "get": "read"}


class Mistake(NamedTuple):
    kind: str
    action: Action | None  # None is a reply without a call
    undo: Action | None = None


def choose_mistake(
    rng: random.Random, phone: Phone, right: Action, offered: Mapping[str, ToolSpec], ends: bool
) -> Mistake:
    """One of the kinds that this call allows, each as likely as the others."""
    verb, _, noun = right.name.partition("_")
    name = f"{SYNONYMS.get(verb, 'do')}_{noun or verb}"
    options = [Mistake("no_call", None)]
    if name not in phone.registry and name not in offered:
        options.append(Mistake("unknown_tool", Action(name, right.arguments)))
    if right.name not in phone.registry:
        if offered[right.name].parameters.get("required"):
            options.append(Mistake("missing_argument", Action(right.name)))
    elif right.arguments and not ends:
        short = Action(right.name, dict(list(right.arguments.items())[:-1]))
        if phone.fork().step(short).error:
            options.append(Mistake("missing_argument", short))
        key = rng.choice(list(right.arguments))
        value = right.arguments[key]
        garbled = _with(right, key, value + 100 if isinstance(value, int) else str(value)[:-1])
        if phone.fork().step(garbled).error:
            options.append(Mistake("bad_value", garbled))
        if others := _other_values(phone, right, key):
            wrong = _with(right, key, rng.choice(others))
            if not phone.registry[right.name].writes:
                options.append(Mistake("wrong_lookup", wrong))
            elif not phone.faults.lost and (undo := _undo(phone, wrong)):
                options.append(Mistake("wrong_write", wrong, undo))
    return rng.choice(options)


def _with(action: Action, key: str, value: Any) -> Action:
    return Action(action.name, {**action.arguments, key: value})


def _other_values(phone: Phone, action: Action, key: str) -> list[Any]:
    """Values that the parameter could plausibly have had."""
    schema = phone.registry[action.name].spec.parameters["properties"][key]
    stored = [record[key] for table in phone.state.values() for record in table.values() if key in record]
    right = str(action.arguments[key])
    return [value for value in schema.get("enum") or stored if right not in str(value).split() and str(value) != right]


def _undo(phone: Phone, wrong: Action) -> Action | None:
    """A call that puts the phone back as it was before the wrong write, if there is one."""
    after = phone.fork()
    if after.step(wrong).error or len(made := changes(phone.state, after.state)) != 1:
        return None

    def candidates() -> Iterator[Action]:
        change = made[0]
        for name, tool in phone.registry.items():
            if tool.writes and list(tool.spec.parameters["properties"]) == ["id"]:
                yield Action(name, {"id": change.key})
        for key, value in wrong.arguments.items():
            if isinstance(value, bool):
                yield _with(wrong, key, not value)

    for undo in candidates():
        trial = after.fork()
        if not trial.step(undo).error and not changes(phone.state, trial.state):
            return undo
    return None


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
    withheld: Collection[str] = (),
) -> list[Episode]:
    """One episode for each task, judged like any other.

    `wordiness` is the chance that a turn gives its reason; with half that chance again it muses first. `mistake_rate`
    is the chance of a mistake before each step. `metadata["mistakes"]` lists the turn and kind of each, to score
    curation with. On the screen the oracle plays every role, and only a team's actor slips. It gives no
    reasons, but the actor names its element before it acts.
    With `batched` it fills in and sends a form in one turn. It plays sub-agents too, and a GUI actor makes no mistakes.
    It leaves out a search or a load whose result the harness has supplied, and with tools it keeps to the
    `practices` that its instructions and guidance ask for or forbid. It shows a `withheld` one only if asked to.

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
    solved = [task for task in tasks if task.solvable]
    if unsolved := ", ".join(dict.fromkeys(repr(task.template or task.goal) for task in tasks if not task.solvable)):
        if not solved:
            raise InputError(f"there is no reference solution to demonstrate for {unsolved}. {WITHOUT_SOLUTIONS}")
        print(f"No demonstrations of {unsolved}, for want of a reference solution. A teacher would play them too.")
    if harness.interface == "tools":
        shown = iter(_tool_demonstrations(solved, harness, wordiness, mistake_rate, seed, withheld))
    else:
        from agentlab.training.slips import screen_demonstrations

        shown = iter(screen_demonstrations(solved, harness, mistake_rate, seed, batched))
    return [next(shown) if task.solvable else _unplayed(task, harness) for task in tasks]


def _unplayed(task: Task, harness: Harness) -> Episode:
    verdict = Verdict("failure", 0.0, "not judged: the task has no reference solution to demonstrate")
    episode = Episode(task.goal, harness.instructions, (), (), "gave_up", verdict, interface=harness.interface)
    return replace(episode, suite=task.suite, template=task.template, task_seed=task.seed, split=task.split)


def _tool_demonstrations(
    tasks: Sequence[Task], harness: Harness, wordiness: float, mistake_rate: float, seed: int, withheld: Collection[str]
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

    def script(context: Context) -> Script:
        return demonstrator(context).script(context, stances(str(context.messages[0].parts[0]), withheld))

    policy = ScriptedPolicy("demonstrator", script, lambda context: demonstrator(context).moves(context))
    episodes = run_episodes(policy, tasks, harness, seed=seed)
    return [replace(e, metadata={"mistakes": injected.get((e.template, e.task_seed, e.seed), [])}) for e in episodes]


class _Demonstrator:
    """It keeps a twin of the episode's phone, on forks of which it tries a mistake before making it.

    In any other environment its twin has no tools, so it makes only the mistakes that cannot change anything.
    """

    def __init__(self, task: Task, rng: random.Random, wordiness: float, mistake_rate: float) -> None:
        self.task, self.rng, self.wordiness, self.mistake_rate = task, rng, wordiness, mistake_rate
        self.twin = Phone(()) if task.environment else task.phone()
        self.mistakes: list[list[int | str]] = []
        self._turns = 0
        self._offered: dict[str, ToolSpec] = {}
        self._last: Action | None = None

    def script(self, context: Context, told: Stances) -> Script:
        self._offered.update((tool.name, tool) for tool in context.tools)
        steps = self.task.part(context.assignment).solution
        if told[CHECKING] is False:
            steps = tuple(replace(step, confirm=None) for step in steps)
        return follow(steps, partial(self.perform, told), context.given)

    def moves(self, context: Context) -> Moves:
        if self.task.solver:
            return (yield from self._solve(context))
        for step in self.task.part(context.assignment).solution:
            for _ in range(MAX_TRIES):
                if self.twin.step(step.action).error != TRANSIENT:
                    break
        moves = self.task.moves(context)
        reply = next(moves)
        while True:
            self._turns += 1
            reply = moves.send((yield replace(reply, thought="")))

    def _solve(self, context: Context) -> Moves:
        """Its mistakes never reach the environment, so the solver's move still fits the screen after one."""
        offered, moves = {tool.name: tool for tool in context.tools}, self.task.moves(context)
        with suppress(StopIteration):
            reply = next(moves)
            while True:
                if self.rng.random() < self.mistake_rate:
                    mistake = choose_mistake(self.rng, self.twin, reply.actions[0], offered, ends=False)
                    self.mistakes.append([self._turns, mistake.kind])
                    self._turns += 1
                    yield Reply((mistake.action,)) if mistake.action else Reply(thought=MUSINGS[0])
                self._turns += 1
                reply = moves.send((yield reply))

    def perform(self, told: Stances, action: Action, why: str) -> Turns:
        tool = self.twin.registry.get(action.name)
        if told[LOOKING] and tool and tool.writes and not self._just_read(tool.app) and (look := self._check(action)):
            yield from self._persist(told, look, "Look first.")
        if (tool or action.name in self._offered) and self.rng.random() < self.mistake_rate:
            # A wrong call that stops, or that makes the user speak, could not be taken back.
            final = action == self.task.solution[-1].action or action.name in (*ENDINGS, *dict(self.task.says))
            mistake = choose_mistake(self.rng, self.twin, action, self._offered, ends=final)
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


REPLY_TOKENS = 1024  # a teacher writes in a longer format than its student, and may reason first


def teacher_demonstrations(
    teacher: Policy | str,
    tasks: Sequence[Task],
    harness: Harness,
    wordiness: float,
    seed: int,
    cache: str | Path | None,
    attempts: int = 1,
) -> list[Episode]:
    """`harness` is the student's. The teacher has its turns, but not its token budgets.

    Raises `RunError` unless every task was played to its verdict, since what is trained on a part would be kept.
    """
    reply_tokens = max(REPLY_TOKENS, harness.max_reply_tokens)
    roomy = replace(harness, max_reply_tokens=reply_tokens, max_episode_tokens=10**9)
    if isinstance(teacher, str):
        played = _until_passed(load_policy(teacher, cache=cache), tasks, roomy, seed, attempts)
        _free_memory()
    else:
        played = _until_passed(teacher, tasks, roomy, seed, attempts)
    return [_for_student(episode, wordiness, harness.max_reply_tokens) for episode in played]


def _until_passed(teacher: Policy, tasks: Sequence[Task], harness: Harness, seed: int, attempts: int) -> list[Episode]:
    """Rejection sampling: each task's first success, or else its last failure."""
    label = f"Demonstrations by {teacher.name}"
    latest: dict[int, Episode] = {}
    waiting = list(range(len(tasks)))
    for attempt in range(1, attempts + 1):
        # A task's seeds do not depend on which other tasks are left, so a cache of replies serves a longer run too.
        seeds = episode_seeds(seed if attempt == 1 else f"{seed}/attempt {attempt}", len(tasks))
        progress = Progress(label if attempt == 1 else f"{label}, attempt {attempt}", len(waiting), batch=BATCH)
        played = _play(teacher, [tasks[i] for i in waiting], harness, [seeds[i] for i in waiting], progress)
        latest.update(zip(waiting, played, strict=True))
        waiting = [i for i in waiting if not latest[i].success and latest[i].verdict.judged]
        if not waiting:
            break
    if tasks:
        passed = sum(bool(episode.success) for episode in latest.values())
        tries = "in one attempt" if attempts == 1 else f"within {attempts} attempts"
        print(f"{label}: {passed} of {len(tasks)} tasks passed ({passed / len(tasks):.0%}) {tries}", flush=True)
    return list(latest.values())


def _play(
    teacher: Policy, tasks: Sequence[Task], harness: Harness, seeds: Sequence[int], progress: Progress
) -> list[Episode]:
    def count(episode: Episode) -> None:
        if episode.success is not None:
            progress.advance()

    played = run_episodes(teacher, tasks, harness, seed=seeds, batch=BATCH, on_episode=count)
    if lost := [episode for episode in played if episode.success is None]:
        raise RunError(
            f"{len(lost)} of {len(played)} demonstrations by {teacher.name} ended in an environment error, so the set "
            f"is incomplete. The first: {lost[0].verdict.reason}\n"
            "Run the same again: replies that are in a cache are not asked for twice"
        )
    return played


def _free_memory() -> None:
    """A model's hooks keep it alive in cycles, and torch keeps the GPU memory that it frees. The student needs both."""
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _for_student(episode: Episode, wordiness: float, budget: int) -> Episode:
    """A student that copied long reasons would be cut off before its call. A character a token leaves it room."""
    rng = random.Random(episode.seed)

    def shown(reply: Reply) -> Reply:
        if not reply.actions:
            return replace(reply, tokens=None)
        kept = rng.random() < wordiness and len(reply.thought) <= budget
        return replace(reply, thought=reply.thought if kept else "", text=None, tokens=None)

    return replace(episode, turns=tuple(replace(turn, reply=shown(turn.reply)) for turn in episode.turns))
