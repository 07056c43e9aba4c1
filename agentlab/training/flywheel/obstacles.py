"""The closed lists of what a blueprint can put in the way of a task, and can further ask of it."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import Any, Literal, NamedTuple

from agentlab.emulator import Faults, Phone, changes
from agentlab.emulator.apps.settings import app as SETTINGS
from agentlab.emulator.phone import ASSISTANT
from agentlab.emulator.state import copy_state
from agentlab.episode import Action, Step
from agentlab.errors import InputError
from agentlab.tasks import Check, Draw, Suite, Task, never
from agentlab.tasks.full.obstacles import LosesFirst, denied
from agentlab.tasks.sub_agents import flattened
from agentlab.training.flywheel.compositions import sentence

Obstacle = Literal["denied_permission", "lost_write", "transient"]
FurtherCheck = Literal["no_questions", "no_stray_writes"]

KEPT_EVERY = 4  # tasks, of which one keeps its write: if all lost it, writing twice without a look would pass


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
        task = replace(task, goal=f"{sentence(task.goal)} Ask me nothing.", checks=(*task.checks, never("ask_user")))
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
                goal=f"{sentence(task.goal)} Make sure that it sticks.",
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
