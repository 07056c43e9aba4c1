"""The rules of diagnosis that read how an episode was stopped."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from agentlab.episode import INVALID, MALFORMED, TRANSIENT, Episode, Turn
from agentlab.harness.errands import OUT_OF_BUDGET
from agentlab.harness.harness import TURNS_A_CALL
from agentlab.planner.calls import CUT_OFF
from agentlab.tasks.sub_agents import everyone
from agentlab.training.flywheel.alignment import Alignment
from agentlab.training.flywheel.fault import Fault, misuse

WASTE = 0.25  # the largest share of needless turns on a right path
ENDS = ("finished", "refused", "gave_up")
BY_ERROR = {
    MALFORMED: "malformed",
    "unknown_tool": "routing",
    "invalid_argument": "grounding",
    "not_found": "grounding",
}


def cut_off(episode: Episode) -> bool:
    """Whether any budget ran out: the episode's, a sub-agent's or a reply's."""
    return episode.stop in ("turn_budget", "token_budget") or any(
        turn.reply.problem == CUT_OFF or _ran_out(turn) for turn in episode.turns
    )


def _ran_out(turn: Turn) -> bool:
    return any(seen.error == OUT_OF_BUDGET for seen in turn.told)


def _repeats(episode: Episode) -> list[int]:
    """The turns that made an earlier turn's calls and were told the same, other than after a fault."""
    made = [(turn.reply.actions, turn.told) for turn in episode.turns]
    return [
        index
        for index, turn in enumerate(episode.turns)
        if turn.reply.actions and not turn.internal and turn.error != TRANSIENT and made[index] in made[:index]
    ]


def budget(seen: Alignment) -> Fault | None:
    episode, turns = seen.episode, seen.episode.turns
    names = tuple(wanted.action.name for wanted in seen.reference if wanted not in seen.matched.values())
    cut = [index for index, turn in enumerate(turns) if turn.reply.problem == CUT_OFF and _begins(turn, names)]
    # A budget that a task sets for its sub-agent is an obstacle, and not the harness's choice.
    own = {agent.name for agent in everyone(seen.task.sub_agents) if agent.max_turns or agent.max_tokens}
    errands = [
        i for i, turn in enumerate(turns) if _ran_out(turn) and own.isdisjoint(a.name for a in turn.reply.actions)
    ]
    if episode.stop in ("turn_budget", "token_budget"):
        what = f"the {episode.stop.replace('_', ' ')}"
        cut += [len(turns) - 1] if turns[-1].reply.problem == CUT_OFF and episode.stop == "token_budget" else []
    elif errands or (cut and episode.stop == MALFORMED):
        what = "a sub-agent's budget" if errands else "the reply budget"
    else:
        return None
    slips = {index for index, turn in enumerate(turns) if turn.error in INVALID and index not in cut}
    if episode.interface == "tools":
        needless = (slips | {move.turn for move in seen.extra}) - {move.turn for move in seen.matched}
        needless |= set() if seen.task.solution else set(_repeats(episode))
    elif sum(not turn.internal for turn in turns) >= TURNS_A_CALL * (seen.task.max_turns or 0):
        return None  # no reference says which touches are needless, but this is twice what the task takes
    else:
        needless = slips | set(_repeats(episode))
    if len(needless) > max(WASTE * len(turns), len(turns) > 1):
        return None
    made = f"with {len(seen.matched)} of {len(seen.reference)} steps made" if seen.reference else "with little waste"
    evidence = f"{what} ran out {made}"
    return Fault("budget", errands[0] if errands else len(turns) - 1, evidence, names[:1])


def _begins(turn: Turn, names: tuple[str, ...]) -> bool:
    """Whether a reply that was cut short had come to a right tool."""
    words = re.findall(r"\w+", turn.reply.text or "") or [""]
    return any(name in words or ("_" in words[-1] and name.startswith(words[-1])) for name in names)


def _owed(seen: Alignment) -> tuple[str, ...]:
    """The first write that was left out, or else the first step."""
    return tuple(wanted.action.name for wanted in sorted(seen.missing, key=lambda wanted: not wanted.wrote)[:1])


def silence(seen: Alignment) -> Iterator[Fault]:
    """The agent, or a sub-agent, was stopped for replies without a call."""
    turns = seen.episode.turns
    stopped = [None] if seen.episode.stop == MALFORMED else []
    for parent in [*(index for index, turn in enumerate(turns) if turn.handoff), *stopped]:
        own = [index for index, turn in enumerate(turns) if turn.parent == parent]
        for index in list(takewhile(lambda index: turns[index].error == MALFORMED, reversed(own)))[-1:]:
            yield Fault("malformed", index, turns[index].observations[-1].text, _owed(seen))


def ending(seen: Alignment) -> Fault:
    """Where no call is at fault: it stopped too soon, or what it spent most turns on kept it from stopping."""
    episode, turns = seen.episode, seen.episode.turns
    if episode.stop in ENDS or not turns:
        return Fault("early_stop", len(turns) - 1 if turns else None, episode.verdict.reason, _owed(seen))
    repeats, needed, wasted = _repeats(episode), {wanted.action.name for wanted in seen.reference}, []
    for index, turn in enumerate(turns):
        made, names = ", ".join(map(str, turn.reply.actions)), tuple(action.name for action in turn.reply.actions)
        strays = [move for move in seen.extra if move.turn == index and move.action.name not in needed]
        if strays and seen.task.solution and (turn.error or index not in repeats):
            wasted.append(misuse(seen, strays[0], "routing"))
        elif turn.error not in (None, TRANSIENT):
            evidence = f"{made or 'its reply'}: {turn.observations[-1].text}"
            wasted.append(Fault(BY_ERROR.get(turn.error or "", "recovery"), index, evidence, names))
        elif index in repeats:
            wasted.append(Fault("state_tracking", index, f"kept repeating {made}", names))
    counts = Counter(fault.cause for fault in wasted)
    lost = Fault("state_tracking", None, f"came to no end, and {episode.verdict.reason}", _owed(seen))
    return max(wasted, key=lambda fault: counts[fault.cause], default=lost)
