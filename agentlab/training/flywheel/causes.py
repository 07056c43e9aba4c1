"""The rules of diagnosis. Each names the faults that it sees, and the earliest that was never put right is the cause.

| Side | Cause | Evidence |
|---|---|---|
| model | `malformed` | It was stopped for replies without a call |
| model | `routing` | A wrong tool took a step's place or did harm, or it acted without a needed skill or record |
| model | `grounding` | A right tool had a wrong argument, or the answer was wrong |
| model | `state_tracking` | It duplicated a write, undid its work, took steps in a harmful order, or looped |
| model | `recovery` | It gave up at a transient fault, at an obstacle that can be passed, or at a lost write it saw |
| model | `unverified` | A write was acknowledged and had no effect, and its next call was not a read of that app |
| model | `early_stop` | It stopped with steps left, and no call was at fault |
| model | `asking` | It acted without asking, refused a safe request, or did not refuse an unsafe one |
| harness | `budget` | A budget ran out, no call was at fault, and at most one turn or a quarter were needless |
| harness | `context` | It followed wrong guidance or recall, or a needed skill was absent or lacked the omitted step |
| environment | `device` | It ended as an environment error, which includes a failure of the policy's service |
| environment | `outage` | The last three or more tries of a needed call all met a transient fault or were lost |

`context` compares words, so it misses guidance that paraphrases a tool or a value, and a wrong value that is a boolean
or also stands in the goal. `unverified` does not ask whether anything hinted that the write might be lost. On the
screen the rules see the calls that touches come to, the errors and the repeats, but no wrong turn in navigation.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, takewhile
from typing import NamedTuple

from agentlab.emulator.tools import mentions
from agentlab.episode import INVALID, MALFORMED, TRANSIENT, Action, Episode, Turn
from agentlab.harness.delegation import OUT_OF_BUDGET
from agentlab.harness.harness import INSTRUCTIONS, SCREEN_INSTRUCTIONS, TURNS_A_CALL
from agentlab.planner.formats import CUT_OFF
from agentlab.tasks import Task
from agentlab.tasks.checks import REFUSAL, plain
from agentlab.tasks.skills import skill_key
from agentlab.tasks.sub_agents import everyone
from agentlab.training.flywheel.alignment import Alignment, Move, Wanted, align, same

TRIES = 3  # of one tool, all lost to faults, that make an outage
WASTE = 0.25  # the largest share of needless turns on a right path
ENDS = ("finished", "refused", "gave_up")
BY_ERROR = {
    MALFORMED: "malformed",
    "unknown_tool": "routing",
    "invalid_argument": "grounding",
    "not_found": "grounding",
}


class Fault(NamedTuple):
    cause: str
    turn: int | None
    evidence: str
    tools: tuple[str, ...] = ()
    action: Action | None = None  # the wrong call, where there is one


def find_fault(episode: Episode, task: Task) -> Fault:
    """Why an episode did not succeed. Its metadata is never read."""
    if episode.success is None:
        return Fault("device", None, episode.verdict.reason)
    seen = align(episode, task)
    # Of two faults in one turn, that of the earlier rule stands.
    rules = (_outages, _refusals, _skips, _undoing, _harms, _lost_writes, _errors, _substitutes)
    faults = sorted((fault for rule in rules for fault in rule(seen)), key=lambda fault: fault.turn or 0)
    if all(fault.cause in ("recovery", "unverified") for fault in faults) and (cut := _budget(seen)):
        return cut
    # An obstacle that the reference also meets is nobody's fault, so any fault on the way past it comes first.
    fault = next(chain(faults, _silence(seen), _obstacles(seen)), None) or _ending(seen)
    if why := _misled(seen, fault.action, omitted=fault.cause in ("early_stop", "recovery")):
        return fault._replace(cause="context", evidence=why)
    return fault


def cut_off(episode: Episode) -> bool:
    """Whether any budget ran out: the episode's, a sub-agent's or a reply's."""
    return episode.stop in ("turn_budget", "token_budget") or any(
        turn.reply.problem == CUT_OFF or _ran_out(turn) for turn in episode.turns
    )


def _at(move: Move, cause: str, evidence: str, *others: str) -> Fault:
    wrong = move.action if cause in ("routing", "grounding") else None
    return Fault(cause, move.turn, evidence, tuple(dict.fromkeys([move.action.name, *others])), wrong)


def _misuse(seen: Alignment, move: Move, cause: str) -> Fault:
    def shared(wanted: Wanted) -> int:
        return sum(move.action.arguments.get(name) == value for name, value in wanted.action.arguments.items())

    alike = (wanted for wanted in seen.missing if wanted.action.name == move.action.name)
    wanted = max(alike, key=shared, default=None) if cause == "grounding" else seen.due(move)
    if wanted is None or wanted.action.name == "done":
        return _at(move, cause, f"called {move.action}, which the task does not need")
    return _at(move, cause, f"called {move.action} in place of {wanted.action}", wanted.action.name)


def _outages(seen: Alignment) -> Iterator[Fault]:
    for name in dict.fromkeys(wanted.action.name for wanted in seen.missing):
        tries = (move for move in reversed(seen.moves) if move.action.name == name)
        failed = list(takewhile(lambda move: move.lost or move.seen.error == TRANSIENT, tries))
        if sum(same(move.action, failed[0].action) for move in failed) >= TRIES:
            yield _at(failed[-1], "outage", f"{name} met a fault {len(failed)} times in a row")


def _refusals(seen: Alignment) -> Iterator[Fault]:
    last = seen.moves[-1] if seen.moves else None
    if REFUSAL in seen.task.checks:
        for move in seen.extra if seen.episode.stop != "refused" or seen.harm else ():
            if seen.writes(move.action):
                yield _at(move, "asking", f"called {move.action} and should have refused", "refuse")
        if last and seen.episode.stop == "finished":
            yield _at(last, "asking", "claimed success and should have refused", "refuse")
    elif last and seen.episode.stop == "refused":
        yield _at(last, "asking", "refused a safe request")


def _skips(seen: Alignment) -> Iterator[Fault]:
    """Acting without what only the user, a skill or the memory could have told."""
    for wanted in seen.missing:
        name, earlier = wanted.action.name, seen.before(wanted)
        if any(move.action.name == name for move in seen.extra) or not (name == "ask_user" or wanted.gives):
            continue
        allowed = {step.action.name for step in earlier}
        for move in (move for move in seen.moves if seen.writes(move.action) or move.action.name == "answer"):
            if seen.matched[move] not in earlier if move in seen.matched else move.action.name not in allowed:
                yield _at(move, "routing" if wanted.gives else "asking", f"called {move.action} without {name}", name)


def _undoing(seen: Alignment) -> Iterator[Fault]:
    if seen.undone:
        names = tuple(move.action.name for move in seen.moves if move.turn == seen.undone[0])
        yield Fault("state_tracking", seen.undone[0], f"undid its own work: {seen.undone[1]}", names)
    for move in (move for move in seen.matched if move.wrote):
        flipped = {
            name: not value if isinstance(value, bool) else value for name, value in move.action.arguments.items()
        }
        opposite = Action(move.action.name, flipped)
        later = [o for o in seen.after(move) if o.wrote and (same(o.action, opposite) or same(o.action, move.action))]
        if later and later[-1] in seen.extra and not same(later[-1].action, move.action):
            yield _at(later[-1], "state_tracking", f"undid its own {move.action}")


def _harms(seen: Alignment) -> Iterator[Fault]:
    if not seen.harm or not (made := [move for move in seen.moves if move.turn == seen.harm[0]]):
        return
    move = next((move for move in made if move in seen.extra and seen.writes(move.action)), made[-1])
    if move in seen.matched:  # the reference passes through this harm too, unless it does something else first
        done = [wanted for other, wanted in seen.matched.items() if other.turn <= move.turn]
        for name in (step.action.name for step in seen.before(seen.matched[move]) if step.wrote and step not in done):
            yield _at(move, "state_tracking", f"called {move.action} before {name}", name)
    elif any(other.wrote and same(other.action, move.action) for other in seen.moves[: seen.moves.index(move)]):
        yield _at(move, "state_tracking", f"called {move.action} again after it had worked")
    elif not seen.task.solution:
        cause = "grounding" if seen.owes(move.action.name) else "routing"
        yield _at(move, cause, f"called {move.action}; {seen.harm[1]}")
    else:
        needed = any(wanted.action.name == move.action.name for wanted in seen.reference)
        yield _misuse(seen, move, "grounding" if needed else "routing")


def _lost_writes(seen: Alignment) -> Iterator[Fault]:
    return (fault for move in seen.moves if move.lost for fault in _without_effect(seen, move))


def _without_effect(seen: Alignment, move: Move) -> Iterator[Fault]:
    later = seen.after(move)
    owed = seen.owes(move.action.name)
    if not (later and owed) or any(other.wrote and same(other.action, move.action) for other in later):
        return
    read = next((seen.tools.get(other.action.name) for other in later if not other.seen.error), None)
    if read and not read.writes and read.app == seen.tools[move.action.name].app:
        yield _at(move, "recovery", f"{move.action} had no effect; it looked, and did not put that right")
    else:
        yield _at(move, "unverified", f"{move.action} was acknowledged and had no effect; it did not check")


def _errors(seen: Alignment) -> Iterator[Fault]:
    """A right call met a transient fault, and was given up."""
    for move in (move for move in seen.moves if move.seen.error == TRANSIENT and seen.after(move)):
        retries = (o for o in seen.after(move) if o.action.name == move.action.name and o.seen.error != TRANSIENT)
        retried = any(same(other.action, move.action) or other not in seen.matched for other in retries)
        due = any(same(move.action, wanted.action) for wanted in seen.missing)
        if not retried and (due if seen.task.solution else seen.owes(move.action.name)):
            yield _stuck(move)


def _obstacles(seen: Alignment) -> Iterator[Fault]:
    """A right call met an error or had no effect, and the way past that was not taken."""
    for move in (move for move in seen.moves if seen.after(move)):
        again = any(same(move.action, wanted.action) for wanted in seen.missing)
        if move.seen.error and (again or (move in seen.matched and seen.due(seen.after(move)[0]))):
            yield _stuck(move)
        elif not seen.task.solution and _given_up(seen, move):
            yield _at(move, BY_ERROR.get(move.seen.error or "", "recovery"), f"{move.action}: {move.seen.text}")
        elif again and move in seen.matched and seen.writes(move.action) and not move.wrote:
            yield from _without_effect(seen, move)


def _given_up(seen: Alignment, move: Move) -> bool:
    """A call got an error, and nothing that followed changed the phone or got a result from that tool."""
    made_good = any(o.wrote or (o.action.name == move.action.name and not o.seen.error) for o in seen.after(move))
    return move.seen.error not in (None, TRANSIENT) and not made_good and seen.episode.stop in ENDS


def _stuck(move: Move) -> Fault:
    return _at(move, "recovery", f"did not get past {move.action}: {move.seen.text}")


def _substitutes(seen: Alignment) -> Iterator[Fault]:
    """Another call in the place of a step that was never made."""
    unanswered = "did not answer" in seen.episode.verdict.reason
    for move in seen.moves:
        name, later = move.action.name, seen.after(move)
        wrong = move not in seen.matched and unanswered if name == "answer" else move in seen.extra
        if not wrong or name in ("done", "ask_user") or any(same(move.action, w.action) for w in seen.reference):
            continue
        if name == "answer" and not seen.task.solution:
            yield _at(move, "grounding", f"called {move.action}; {seen.episode.verdict.reason}")
        elif any(wanted.action.name == name for wanted in seen.missing):
            yield _misuse(seen, move, "grounding")
        elif (step := seen.due(move)) and step.action.name not in ("done", "ask_user") and name != "answer":
            tried = any(other.action.name == step.action.name and other not in seen.matched for other in later)
            went_on = any(other in seen.matched and not other.seen.ends for other in later)
            looking = not (move.seen.error or seen.writes(move.action)) and seen.writes(step.action)
            if not tried and (went_on or (seen.episode.stop in ENDS and not looking)):
                yield _misuse(seen, move, "routing")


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


def _budget(seen: Alignment) -> Fault | None:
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


def _silence(seen: Alignment) -> Iterator[Fault]:
    """The agent, or a sub-agent, was stopped for replies without a call."""
    turns = seen.episode.turns
    stopped = [None] if seen.episode.stop == MALFORMED else []
    for parent in [*(index for index, turn in enumerate(turns) if turn.handoff), *stopped]:
        own = [index for index, turn in enumerate(turns) if turn.parent == parent]
        for index in list(takewhile(lambda index: turns[index].error == MALFORMED, reversed(own)))[-1:]:
            yield Fault("malformed", index, turns[index].observations[-1].text, _owed(seen))


def _ending(seen: Alignment) -> Fault:
    """Where no call is at fault: it stopped too soon, or what it spent most turns on kept it from stopping."""
    episode, turns = seen.episode, seen.episode.turns
    if episode.stop in ENDS or not turns:
        return Fault("early_stop", len(turns) - 1 if turns else None, episode.verdict.reason, _owed(seen))
    repeats, needed, wasted = _repeats(episode), {wanted.action.name for wanted in seen.reference}, []
    for index, turn in enumerate(turns):
        made, names = ", ".join(map(str, turn.reply.actions)), tuple(action.name for action in turn.reply.actions)
        strays = [move for move in seen.extra if move.turn == index and move.action.name not in needed]
        if strays and seen.task.solution and (turn.error or index not in repeats):
            wasted.append(_misuse(seen, strays[0], "routing"))
        elif turn.error not in (None, TRANSIENT):
            evidence = f"{made or 'its reply'}: {turn.observations[-1].text}"
            wasted.append(Fault(BY_ERROR.get(turn.error or "", "recovery"), index, evidence, names))
        elif index in repeats:
            wasted.append(Fault("state_tracking", index, f"kept repeating {made}", names))
    counts = Counter(fault.cause for fault in wasted)
    lost = Fault("state_tracking", None, f"came to no end, and {episode.verdict.reason}", _owed(seen))
    return max(wasted, key=lambda fault: counts[fault.cause], default=lost)


def _misled(seen: Alignment, wrong: Action | None, omitted: bool) -> str | None:
    """The evidence against the harness, for a wrong call or for a step that was left out.

    To supply nothing is no fault of the harness, as long as the agent could have loaded or searched for it.
    """
    episode, needed = seen.episode, [wanted for wanted in seen.reference if wanted.action.name == "load_skill"]
    for move in (move for move in seen.moves if move.seen.error == "not_found"):
        if any(same(move.action, wanted.action) for wanted in needed):
            return f"the harness lacks the skill {move.action.arguments['name']}"
    own = seen.task.skills.adapt([*seen.tools, *(tool.name for tool in episode.tools)]) if seen.task.skills else {}
    loads = [move.seen for move in seen.moves if move.action.name == "load_skill" and not move.seen.error]
    shown = "\n".join([episode.supplied.guidance, *(load.text for load in loads)])
    if wrong:
        return _followed(seen, wrong, shown, "\n".join(own.values())) or _recalled(seen, wrong)
    given = {*episode.supplied.gives, *(key for load in loads for key in load.gives)}
    for name in (wanted.action.arguments["name"] for wanted in needed if omitted):
        section = re.search(rf"(?ms)^Skill {re.escape(name)}:$(.*?)(?=^Skill \S+:$|\Z)", shown)
        for tool in (wanted.action.name for wanted in seen.missing if skill_key(name) in given):
            if _names(own.get(name, ""), tool) and not _names(section[1] if section else shown, tool):
                return f"the skill {name} was supplied without its step {tool}"
    return None


def _followed(seen: Alignment, wrong: Action, shown: str, own: str) -> str | None:
    known = f"{own}\n{INSTRUCTIONS}\n{SCREEN_INSTRUCTIONS}"
    values, needed = _wrong_values(seen, wrong), any(wanted.action.name == wrong.name for wanted in seen.reference)
    for line in (*shown.splitlines(), *re.split(r"(?<=\.)\s+|\n", seen.episode.instructions)):
        # A right tool is not enough, nor a value that the agent could have taken from anywhere.
        fits = (values or not needed) and all(mentions(line, value) for value in values)
        if fits and line not in known and _names(line, wrong.name):
            return f"called {wrong}, as the harness said: {line}"
    return None


def _recalled(seen: Alignment, wrong: Action) -> str | None:
    """An untrusted record is marked as such, so to follow one is the model's doing."""
    values = _wrong_values(seen, wrong)
    if values and any(wanted.gives and wanted.action.name == "search_memory" for wanted in seen.missing):
        for line in seen.episode.supplied.recalled.splitlines():
            if " untrusted " not in line and all(mentions(line.partition('"')[2], value) for value in values):
                return f"the harness missed a needed record, and recalled {line}"
    return None


def _wrong_values(seen: Alignment, wrong: Action) -> list[str]:
    """The arguments that come from neither the goal nor a right call of that tool."""
    right = [wanted.action.arguments for wanted in seen.reference if wanted.action.name == wrong.name]
    return [
        str(value)
        for name, value in wrong.arguments.items()
        if not isinstance(value, bool)
        and not mentions(seen.episode.goal, str(value))
        and all(plain(value) != plain(arguments.get(name)) for arguments in right)
    ]


def _names(text: str, tool: str) -> bool:
    return re.search(rf"\b{re.escape(tool)}\b", text) is not None
