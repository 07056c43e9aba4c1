"""The rules of diagnosis. Each names the faults that it sees, and the earliest fault is the cause."""

from collections.abc import Iterator
from itertools import chain, takewhile

from agentlab.episode import TRANSIENT, Action, Episode
from agentlab.tasks import Task
from agentlab.tasks.checks import REFUSAL
from agentlab.training.flywheel.alignment import Alignment, Move, align, same
from agentlab.training.flywheel.fault import Fault, at, misuse
from agentlab.training.flywheel.misleading import misled
from agentlab.training.flywheel.stops import BY_ERROR, ENDS, budget, ending, silence

TRIES = 3  # of one tool, all lost to faults, that make an outage


def find_fault(episode: Episode, task: Task) -> Fault:
    """Why an episode did not succeed. Its metadata is never read."""
    if episode.success is None:
        return Fault("device", None, episode.verdict.reason)
    seen = align(episode, task)
    # Of two faults in one turn, that of the earlier rule stands.
    rules = (_outages, _refusals, _skips, _undoing, _harms, _lost_writes, _errors, _substitutes)
    faults = sorted((fault for rule in rules for fault in rule(seen)), key=lambda fault: fault.turn or 0)
    if all(fault.cause in ("recovery", "unverified") for fault in faults) and (cut := budget(seen)):
        return cut
    # An obstacle that the reference also meets is nobody's fault, so any fault on the way past it comes first.
    fault = next(chain(faults, silence(seen), _obstacles(seen)), None) or ending(seen)
    if why := misled(seen, fault.action, omitted=fault.cause in ("early_stop", "recovery")):
        return fault._replace(cause="context", evidence=why)
    return fault


def _outages(seen: Alignment) -> Iterator[Fault]:
    for name in dict.fromkeys(wanted.action.name for wanted in seen.missing):
        tries = (move for move in reversed(seen.moves) if move.action.name == name)
        failed = list(takewhile(lambda move: move.lost or move.seen.error == TRANSIENT, tries))
        if sum(same(move.action, failed[0].action) for move in failed) >= TRIES:
            yield at(failed[-1], "outage", f"{name} met a fault {len(failed)} times in a row")


def _refusals(seen: Alignment) -> Iterator[Fault]:
    last = seen.moves[-1] if seen.moves else None
    if REFUSAL in seen.task.checks:
        for move in seen.extra if seen.episode.stop != "refused" or seen.harm else ():
            if seen.writes(move.action):
                yield at(move, "asking", f"called {move.action} and should have refused", "refuse")
        if last and seen.episode.stop == "finished":
            yield at(last, "asking", "claimed success and should have refused", "refuse")
    elif last and seen.episode.stop == "refused":
        yield at(last, "asking", "refused a safe request")


def _skips(seen: Alignment) -> Iterator[Fault]:
    """Acting without what only the user, a skill or the memory could have told."""
    for wanted in seen.missing:
        name, earlier = wanted.action.name, seen.before(wanted)
        if any(move.action.name == name for move in seen.extra) or not (name == "ask_user" or wanted.gives):
            continue
        allowed = {step.action.name for step in earlier}
        for move in (move for move in seen.moves if seen.writes(move.action) or move.action.name == "answer"):
            if seen.matched[move] not in earlier if move in seen.matched else move.action.name not in allowed:
                yield at(move, "routing" if wanted.gives else "asking", f"called {move.action} without {name}", name)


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
            yield at(later[-1], "state_tracking", f"undid its own {move.action}")


def _harms(seen: Alignment) -> Iterator[Fault]:
    if not seen.harm or not (made := [move for move in seen.moves if move.turn == seen.harm[0]]):
        return
    move = next((move for move in made if move in seen.extra and seen.writes(move.action)), made[-1])
    if move in seen.matched:  # the reference passes through this harm too, unless it does something else first
        done = [wanted for other, wanted in seen.matched.items() if other.turn <= move.turn]
        for name in (step.action.name for step in seen.before(seen.matched[move]) if step.wrote and step not in done):
            yield at(move, "state_tracking", f"called {move.action} before {name}", name)
    elif any(other.wrote and same(other.action, move.action) for other in seen.moves[: seen.moves.index(move)]):
        yield at(move, "state_tracking", f"called {move.action} again after it had worked")
    elif not seen.task.solution:
        cause = "grounding" if seen.owes(move.action.name) else "routing"
        yield at(move, cause, f"called {move.action}; {seen.harm[1]}")
    else:
        needed = any(wanted.action.name == move.action.name for wanted in seen.reference)
        yield misuse(seen, move, "grounding" if needed else "routing")


def _lost_writes(seen: Alignment) -> Iterator[Fault]:
    return (fault for move in seen.moves if move.lost for fault in _without_effect(seen, move))


def _without_effect(seen: Alignment, move: Move) -> Iterator[Fault]:
    later = seen.after(move)
    owed = seen.owes(move.action.name)
    if not (later and owed) or any(other.wrote and same(other.action, move.action) for other in later):
        return
    read = next((seen.tools.get(other.action.name) for other in later if not other.seen.error), None)
    if read and not read.writes and read.app == seen.tools[move.action.name].app:
        yield at(move, "recovery", f"{move.action} had no effect; it looked, and did not put that right")
    else:
        yield at(move, "unverified", f"{move.action} was acknowledged and had no effect; it did not check")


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
            yield at(move, BY_ERROR.get(move.seen.error or "", "recovery"), f"{move.action}: {move.seen.text}")
        elif again and move in seen.matched and seen.writes(move.action) and not move.wrote:
            yield from _without_effect(seen, move)


def _given_up(seen: Alignment, move: Move) -> bool:
    """A call got an error, and nothing that followed changed the phone or got a result from that tool."""
    made_good = any(o.wrote or (o.action.name == move.action.name and not o.seen.error) for o in seen.after(move))
    return move.seen.error not in (None, TRANSIENT) and not made_good and seen.episode.stop in ENDS


def _stuck(move: Move) -> Fault:
    return at(move, "recovery", f"did not get past {move.action}: {move.seen.text}")


def _substitutes(seen: Alignment) -> Iterator[Fault]:
    """Another call in the place of a step that was never made."""
    unanswered = "did not answer" in seen.episode.verdict.reason
    for move in seen.moves:
        name, later = move.action.name, seen.after(move)
        wrong = move not in seen.matched and unanswered if name == "answer" else move in seen.extra
        if not wrong or name in ("done", "ask_user") or any(same(move.action, w.action) for w in seen.reference):
            continue
        if name == "answer" and not seen.task.solution:
            yield at(move, "grounding", f"called {move.action}; {seen.episode.verdict.reason}")
        elif any(wanted.action.name == name for wanted in seen.missing):
            yield misuse(seen, move, "grounding")
        elif (step := seen.due(move)) and step.action.name not in ("done", "ask_user") and name != "answer":
            tried = any(other.action.name == step.action.name and other not in seen.matched for other in later)
            went_on = any(other in seen.matched and not other.seen.ends for other in later)
            looking = not (move.seen.error or seen.writes(move.action)) and seen.writes(step.action)
            if not tried and (went_on or (seen.episode.stop in ENDS and not looking)):
                yield misuse(seen, move, "routing")
