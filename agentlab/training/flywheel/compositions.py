"""Several templates as one goal on one phone."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentlab.emulator import Faults, Phone, changes
from agentlab.errors import InputError
from agentlab.harness.errands import withheld
from agentlab.tasks import Draw, Suite, Task
from agentlab.tasks.memories import TABLE
from agentlab.tasks.sub_agents import flattened


def composed(suite: Suite, templates: Sequence[str], index: int) -> Task:
    """Raises `InputError` for parts that conflict."""
    parts, draw = _parts(suite, templates, index)
    apps = tuple(app for app in suite.apps if any(app in part.apps for part in parts))
    tables = {name for part in parts for name in part.state}
    task = replace(
        parts[-1],
        goal=" ".join([sentence(parts[0].goal), *(f"Then: {sentence(part.goal)}" for part in parts[1:])]),
        apps=apps,
        state={name: table for name, table in draw.state.items() if name in tables},
        solution=(*(step for part in parts[:-1] for step in part.solution[:-1]), *parts[-1].solution),
        checks=tuple(check for part in parts for check in part.checks),
        user=tuple(reply for part in parts for reply in part.user),
        faults=next((part.faults for part in parts if part.faults != suite.faults), suite.faults),
        capability=parts[0].capability,
        sub_agents=tuple(agent for part in parts for agent in part.sub_agents),
    )
    for conflict in _conflicts(parts, task, suite.faults):
        raise InputError(f"conflict: {conflict}")
    return task


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def _parts(suite: Suite, templates: Sequence[str], index: int) -> tuple[list[Task], Draw]:
    """Each is a train instance, drawn on the phone that the earlier ones set up and without their fresh values."""
    parts: list[Task] = []
    kept: list[Draw] = []
    tried: list[Draw] = []

    def background(draw: Draw) -> None:
        if kept:
            vars(draw).update(copy.deepcopy({**vars(kept[-1]), "rng": None}), rng=draw.rng)
        elif suite.background:
            suite.background(draw)
        tried.append(draw)

    view = copy.copy(suite)
    view.background = background
    for name in templates:
        try:
            parts.append(view.task(name, index, "train"))
        except (InputError, LookupError, ValueError) as error:  # a template may count on a phone that no other has used
            if not parts:
                raise
            raise InputError(f"conflict: {name} cannot be drawn on the phone of {templates[0]} ({error})") from None
        kept.append(tried[-1])
    return parts, kept[-1]


def _conflicts(parts: Sequence[Task], task: Task, usual: Faults) -> Iterator[str]:
    for part in parts:
        ending = part.solution[-1].action.name if part.solution else None
        if ending != "done" and not (ending == "answer" and part is parts[-1]):
            yield f"{part.template} ends with {ending or 'no solution'}, and so would the whole request"
        if part.says or part.devices:
            yield f"{part.template} has a dialogue or a device of its own"
        if part.faults not in (usual, task.faults) or part.faults.lost != task.faults.lost:
            yield f"{part.template} would meet the faults of another part"
    for what in ("user", "sub_agents"):
        if sum(bool(getattr(part, what)) for part in parts) > 1:
            yield f"more than one part has its own {what}"
    lacking = withheld(task) if task.sub_agents else set()
    phone = replace(task, faults=Faults()).phone()
    touched: set[tuple[str, int | str]] = set()
    for part in parts:
        if any(step.action.name in lacking for step in part.solution):
            yield f"{part.template} needs a tool that a sub-agent has taken over"
        before = phone.state
        # The checks would still pass the reference solution where the goal has come to mean something else.
        if _experience(part, phone) != _experience(part, replace(part, faults=Faults()).phone()):
            yield f"another part changes what {part.template} finds on the phone"
        own = {(change.table, change.key) for change in changes(before, phone.state)}
        if own & touched:
            yield f"{part.template} changes a record that another part changes"
        touched |= own


def _experience(part: Task, phone: Phone) -> list[object]:
    """What the part's solution meets. A write's answer is left out, as it holds the new record's id."""
    met: list[object] = []
    for step in flattened(part.solution):
        if tool := phone.registry.get(step.action.name):
            seen = phone.step(step.action)
            met.append((seen.error, phone.calls[-1].wrote if tool.writes else seen.text))
        elif step.action.name == "search_memory":
            met.append(phone.state.get(TABLE))
    return met
