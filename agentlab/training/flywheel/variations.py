"""Harder tasks from a suite's templates: several as one goal, or one with obstacles and further checks.

| Name | Is | Effect |
|---|---|---|
| `transient` | An obstacle | The tool's first call fails, and works when it is sent again |
| `lost_write` | An obstacle | The goal adds "Make sure that it sticks", and the first write is usually lost |
| `denied_permission` | An obstacle | The tool's app lacks its permission, and the phone gains the settings app |
| `no_questions` | A check | The goal adds "Ask me nothing", and a question fails the task |
| `no_stray_writes` | A check | Any attempt to write in an app that the solution does not use fails the task |
"""

import copy
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import Any, Literal, NamedTuple

from agentlab.emulator import Faults, Phone, changes
from agentlab.emulator.apps.core import SETTINGS
from agentlab.emulator.phone import ASSISTANT, copy_state
from agentlab.episode import Action, Step
from agentlab.errors import InputError
from agentlab.harness.delegation import withheld
from agentlab.tasks import Check, Draw, Suite, Task, never
from agentlab.tasks.full.steps import LosesFirst, denied
from agentlab.tasks.memories import TABLE
from agentlab.tasks.sub_agents import flattened

Obstacle = Literal["denied_permission", "lost_write", "transient"]
FurtherCheck = Literal["no_questions", "no_stray_writes"]

KEPT_EVERY = 4  # tasks, of which one keeps its write: if all lost it, writing twice without a look would pass


def composed(suite: Suite, templates: Sequence[str], index: int) -> Task:
    """Raises `InputError` for parts that conflict. The checks judge the final state, and not the parts' order."""
    parts, draw = _parts(suite, templates, index)
    apps = tuple(app for app in suite.apps if any(app in part.apps for part in parts))
    tables = {name for part in parts for name in part.state}
    task = replace(
        parts[-1],
        goal=" ".join([_sentence(parts[0].goal), *(f"Then: {_sentence(part.goal)}" for part in parts[1:])]),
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


def _sentence(text: str) -> str:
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


class _Made(NamedTuple):
    """A step of the solution that goes to one of the phone's apps, and the phone on either side of it."""

    at: int
    step: Step
    before: Phone
    after: Phone


def obstructed(
    task: Task, suite: Suite, obstacles: Sequence[Obstacle], checks: Sequence[FurtherCheck], tool: str = ""
) -> Task:
    """Each obstacle meets `tool`, or else the first call that it fits. Raises `InputError` where none does."""
    if task.devices:
        raise InputError(f"{task.template} runs on a device, where no obstacle can be set up")
    if "denied_permission" in obstacles:
        task = _denied(task, suite, tool)
    if "lost_write" in obstacles:
        task = _lost(task, tool)
    if "transient" in obstacles:
        task = _transient(task, tool)
    if "no_questions" in checks:
        if any(step.action.name == "ask_user" for step in flattened(task.solution)):
            raise InputError(f"no_questions: {task.template} has to ask")
        task = replace(task, goal=f"{_sentence(task.goal)} Ask me nothing.", checks=(*task.checks, never("ask_user")))
    if "no_stray_writes" in checks:
        task = replace(task, checks=(*task.checks, _no_stray_writes(task)))
    return task


def reads(phone: Phone, apps: Sequence[str], values: Mapping[str, Sequence[Any]]) -> Iterator[Action]:
    """Every read of these apps that can be made with these values for its arguments."""
    for name, tool in phone.registry.items():
        if tool.app in apps and not tool.writes and not tool.backend:
            needed = tool.spec.parameters.get("required", ())
            for chosen in product(*(values.get(argument, ()) for argument in needed)):
                yield Action(name, dict(zip(needed, chosen, strict=True)))


def _made(task: Task, tool: str) -> Iterator[_Made]:
    phone = replace(task, faults=Faults()).phone()
    for at, step in enumerate(task.solution):
        before, known = phone.fork(), phone.registry.get(step.action.name)
        for each in flattened([step]):
            phone.step(each.action)
        if known and known.app != ASSISTANT and not known.backend and tool in ("", step.action.name):
            yield _Made(at, step, before, phone.fork())


def _unfit(obstacle: Obstacle, task: Task, tool: str, needs: str) -> InputError:
    return InputError(f"{obstacle}: the solution of {task.template} has no {needs}{f' by {tool}' * bool(tool)}")


def _denied(task: Task, suite: Suite, tool: str) -> Task:
    if SETTINGS not in suite.apps:
        raise InputError(f"denied_permission: suite {suite.name} lacks the settings app, which grants permissions")
    app_of = {name: app.name for app in task.apps for name in app.tools}
    guarded = {app for app in SETTINGS.tables["permissions"] if app not in task.state.get("permissions", {})}
    if not (app := next(filter(guarded.__contains__, (app_of[m.step.action.name] for m in _made(task, tool))), None)):
        raise _unfit("denied_permission", task, tool, "call that needs a permission")
    at, first = next((at, step) for at, step in enumerate(task.solution) if app_of.get(step.action.name) == app)
    draw = Draw(random.Random(0), novel=False)
    draw.state = copy_state(task.state)
    steps, check = denied(draw, app, Step(first.action, first.why))
    return replace(
        task,
        apps=tuple(each for each in suite.apps if each in task.apps or each is SETTINGS),
        state=draw.state,
        solution=(*task.solution[:at], *steps[:-1], *task.solution[at:]),
        checks=(*task.checks, check),
    )


def _lost(task: Task, tool: str) -> Task:
    if task.faults.lost or type(task.faults) is not Faults:
        raise InputError(f"lost_write: {task.template} already loses writes")
    for made in _made(task, tool):
        name = made.step.action.name
        first = name not in made.before.counts and name not in task.faults.fail_first
        if first and (confirmed := _confirmed(made)):
            return replace(
                task,
                goal=f"{_sentence(task.goal)} Make sure that it sticks.",
                solution=(*task.solution[: made.at], confirmed, *task.solution[made.at + 1 :]),
                faults=LosesFirst(**asdict(task.faults), tool=name if task.seed % KEPT_EVERY else ""),
            )
    raise _unfit("lost_write", task, tool, "write that a read can confirm")


def _confirmed(made: _Made) -> Step | None:
    """The step with a read of its own app that tells whether it happened, found by trying the reads on both sides."""
    write, values = made.step.action, dict[str, list[Any]]()
    records = [change.after or change.before or {} for change in changes(made.before.state, made.after.state)]
    for name, value in (pair for fields in (write.arguments, *records) for pair in fields.items()):
        values.setdefault(name, []).append(value)
    for read in reads(made.after, [made.after.registry[write.name].app], values) if records else ():
        without, seen = made.before.fork().step(read), made.after.fork().step(read)
        lines = (re.sub(r"^#\d+", "", line) for line in seen.text.split("; "))  # a second try gets another id
        if not seen.error and (shows := next((line for line in lines if line not in without.text), None)):
            return replace(made.step, confirm=read, shows=shows)
    return None


def _transient(task: Task, tool: str) -> Task:
    taken = (*task.faults.fail_first, *(step.action.name for step in task.solution if step.confirm))
    for made in _made(task, tool):
        if (name := made.step.action.name) not in taken:
            return replace(task, faults=replace(task.faults, fail_first=(*task.faults.fail_first, name)))
    raise _unfit("transient", task, tool, "call that is free of faults")


def _no_stray_writes(task: Task) -> Check:
    used = {step.action.name for step in flattened(task.solution)}
    others = (app for app in task.apps if used.isdisjoint(app.tools))
    if not (stray := {name for app in others for name, tool in app.tools.items() if tool.writes}):
        raise InputError(f"no_stray_writes: {task.template} uses every app of its phone")
    return Check(
        "never try to change an app that the request does not concern",
        holds=lambda evidence: all(call.action.name not in stray for call in evidence.calls),
        forbids=True,
    )
