"""The graph of the simulated phone's screens, found by trying every control, and tasks from paths through it."""

import functools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentlab.emulator import CORE_APPS, Phone, changes
from agentlab.emulator.gui import parts
from agentlab.emulator.gui.touchscreen import Touchscreen
from agentlab.emulator.phone import Change
from agentlab.emulator.tools import DAYS, mentions
from agentlab.episode import Action, State, Step
from agentlab.errors import InputError
from agentlab.tasks import DONE, Check, Draw, Suite, Task, added, removed, updated
from agentlab.tasks.core import world
from agentlab.tasks.loading import built_in
from agentlab.tasks.sub_agents import flattened
from agentlab.training.flywheel.variations import reads

LAUNCHER = "launcher"
SAMPLES = 3  # instances of each template, from which to learn what it writes
SLOT_VALUES: dict[str, Sequence[Any]] = {
    "time": world.TIMES,
    "day": DAYS,
    "name": world.FIRST_NAMES,
    "number": world.NUMBERS,
    "level": range(5, 101, 5),
    "title": world.EVENTS,
    "text": world.ITEMS,
    "send_message text": world.MESSAGES,
    "add_note title": world.NOTE_TITLES,
}

Path = tuple[str, ...]  # pages and dialogs as `app.view`, from an app's first page on, and then the tool that is called


class Control(NamedTuple):
    verb: str
    label: str
    effect: parts.Effect


class Walk(NamedTuple):
    """A path on one phone, with the controls that were used."""

    path: Path
    controls: tuple[Control, ...]
    call: parts.Call


@dataclass(frozen=True)
class ScreenGraph:
    screens: frozenset[str]
    edges: frozenset[tuple[str, str]]  # to a screen, or to a tool
    paths: Mapping[Path, tuple[str, ...]]  # each with the names of its slots


@functools.cache
def screen_graph() -> ScreenGraph:
    """Screens that differ only in the record that they show are one node.

    It leaves out the notification shade, the recent apps and the permission dialog.
    """
    explored = list(_explore(Phone(CORE_APPS, _state(0))))
    edges = frozenset(((LAUNCHER, *path)[-2], path[-1]) for path, _ in explored)
    screens = frozenset({LAUNCHER, *(path[-1] for path, walk in explored if walk is None)})
    paths = {path: walk.call.fields for path, walk in explored if walk}
    return ScreenGraph(screens, edges, paths)


def slot_values(path: Path, rng: random.Random) -> dict[str, str]:
    options = {name: SLOT_VALUES.get(f"{path[-1]} {name}", SLOT_VALUES[name]) for name in screen_graph().paths[path]}
    return {name: str(rng.choice(values)) for name, values in options.items()}


def has_screens(suite: Suite) -> bool:
    return all(app in suite.apps for app in CORE_APPS)


def path_task(suite: Suite, path: Path, slots: Mapping[str, str], row: int, index: int) -> Task:
    """`index` seeds the phone. Where several rows or switches lead along the path, `row` counts round them.

    The checks are the changes that the path makes, so any way to the same state passes, by screen or by tools.
    """
    if not has_screens(suite):
        raise InputError(f"suite {suite.name} lacks apps of core, which are those with screens")
    state = _state(index)
    phone = Phone(CORE_APPS, state)
    if not (walks := [walk for found, walk in _explore(phone, path) if walk and found == path]):
        raise InputError(f"the screens have no path {' > '.join(path)}")
    walk = walks[row % len(walks)]
    if set(slots) != set(walk.call.fields):
        raise InputError(f"the path to {path[-1]} takes the slots {list(walk.call.fields)}, not {list(slots)}")
    after = phone.fork()
    if (seen := after.step(Action(walk.call.tool, {**walk.call.arguments, **slots}))).error:
        raise InputError(f"{walk.call.tool} turns the slots down: {seen.text}")
    call = after.calls[-1].action
    if not (changed := changes(phone.state, after.state)):
        raise InputError(f"the path to {call.name} changes nothing")
    if _gist(call) in _held_out_calls(suite):
        raise InputError(f"the path does what only a held-out template does: {_gist(call)}")
    goal = _goal(walk, call)
    solution = (*_look_up(walk, goal, phone), Step(call, "Make the change."), DONE)
    checks = tuple(map(_check, changed))
    return Task(goal, CORE_APPS, state, solution, checks, faults=suite.faults, suite=suite.id, capability="screen_path")


def _state(index: int) -> State:
    world.background(draw := Draw(random.Random(f"path/{index}"), novel=False))
    return draw.state


def _explore(
    phone: Phone, along: Path = (), path: Path = (), used: tuple[Control, ...] = ()
) -> Iterator[tuple[Path, Walk | None]]:
    """Depth first, and never to a screen twice on one path. No call is made, so the phone stays as it is."""
    for control in _controls(_after(phone, used)):
        effect, taken = control.effect, (*used, control)
        effect = parts.Call(effect.tool, {}, ("level",)) if isinstance(effect, parts.Slide) else effect
        if isinstance(effect, parts.Call):
            yield (*path, effect.tool), Walk((*path, effect.tool), taken, effect)
        elif isinstance(effect, parts.Go | parts.Ask | parts.Launch):
            page = _after(phone, taken).page
            longer = (*path, f"{page.app}.{(page.dialog or page).view.__name__}")
            if longer[-1] not in path and (not along or along[: len(longer)] == longer):
                yield longer, None
                yield from _explore(phone, along, longer, taken)


def _after(phone: Phone, controls: Sequence[Control]) -> Touchscreen:
    screen = Touchscreen(phone, popups=0)
    for control in controls:
        screen.do(control.effect)
    return screen


def _controls(screen: Touchscreen) -> Iterator[Control]:
    """Of the whole page, whether or not it has to be scrolled."""
    page, commands = screen.page, list[parts.Command | None]()
    if page.dialog:
        commands += page.dialog.view(screen.phone, page.dialog.key).commands
    else:
        sheet = page.view(screen.phone, page)
        commands += [sheet.command, sheet.floating, sheet.composer[1] if sheet.composer else None]
        for part in sheet.parts:
            match part:
                case parts.Icons(apps):
                    yield from (Control("In", app.capitalize(), parts.Launch(app)) for app in apps)
                case parts.Row():
                    ways = (("open", part.tap), ("hold", part.hold), ("open", part.flip))
                    yield from (Control(verb, part.title, effect) for verb, effect in ways if effect is not None)
                case parts.Bubble(text, _, tap):
                    yield Control("open", f'"{text}"', tap)
                case parts.Slider(label, _, tool):
                    yield Control("drag the", label, parts.Slide(tool))
                case parts.Buttons(buttons):
                    commands += buttons
    yield from (Control("press", command.label, command.tap) for command in commands if command)


def _goal(walk: Walk, call: Action) -> str:
    *way, last = walk.controls
    said = [f"{control.verb} {control.label}" for control in way]
    if isinstance(last.effect, parts.Slide):
        said.append(f"{last.verb} {last.label} to {call.arguments['level']}")
    elif "on" in call.arguments:
        said.append(f"turn {last.label} {'on' if call.arguments['on'] else 'off'}")
    else:
        said += [f'set {name} to "{call.arguments[name]}"' for name in walk.call.fields]
        said.append(f"{last.verb} {last.label}")
    return ", ".join(said)


def _look_up(walk: Walk, goal: str, phone: Phone) -> list[Step]:
    """With tools, a read has to supply the id or the number that the screen's own controls carry."""
    given, apps = walk.call.arguments, [screen.partition(".")[0] for screen in walk.path[:-1]]
    if "id" in given:
        wanted = f"#{given['id']} "
    elif "number" in given and not mentions(goal, given["number"]):
        wanted = given["number"]
    else:
        return []
    labels = [control.label for control in walk.controls]
    for read in reads(phone, apps, {"name": labels, "title": labels}):
        if wanted in phone.fork().step(read).text:
            return [Step(read, "I need the record.")]
    raise InputError(f"no read gives what {walk.call.tool} needs on this path")


def _check(change: Change) -> Check:
    if change.after is None:
        return removed(change.table, change.key)
    if change.before is None:
        return added(change.table, **{name: value for name, value in change.after.items() if name != "at"})
    return updated(change.table, change.key, **dict(change.after.items() - change.before.items()))


def _gist(call: Action) -> str:
    """The tool, and for a switch which setting and which way."""
    return str(Action(call.name, dict(sorted(call.arguments.items())))) if call.name == "switch" else call.name


def _held_out_calls(suite: Suite) -> frozenset[str]:
    """A narrowed suite may have lost its held-out templates, so the built-in suite of its name has a say too."""
    whole = built_in(suite.name) or suite
    return _only_held_out(suite, tuple(suite.templates)) | _only_held_out(whole, tuple(whole.templates))


@functools.lru_cache(maxsize=8)
def _only_held_out(suite: Suite, templates: tuple[str, ...]) -> frozenset[str]:
    calls: dict[bool, set[str]] = {True: set(), False: set()}
    for task in (suite.task(name, index, "dev") for name in templates for index in range(SAMPLES)):
        calls[task.held_out].update(_gist(step.action) for step in flattened(task.solution))
    return frozenset(calls[True] - calls[False])
