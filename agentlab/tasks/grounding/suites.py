"""The suites `grounding`, `grounding_web` and `grounding_desktop`: one question about one screenshot.

A screen is reached by a few random moves from the start of a task of `core`, `miniwob` or `desktop`, and painted in a
random look. Its number decides its split, so no two splits share a screen. The task's seed picks the question.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count, islice

from agentlab.emulator.screen.display import Display
from agentlab.emulator.screen.view import Element
from agentlab.episode import Action, Episode, Image
from agentlab.errors import InputError
from agentlab.tasks.grounding.instructions import BETWEEN, Look, Question, controls, questions, tap_step
from agentlab.tasks.grounding.steps import answering
from agentlab.tasks.loading import load_suite
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import Scenario, Task

GOAL = "Tap what the instruction names."
SCREENS = 3000  # of each template, over all splits
MOVES, TRIES = 3, 8
APPS = {"contacts": False, "messages": False, "calendar": False, "settings": False, "alarms": True, "notes": True}
# Pages of `miniwob` with labelled controls. Those that it holds out are held out here too.
PAGES = """click_button click_checkboxes click_collapsible click_link click_tab click_widget email_inbox login_user
    search_engine social_media click_dialog_2 click_option enter_password multi_layouts"""
PROGRAMS = {"files": ("rename_file", "Files", False), "editor": ("write_file", "Editor", True)}


@dataclass(frozen=True)
class Source:
    """Where a template's screens come from: a suite, its templates if not all, and an app to open."""

    suite: str
    templates: tuple[str, ...] = ()
    app: str | None = None


@dataclass(frozen=True)
class Shot:
    image: Image
    look: Look
    questions: tuple[Question, ...]
    earlier: tuple[Image, Element] | None  # the screen before it, and what was tapped there


@lru_cache(maxsize=4096)
def shot(source: Source, number: int) -> Shot:
    rng, suite = random.Random(f"{source.suite}/{source.templates}/{source.app}/{number}"), load_suite(source.suite)
    names = source.templates or [name for name, each in suite.templates.items() if not each.held_out]
    for _ in range(TRIES):
        task = suite.task(rng.choice(names), rng.randrange(10**6), "dev")
        with closing(task.through(task.open(), "gui")) as display:
            assert isinstance(display, Display)
            if found := _wander(display, source.app, rng):
                return found
    raise InputError(f"no screen of {source} has a labelled control to ask for")


def _wander(display: Display, app: str | None, rng: random.Random) -> Shot | None:
    """The last screen on the way that is still the app's, and that has something to ask."""
    display.reset()
    if app:
        display.step(Action("open", {"app": app}))
    screen, picture, earlier = display.look(), display.capture(), None
    if not (asked := questions(screen)):
        return None
    for _ in range(rng.randint(0, MOVES)):
        scrolls = any(each.scrollable for each in screen.elements) and rng.random() < 0.4
        tapped = None if scrolls else rng.choice(controls(screen))
        move = Action("click", {"element": tapped.number}) if tapped else Action("drag", {"direction": "up"})
        seen = display.step(move)
        if seen.error or seen.ends or (now := display.look()).package != screen.package or not questions(now):
            break
        earlier = (picture, tapped) if tapped and now.prompt != screen.prompt else None
        screen, picture, asked = now, display.capture(), questions(now)
    look = Look.drawn(rng, picture.size)
    return Shot(look.paint(picture), look, tuple(asked), earlier and (look.paint(earlier[0]), earlier[1]))


def step_of(task: Task) -> Episode:
    """The question of one of these suites' tasks, with its answer."""
    taken = _shot_of(task)
    rng = random.Random(task.seed)
    kind = rng.choice(sorted({each.kind for each in taken.questions}))
    _, instruction, element = rng.choice([each for each in taken.questions if each.kind == kind])
    return _step(task, kind, instruction, [taken.image], element)


def semantics_steps(tasks: Sequence[Task]) -> list[Episode]:
    """Action semantics: for each of these tasks' screens that a tap led to, both screenshots and that tap."""
    screens = {repr((task.template, task.state)): task for task in tasks}
    pairs = ((task, _shot_of(task)) for task in screens.values())
    return [_step(t, "semantics", BETWEEN, [s.earlier[0], s.image], s.earlier[1]) for t, s in pairs if s.earlier]


def on_few_screens(suite: Suite, split: str, size: int, screens: int, *, held_out: bool = False) -> list[Task]:
    """So many tasks, on about so many screens of each template. Encoding a screen costs more than many questions."""
    if not 3 <= screens <= SCREENS // 3:
        raise InputError(f"screens must be from 3 to {SCREENS // 3}, not {screens}")

    def on_the_first(name: str) -> Iterator[Task]:
        tasks = (suite.task(name, index, split) for index in count())
        return (task for task in tasks if task.state["screen"]["shown"]["number"] < 3 * screens)

    each = [on_the_first(name) for name, template in suite.templates.items() if template.held_out == held_out]
    return list(islice((task for row in zip(*each, strict=False) for task in row), size))


def _shot_of(task: Task) -> Shot:
    if task.template not in (sources := _SOURCES.get(task.suite.partition("@")[0], {})):
        raise InputError(f"{task.name} is not a task of {', '.join(_SOURCES)}")
    return shot(sources[task.template], task.state["screen"]["shown"]["number"])


def _step(task: Task, kind: str, instruction: str, images: Sequence[Image], element: Element) -> Episode:
    place = _shot_of(task).look.place
    own = {"template": task.template, "task_seed": task.seed, "split": task.split, "held_out": task.held_out}
    return tap_step(kind, instruction, images, place(element.point), place(element.bounds), **own)


_SOURCES: dict[str, dict[str, Source]] = {}


def _scenario(draw: Draw) -> Scenario:
    draw.put("screen", "shown", number=draw.rng.randrange(SCREENS))
    return Scenario(GOAL, **answering(step_of))


def _suite(name: str, sources: dict[str, tuple[Source, bool]]) -> Suite:
    suite = Suite(name, 1, apps=(), budgets={"max_reply_tokens": 256, "max_episode_tokens": 256})
    for template, (source, held_out) in sources.items():
        _SOURCES.setdefault(name, {})[template] = source
        build = partial(_scenario)
        build.__name__ = template  # type: ignore[attr-defined]
        suite.template("grounding", held_out=held_out)(build)
    return suite


grounding = _suite("grounding", {app: (Source("core", app=app), out) for app, out in APPS.items()})
grounding_web = _suite(
    "grounding_web",
    {page: (Source("miniwob", (page,)), load_suite("miniwob").templates[page].held_out) for page in PAGES.split()},
)
grounding_desktop = _suite(
    "grounding_desktop", {name: (Source("desktop", (start,), app), out) for name, (start, app, out) in PROGRAMS.items()}
)
