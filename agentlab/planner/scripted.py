"""Policies that need no model: the oracle, and the baselines that do nothing or anything."""

import random
import re
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from typing import Any

from agentlab.episode import TRANSIENT, Action, Context, Observation, Reply, Step, ToolSpec

Script = Generator[Reply, Observation, Any]
Moves = Generator[Reply, Context, Any]
Perform = Callable[[Action, str], Generator[Reply, Observation, Observation]]
MAX_TRIES = 20


class ScriptedPolicy:
    """Runs one generator for each episode and role. It yields replies, and is sent the last observation of each.

    Each goal of a sub-agent has a generator too. `moves` makes that of a GUI actor or of a task's solver, which is sent
    whole contexts.
    """

    def __init__(
        self, name: str, script: Callable[[Context], Script], moves: Callable[[Context], Moves] | None = None
    ) -> None:
        self.name, self._script, self._moves = name, script, moves
        self._running: dict[Hashable, dict[str, Generator[Reply, Any, Any]]] = {}

    def act(self, contexts: Sequence[Context]) -> list[Reply]:
        return [self._next(context) for context in contexts]

    def _next(self, context: Context) -> Reply:
        running = self._running.setdefault(context.handle, {})
        looks = (context.assignment and context.screen) or getattr(context.task, "solver", None)
        moves = self._moves if looks else None
        try:
            if context.role in running:
                return running[context.role].send(context if moves else context.observations[-1])
            running[context.role] = moves(context) if moves else self._script(context)
            return next(running[context.role])
        except StopIteration:
            return Reply(text="", problem="the script has ended")

    def release(self, handle: Hashable) -> None:
        self._running.pop(handle, None)


def persist(action: Action, why: str) -> Generator[Reply, Observation, Observation]:
    """Make a call, again for as long as it meets a transient fault."""
    seen = yield Reply((action,), why)
    for _ in range(MAX_TRIES):
        if seen.error != TRANSIENT:
            break
        seen = yield Reply((action,), "Try again.")
    return seen


def follow(steps: Iterable[Step], perform: Perform = persist, given: Iterable[str] = ()) -> Script:
    """Follow a solution, and repeat a write until its confirmation shows it.

    A search or a load is left out when the context holds all that it is for: as `given`, or from an earlier step.
    """
    held = set(given)
    for step in steps:
        if step.gives and held.issuperset(step.gives):
            continue
        held.update((yield from perform(step.action, step.why)).gives)
        if step.confirm is not None:
            for _ in range(MAX_TRIES):
                if step.shows in (yield from perform(step.confirm, "Check that it is saved.")).text:
                    break
                yield from perform(step.action, "It was not saved.")


def oracle() -> ScriptedPolicy:
    """Follows the task's reference solution, as the planner and as any of its sub-agents."""

    def script(context: Context) -> Script:
        return follow(context.task.part(context.assignment).solution, given=context.given)

    return ScriptedPolicy("oracle", script, lambda context: context.task.moves(context))


def noop() -> ScriptedPolicy:
    """Claims success at once."""

    def script(context: Context) -> Script:
        return follow(
            [Step(Action("terminate" if any(tool.name == "terminate" for tool in context.tools) else "done"))]
        )

    return ScriptedPolicy("noop", script)


def random_policy() -> ScriptedPolicy:
    """Calls any tool, with arguments from its schema and from the words of the goal."""

    def script(context: Context) -> Script:
        rng = random.Random(context.seed)
        words = re.findall(r"[\w:]*\w", str(context.messages[1].parts[0])) or ["phone"]
        while True:
            yield Reply((random_call(rng, rng.choice(context.tools), words),))

    return ScriptedPolicy("random", script)


def random_call(rng: random.Random, tool: ToolSpec, words: Sequence[str]) -> Action:
    by_type: dict[str, Sequence[Any]] = {"integer": range(1, 10), "number": range(1, 10), "boolean": (True, False)}
    return Action(
        tool.name,
        {
            name: rng.choice(schema.get("enum") or by_type.get(schema.get("type"), words))
            for name, schema in tool.parameters.get("properties", {}).items()
        },
    )
