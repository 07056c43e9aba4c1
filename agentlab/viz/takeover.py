"""What is left of a reference solution, for an oracle that takes over in the middle of an episode.

A person can reach a state in many ways, so comparing calls is not enough. Each shorter plan is tried on a fork of the
phone, and the task's own checks say whether it is better.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count

from agentlab.emulator import Faults, Phone
from agentlab.episode import Call, Context, Step
from agentlab.tasks import Task
from agentlab.tasks.checks import plain
from agentlab.tasks.sub_agents import ENDINGS, flattened


def taking_over(context: Context, phone: Phone) -> Context:
    """The context with a task that starts from the phone as it is, and whose solution is the rest of this agent's."""
    task, assignment = context.task, context.assignment
    steps = list(flattened(task.solution))
    left = _left(task, steps, phone, context.given) if steps else []
    rest = _pruned(task.solution, left, count(), phone, assignment.agent if assignment else None)
    if assignment:
        theirs = [step for step in flattened(rest) if step.steps and step.action.name == assignment.agent]
        worded = [step for step in theirs if step.action.arguments["goal"] == context.messages[1].parts[0]]
        rest = worded[:1] or theirs[assignment.number :][:1] or theirs[-1:]
        assignment = replace(assignment, number=0)
    return replace(
        context, task=replace(task, state=phone.snapshot().state, solution=tuple(rest)), assignment=assignment
    )


def _left(task: Task, steps: Sequence[Step], phone: Phone, given: Collection[str]) -> list[int]:
    """The places of the steps to make. One goes if the checks are better without it, or as good and it is behind us."""

    def faults(places: list[int]) -> int:
        trial = _tried([steps[place] for place in places], phone)[0]
        _, unmet, harms = task.inspect(trial.evidence())
        return len(unmet) + len(harms)

    reference = _tried(steps, task.phone())[1]
    left, made = list(range(len(steps))), _made(steps, reference, phone, given)
    writes = {place for place in left if _writes(steps[place], phone)}
    while True:
        now = dict(zip(left, _tried([steps[place] for place in left], phone)[1], strict=True))
        # A write is done if it has gone, or now changes nothing. The reads before it have then served their purpose.
        done = {p for p in writes if p not in now or (reference[p].wrote and not now[p].wrote)}
        last_done = max((place for place in done if reference[place].wrote), default=0)
        looked = {place for place in range(last_done) if _only_looks(steps[place], phone)}
        behind, most = made | done | looked, faults(left)
        options = [
            (faults([other for other in left if other != place]), place not in behind, place)
            for place in left[:-1]
            if place in behind or place in writes
        ]
        if not options or (best := min(options))[:2] > (most, False):
            return left
        left.remove(best[2])


def _tried(steps: Sequence[Step], phone: Phone) -> tuple[Phone, list[Call]]:
    """A fork without faults after these steps, and the call that each made on it."""
    fork, calls = phone.fork(), []
    fork.faults = Faults()
    for step in steps:
        fork.step(step.action)
        calls.append(fork.calls[-1])
        if step.confirm:
            fork.step(step.confirm)
    return fork, calls


def _made(steps: Sequence[Step], reference: Sequence[Call], phone: Phone, given: Collection[str]) -> set[int]:
    """The places of the steps that were made already. Each call in the phone's history stands for one step at most."""

    def gist(step: Step, call: Call) -> tuple[str, object]:
        in_own_words = step.steps or call.action.name == "ask_user"
        return call.action.name, None if in_own_words else plain(dict(call.action.arguments))

    history, places = list(phone.calls), set()
    for place, (step, wanted) in enumerate(zip(steps, reference, strict=True)):
        alike = (call for call in history if gist(step, call) == gist(step, wanted))
        if call := next((c for c in alike if c.observation.error in (None, "", wanted.observation.error)), None):
            history.remove(call)
        if call or (step.gives and set(step.gives) <= set(given)):
            places.add(place)
    return places


def _pruned(
    steps: Sequence[Step],
    left: Collection[int],
    places: Iterator[int],
    phone: Phone,
    agent: str | None,
    inner: bool = False,
) -> list[Step]:
    """A goal is handed over again only for a write that it still holds. Those of `agent`, which is at work, stay."""
    kept = []
    for step in steps:
        stays = (inner and step.action.name in ENDINGS) or next(places) in left
        step = replace(step, steps=tuple(_pruned(step.steps, left, places, phone, agent, inner=True)))
        if stays or (step.steps and any(_writes(s, phone) or s.action.name == agent for s in flattened([step]))):
            kept.append(step)
    return kept


def _writes(step: Step, phone: Phone) -> bool:
    tool = phone.registry.get(step.action.name)
    return tool is not None and tool.writes


def _only_looks(step: Step, phone: Phone) -> bool:
    """Such a step leaves no call when it is made on the screen."""
    name = step.action.name
    return name in phone.registry and not (_writes(step, phone) or step.gives or name in ("ask_user", *ENDINGS))
