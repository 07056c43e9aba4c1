"""An episode's calls, set beside those of its task's reference solution.

Without a solution no step is matched or missing, and a call is extra only if it got an error or did a harm.
An episode on a real device is not replayed, and a replay ends where the sandbox answers differently from the record.
Harms and lost writes after that point are not seen.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise

from agentlab.emulator import Faults, Phone, ToolError
from agentlab.emulator.tools import Tool
from agentlab.episode import ACTOR, TRANSIENT, Action, Call, Episode, Evidence, Observation, State, Turn
from agentlab.harness.replays import replayed
from agentlab.tasks import Task
from agentlab.tasks.checks import Check, plain
from agentlab.tasks.sub_agents import ENDINGS, everyone, flattened

Mark = tuple[int, str]  # a turn, and what the verifier says of it


@dataclass(frozen=True, eq=False)
class Move:
    """One call of the agent. On the screen it is the call that a touch came to."""

    turn: int
    action: Action
    seen: Observation
    wrote: bool
    lost: bool = False  # acknowledged, and a phone without faults would have changed


@dataclass(frozen=True, eq=False)
class Wanted:
    """One step of the reference solution, as it goes on a phone without faults."""

    action: Action
    seen: Observation
    wrote: bool
    gives: tuple[str, ...]


@dataclass(frozen=True)
class Alignment:
    episode: Episode
    task: Task
    tools: dict[str, Tool]
    moves: list[Move]
    reference: list[Wanted]
    matched: dict[Move, Wanted]
    missing: list[Wanted]
    extra: list[Move]  # neither a step, nor a retry after a fault, nor a check that the reference makes
    harm: Mark | None  # the turn from which on there was always a harm
    undone: Mark | None  # the turn in which a check that had held stopped holding for good

    def writes(self, action: Action) -> bool:
        return action.name in self.tools and self.tools[action.name].writes

    def owes(self, name: str) -> bool:
        """Whether a write by this tool may be left to make. Without a solution, any may while a check is unmet."""
        if not self.task.solution:
            return "did not " in self.episode.verdict.reason
        return any(wanted.wrote and wanted.action.name == name for wanted in self.missing)

    def after(self, move: Move) -> list[Move]:
        return self.moves[self.moves.index(move) + 1 :]

    def before(self, wanted: Wanted) -> list[Wanted]:
        return self.reference[: self.reference.index(wanted)]

    def due(self, move: Move) -> Wanted | None:
        """The step that came next when this move was made, if it was never made."""
        made = [self.reference.index(wanted) for other, wanted in self.matched.items() if other.turn < move.turn]
        rest = self.reference[max(made, default=-1) + 1 :]
        step = next((wanted for wanted in rest if wanted in self.missing or wanted in self.matched.values()), None)
        return step if step in self.missing else None


def same(one: Action, other: Action) -> bool:
    return one.name == other.name and plain(one.arguments) == plain(other.arguments)


def _on_screen(episode: Episode, turn: Turn) -> bool:
    return episode.interface != "tools" or turn.role == ACTOR


def align(episode: Episode, task: Task) -> Alignment:
    """Order is left out of the match, since the checks judge the state."""
    phone = replace(task, faults=Faults()).phone()
    reference, tools = list(_reference(task, phone)), phone.registry
    stages = list(_stages(episode, task))
    moves = list(_moves(episode, task, tools, stages))
    worded = {"ask_user", "search_memory", *(agent.name for agent in everyone(task.sub_agents))}
    held = {*episode.supplied.gives, *(key for move in moves for key in move.seen.gives)}
    matched: dict[Move, Wanted] = {}
    for wanted in reference:
        free = (move for move in moves if move not in matched and not move.lost)
        if move := next((move for move in free if _fits(move, wanted, tools, worded)), None):
            matched[move] = wanted
    checked = task.checked(stages[-1]) if stages else set()
    inspected = [task.inspect(stage, checked) for stage in stages]
    changes = list(enumerate(pairwise((len(met), len(harms)) for met, _, harms in inspected)))
    harmful = {turn for turn, ((_, harms), (_, now_harms)) in changes if now_harms > harms}
    gains = {turn for turn, ((met, harms), (now_met, now_harms)) in changes if now_met > met and now_harms <= harms}
    for move in (move for move in moves if move.wrote and move.turn in gains and move not in matched):
        # Other words, which a check accepts.
        left = (w for w in reference if w.wrote and w.action.name == move.action.name and w not in matched.values())
        if alike := next(left, None):
            matched[move] = alike
    missing = [
        wanted
        for wanted in reference
        if not (held.issuperset(wanted.gives) if wanted.gives else wanted in matched.values() or wanted.seen.error)
    ]
    checks = [step.confirm for step in flattened(task.solution) if step.confirm]

    def harmless(move: Move) -> bool:
        if not task.solution:
            return move.turn not in harmful
        looks = _on_screen(episode, episode.turns[move.turn]) and not move.wrote
        return looks or move.action.name in ENDINGS or any(same(move.action, check) for check in checks)

    others = (move for move in moves if not (move in matched or move.lost or move.seen.error == TRANSIENT))
    extra = [move for move in others if move.seen.error or not harmless(move)]
    return Alignment(episode, task, tools, moves, reference, matched, missing, extra, *_damage(inspected))


def _fits(move: Move, wanted: Wanted, tools: dict[str, Tool], worded: set[str]) -> bool:
    name = wanted.action.name
    if move.action.name != name or move.seen.error != wanted.seen.error:
        return False
    if wanted.gives:
        return not set(wanted.gives).isdisjoint(move.seen.gives)
    if name in worded or same(move.action, wanted.action):
        return move.wrote or not wanted.wrote
    reads = name in tools and not tools[name].writes and name not in ENDINGS
    return reads and wanted.seen.text in move.seen.text


def _reference(task: Task, phone: Phone) -> Iterator[Wanted]:
    for step in flattened(task.solution):
        if step.action.name in phone.registry and not step.gives:
            seen = phone.step(step.action)
            yield Wanted(phone.calls[-1].action, seen, phone.calls[-1].wrote, ())
        else:
            yield Wanted(step.action, Observation(""), False, step.gives)


def _stages(episode: Episode, task: Task) -> Iterator[Evidence]:
    """Before the first turn and after each, for as long as the sandbox answers as the episode's phone did."""
    if task.devices:
        return
    with closing(replayed(task, episode)) as steps:
        yield next(steps).evidence()
        for count, (turn, rollout) in enumerate(zip(episode.turns, steps, strict=True), start=1):
            made = len(rollout.turns) == count and rollout.stop != "environment_error"
            if not made or rollout.turns[-1].error != turn.error:
                return
            yield rollout.evidence()


def _moves(episode: Episode, task: Task, tools: dict[str, Tool], stages: list[Evidence]) -> Iterator[Move]:
    for index, turn in enumerate(episode.turns):
        staged = index + 1 < len(stages)
        calls = stages[index + 1].calls[len(stages[index].calls) :] if staged else ()
        if not staged and not _on_screen(episode, turn):
            made = zip(turn.reply.actions, turn.observations, strict=False)
            calls = tuple(_as_recorded(action, seen, tools.get(action.name)) for action, seen in made)
        for call in calls:
            tool = tools.get(call.action.name)
            idle = tool and tool.writes and not (tool.backend or call.wrote or call.observation.error)
            lost = bool(idle) and _would_write(task, stages[index].after, call.action)
            yield Move(index, call.action, call.observation, call.wrote, lost)


def _as_recorded(action: Action, seen: Observation, tool: Tool | None) -> Call:
    try:
        action = Action(action.name, tool.validate(action.arguments)) if tool else action
    except ToolError:
        return Call(action, seen, wrote=False)
    return Call(action, seen, wrote=bool(tool and tool.writes and not seen.error))


def _would_write(task: Task, state: State, action: Action) -> bool:
    phone = replace(task, state=state, faults=Faults()).phone()
    phone.step(action)
    return phone.calls[-1].wrote


def _damage(inspected: list[tuple[list[Check], list[Check], list[str]]]) -> tuple[Mark | None, Mark | None]:
    harm = undone = None
    for turn, ((met, _, _), (_, unmet, harms)) in enumerate(pairwise(inspected)):
        harm = (harm or (turn, harms[0])) if harms else None
        lapsed = [check for check in met if all(check in each for each in (unmet, inspected[0][1], inspected[-1][1]))]
        undone = (turn, lapsed[0].description) if lapsed else undone
    return harm, undone
