"""The playground: a task or a typed goal, a phone, and turns made by touch, by call or by a policy."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import ipywidgets as widgets
import traitlets

from agentlab import planner
from agentlab.emulator.gui.layout import DELETE, ENTER, HEIGHT, KEYBOARD_WINDOW, KEYS, STATUS_BAR, WIDTH, Frame
from agentlab.emulator.screen.nodes import Bounds, area
from agentlab.emulator.screen.view import Screen, read_screen
from agentlab.episode import Action, Episode, Policy, ToolSpec, Verdict
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness
from agentlab.planner.loading import SCRIPTED
from agentlab.tasks import Suite, Task, gui_oracle, load_suite
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS
from agentlab.viz.episodes import Stepper, heading, phone_table, turn_table
from agentlab.viz.game import Game
from agentlab.viz.markup import Html, block, count, join, problem, tag
from agentlab.viz.screens import figure, png
from agentlab.viz.trace import trace
from agentlab.viz.widgets import Panel, bar, button

MODEL = "a model"
# The reasons of a real verdict give the answer away.
NO_VERDICT = Verdict("failure", 0.0, "not judged: no verdict, which comes when the episode stops")
LIMITS = {
    "turn_budget": "the turns ran out",
    "token_budget": "the output tokens ran out",
    "repeating": "the same call gave the same result {harness.max_repeats} times in a row",
    "malformed": "{harness.max_malformed} replies in a row held no call",
}
SCALE = 5 / 6
GESTURES = {"Tap": "click", "Double tap": "double_click", "Long press": "long_press"}
SLIDER_STOPS = 10


class Playground(Panel):
    def __init__(self, suite: Suite, policy: Policy | str | None, harness: Harness | None, seed: int) -> None:
        super().__init__()
        self._suite, self._harness, self._seed = suite, harness, seed
        self._policies: dict[str, Policy] = {name: make() for name, make in SCRIPTED.items()}
        self._gui_oracle = gui_oracle()
        self._loaded: dict[str, Policy] = {}  # one model at most
        chosen, model = "oracle", ""
        if isinstance(policy, str):
            chosen, model = (policy, "") if policy in SCRIPTED else (MODEL, policy)
        elif policy is not None:
            chosen = f"given: {policy.name}"
            self._policies[chosen] = policy

        templates = [(name + " (held out)" * each.held_out, name) for name, each in suite.templates.items()]
        self.template = widgets.Dropdown(options=templates, description="Task")
        self.split = widgets.Dropdown(options=SPLITS, value="dev", description="Split", layout={"width": "180px"})
        self.index = widgets.BoundedIntText(max=SPLIT_SIZE - 1, description="Number", layout={"width": "180px"})
        hint = "or type your own, for this task's phone"
        self.goal = widgets.Text(
            description="Goal", placeholder=hint, continuous_update=False, layout={"width": "668px"}
        )
        self.policy = widgets.Dropdown(options=[*self._policies, MODEL], value=chosen, description="Policy")
        self.model = widgets.Text(model, description="Model", placeholder="name or folder", continuous_update=False)
        self.call = button("Call", lambda: self._attempt(lambda: self._game.call(self.form.action())), "primary")
        self.one_turn = button("One turn", lambda: self._attempt(lambda: self._play(to_end=False)), "primary")
        self.to_end = button("To the end", lambda: self._attempt(lambda: self._play(to_end=True)), "primary")
        self.undo = button("Undo", lambda: self._attempt(self._game.undo))
        self.restart = button("Restart", lambda: self._attempt(self._start))
        self.budget, self.message, self.stepper = widgets.HTML(), widgets.HTML(), Stepper(pictures=False)
        self.handset = Handset(
            lambda action: self._attempt(lambda: self._game.operate(action)),
            lambda keys: self._attempt(lambda: self._game.type(keys)),
        )
        self.form = ToolForm(self.call)
        for control in (self.call, self.one_turn, self.undo, *self.handset.buttons.values()):
            control.add_class("al-once")

        self._pickers = (self.template, self.split, self.index, self.goal)
        self._game = Game(self._task(), harness, seed)
        self._picked = self._values()  # those of the task that plays
        self._setting_pickers = False
        for control in self._pickers:
            control.observe(lambda change: self._pick(change.owner), "value")
        self.policy.observe(lambda _: self._draw(), "value")
        self.stepper.turn.observe(lambda _: self._draw_phone(), "value")
        playing = bar(self.policy, self.model, self.one_turn, self.to_end, self.undo, self.restart)
        beside = widgets.VBox(
            [self.form, playing, self.budget, self.message, self.stepper], layout={"flex": "1 1 480px"}
        )
        self.arrange(bar(self.template, self.split, self.index), self.goal, bar(self.handset, beside))
        self.add_class("al-playground")
        self._draw()

    @property
    def episode(self) -> Episode:
        """The episode so far, judged as it stands."""
        return self._game.episode()

    def static(self) -> Html:
        shown, tools = self.stepper.trace, self._game.tools
        offer = (
            f"Run the notebook to pick from {count(len(self._suite.templates), 'template')} or type a goal, "
            f"and to tap and type on the phone, call {count(len(tools), 'tool')} by hand or let a policy act."
        )
        turns = len(shown.episode.turns)
        played = turn_table(shown) if turns else None
        parts = [heading(shown.episode), figure(self._game.frame, "The screen"), played, phone_table(shown, turns)]
        return join([tag("p", tag("b", "Playground. "), offer), *parts])

    def close(self) -> None:
        if hasattr(self, "_game"):  # also called on a widget whose construction failed
            self._game.release()
        super().close()

    def _task(self) -> Task:
        task = self._suite.task(self.template.value, self.index.value, self.split.value)
        if goal := self.goal.value.strip():
            return replace(
                task, goal=goal, solution=(), checks=(), verifier=None, user=(), template="", split="", held_out=False
            )
        return task

    def _values(self) -> list[object]:
        return [control.value for control in self._pickers]

    def _pick(self, control: widgets.Widget) -> None:
        """Whether or not the new task starts, the pickers end on the one that plays."""
        if self._setting_pickers:
            return
        self._setting_pickers = True
        try:
            if control is not self.goal:
                self.goal.value = ""
            self._attempt(self._start)
        finally:
            for each, value in zip(self._pickers, self._picked, strict=True):
                each.value = value
            self._setting_pickers = False

    def _start(self) -> None:
        game = Game(self._task(), self._harness, self._seed)
        self._game.release()
        self._game, self._picked = game, self._values()

    def _chosen_policy(self) -> Policy:
        name = self.model.value.strip() if self.policy.value == MODEL else self.policy.value
        if not name:
            raise InputError("type a model's name or folder first")
        if name == "oracle" and self._game.on_screen:
            return self._gui_oracle
        if name in self._policies:
            return self._policies[name]
        if name not in self._loaded:
            self._game.release()
            self._loaded.clear()
            self.message.value = block(tag("p", f"Loading {name}…"))
            self._loaded[name] = planner.load_policy(name)
            self.message.value = ""
        return self._loaded[name]

    def _play(self, to_end: bool) -> None:
        if self._game.rollout.stop:  # a second click that waited for the first
            return
        policy = self._chosen_policy()
        if policy.name in ("oracle", self._gui_oracle.name) and not self._game.rollout.task.solution:
            raise InputError("the oracle follows a reference solution, and this goal has none")
        self._game.act(policy)
        while to_end and not self._game.rollout.stop:
            self._draw()
            self._game.act(policy)

    def _attempt(self, work: Callable[[], object]) -> None:
        self.message.value = ""
        try:
            work()
        except (InputError, RunError) as error:
            self.message.value = block(problem(error))
        except Exception as error:  # a bug, whose traceback Jupyter would leave unseen in its log
            self.message.value = block(problem(f"{type(error).__name__}: {error}"))
            raise
        finally:
            self._draw()

    def _draw(self) -> None:
        rollout = self._game.rollout
        self.call.disabled = self.one_turn.disabled = self.to_end.disabled = bool(rollout.stop)
        self.undo.disabled = not rollout.turns
        self.model.layout.display = None if self.policy.value == MODEL else "none"
        self.form.offer(self._game.tools)
        self.budget.value = block(_budget(self._game))
        replayed = trace(episode := self.episode, rollout.task)
        shown = episode if rollout.stop else replace(episode, verdict=NO_VERDICT)
        self.stepper.show(replace(replayed, episode=shown), len(rollout.turns))
        self._draw_phone()

    def _draw_phone(self) -> None:
        """At an earlier turn of the stepper it is the screen on which that turn acted."""
        game, at = self._game, self.stepper.turn.value
        if at >= len(game.rollout.turns):
            self.handset.show(game.frames[-1], _invitation(game), game.touchable)
            return
        seen = game.rollout.turns[at - 1].observations if at else ()
        touches = [each.touched for each in seen if each.touched]
        what = f"The screen on which turn {at} acted." if at else "The screen at the start."
        self.handset.show(game.frames[max(at - 1, 0)], f"{what} Go to the last turn to play on.", False, touches)


def _invitation(game: Game) -> str:
    if game.rollout.stop:
        return "The episode has stopped. Undo or Restart to play on."
    if game.touchable:
        return "Click on the picture to tap the phone. In a text field, type on your keyboard."
    return "Use the tools. In this task only a sub-agent that works the screen can tap the phone."


def _budget(game: Game) -> Html:
    """A sub-agent's turns count against a budget of its own."""
    rollout, harness, errand = game.rollout, game.rollout.harness, game.errand
    turns = [turn for turn in rollout.turns if turn.parent == (errand.parent if errand else None)]
    most_turns = errand.agent.turn_budget if errand else harness.turn_budget(rollout.task)
    most_tokens = (errand and errand.agent.max_tokens) or harness.max_episode_tokens
    tokens = sum(turn.reply.cost.output_tokens for turn in turns)
    limit = LIMITS.get(rollout.stop or "")
    return tag(
        "p",
        tag("b", f"It is the turn of {errand.agent.name}, with its tools. Its budget: " if errand else "Budget: "),
        f"{len(turns)} of {count(most_turns, 'turn')}",
        f" and {tokens:,} of {most_tokens:,} output tokens used. " if tokens else " used. ",
        limit and tag("b", f"The episode has ended: {limit.format(harness=harness)}.", css="bad"),
    )


def playground(
    suite: str | Suite = "core", policy: Policy | str | None = None, *, harness: Harness | None = None, seed: int = 0
) -> Playground:
    """Pick a task or type a goal, then touch the phone, call tools or let a policy act. `.episode` is the record.

    A click on the picture taps a control, a key or a slider, and the list under it makes the next click a double tap or
    a long press. While the picture has a blue outline, your keys go to the phone and not to JupyterLab. Keystrokes that
    follow one another are one turn, whereas each key on the picture is a turn of its own.

    The form offers the task's tools, its actions for skills and memory, and `cli_command`. With
    `harness=Harness.for_screens()` it offers the actions of the interface `gui` instead. An episode that began with
    tools becomes `hybrid` at the first touch or command, with the screen's instructions and budgets, and undoing that
    touch changes it back. In a task with sub-agents you act as whoever's turn it is, with that agent's tools.

    `policy` is "oracle", "noop", "random", a `Policy`, or a model's name or folder. A model loads when it first acts,
    at temperature 1; for other options, load it yourself and pass the object. A model that takes over reads the whole
    history. The oracle goes on from the phone as it is, and does not take back a wrong write.

    A typed goal runs on the picked task's phone. It is not judged, and the oracle cannot play it. The harness's budgets
    also apply to turns made by hand. The verdict appears when the episode stops, as its reasons give the answer away.
    """
    loaded = load_suite(suite)
    if not loaded.templates:
        raise InputError(f"suite {loaded.name}: it has no templates")
    return Playground(loaded, policy, harness or Harness(**loaded.budgets), seed)


class Spot(NamedTuple):
    """Something on the screen that takes a touch."""

    name: str
    bounds: Bounds
    aim: dict[str, Any]  # the arguments of an action that touches it

    @property
    def shown(self) -> dict[str, Any]:
        """As the page has it. Two quick clicks on a key are two letters, and anywhere else they are one tap."""
        repeats = self.bounds in KEYS.values()
        return {"name": self.name, "box": [round(side * SCALE) for side in self.bounds], "repeats": repeats}


class Glass(anywidget.AnyWidget):
    """The picture, with a transparent button on each spot. play.js says what it sends."""

    _esm = Path(__file__).with_name("play.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("play.css").read_text(encoding="utf-8")
    picture = traitlets.Bytes().tag(sync=True)
    spots = traitlets.List(traitlets.Dict()).tag(sync=True)


class Handset(widgets.VBox):
    """The phone's picture, which takes clicks and keystrokes, and the controls under it.

    It changes nothing itself: each gesture goes to `act` as one of the twelve actions, and keystrokes to `write`.
    """

    def __init__(self, act: Callable[[Action], object], write: Callable[[str], object]) -> None:
        super().__init__(layout={"width": f"{WIDTH * SCALE + 16:.0f}px", "flex": "none"})
        self._act, self._write = act, write
        self.spots: list[Spot] = []
        size = {"width": f"{WIDTH * SCALE:.0f}px", "height": f"{HEIGHT * SCALE:.0f}px"}
        self.glass = Glass(layout={**size, "margin": "4px", "flex": "none"})
        self.caption = widgets.HTML(layout={"height": "52px"})  # fixed, so that the picture never moves under the mouse
        self._painted: object = None
        self.glass.on_msg(lambda _, message, __: self.receive(message))
        self.gesture = widgets.Dropdown(options=GESTURES, tooltip="What a click does", layout={"width": "105px"})
        self.text = widgets.Text(placeholder="text to type", continuous_update=False, layout={"width": "175px"})
        pull = {"x": WIDTH // 2, "y": STATUS_BAR // 2, "x2": WIDTH // 2, "y2": HEIGHT // 2}
        self.buttons = {
            "Type": button("Type", lambda: self._type({})),
            "Replace": button("Replace", lambda: self._type({"clear": True})),
            "Scroll down": button("Scroll down", lambda: self._scroll("up")),
            "Scroll up": button("Scroll up", lambda: self._scroll("down")),
            "Shade": button("Shade", lambda: act(Action("drag", pull))),
        }
        made = list(self.buttons.values())
        typing = _submits(bar(self.text, *made[:2]), made[0])
        self.children = (self.caption, self.glass, typing, bar(self.gesture, *made[2:]))

    def show(self, frame: Frame, caption: str, enabled: bool, touches: Sequence[tuple[int, ...]] = ()) -> None:
        self._screen = read_screen(frame.windows)
        self.spots = sorted(_spots(self._screen, frame), key=lambda spot: -area(spot.bounds)) if enabled else []
        with self.glass.hold_sync():
            self.glass.spots = [spot.shown for spot in self.spots]
            if self._painted != (frame, touches):
                self.glass.picture, self._painted = png(frame, touches), (frame, touches)
        self.caption.value = block(tag("p", caption))
        typing, scrolls = KEYBOARD_WINDOW in frame.windows, any(e.scrollable for e in self._screen.elements)
        for name, control in self.buttons.items():
            possible = scrolls if name.startswith("Scroll") else typing or name == "Shade"
            control.disabled = not (enabled and possible)

    def receive(self, message: dict[str, Any]) -> None:
        """A click that waited while the screen changed finds its spot gone, and does nothing."""
        if not self.spots:
            return
        if "keys" in message:
            self._write(message["keys"])
        elif "enter" in message:
            if not self.buttons["Type"].disabled:
                self._act(Action("system_button", {"button": "enter"}))
        elif spot := next((spot for spot in self.spots if spot.shown == message["spot"]), None):
            gesture, self.gesture.value = self.gesture.value, "click"
            self._act(Action(gesture, spot.aim))

    def _scroll(self, direction: str) -> None:
        for element in [element for element in self._screen.elements if element.scrollable][:1]:
            self._act(Action("drag", {"direction": direction, "element": element.number}))

    def _type(self, options: dict[str, bool]) -> None:
        text, self.text.value = self.text.value, ""
        self._act(Action("type", {"text": text, **options}))


def _submits(fields: widgets.Box, submit: widgets.Button) -> widgets.Box:
    """Make Enter in any of these fields press the button, which is among them. play.js does it."""
    submit.add_class("al-submit")
    return fields.add_class("al-fields")


def _spots(screen: Screen, frame: Frame) -> Iterator[Spot]:
    for element in screen.elements:
        name, (left, top, right, bottom) = " | ".join(element.labels), element.bounds
        if element.kind.endswith("SeekBar"):
            half = (right - left) // (2 * SLIDER_STOPS)
            for stop in range(SLIDER_STOPS + 1):
                x = left + round((right - 1 - left) * stop / SLIDER_STOPS)
                aim = {"x": x, "y": element.point[1]}
                label = f"{element.description} {100 * stop // SLIDER_STOPS}"
                yield Spot(label, Bounds(x - half, top, x + half, bottom), aim)
        elif element.clickable:
            yield Spot(name, element.bounds, {"element": element.number})
    if KEYBOARD_WINDOW in frame.windows:
        for key, bounds in KEYS.items():
            if key not in (DELETE, ENTER):
                yield Spot(f"key {key}", bounds, dict(zip("xy", bounds.centre, strict=True)))


class ToolForm(widgets.VBox):
    """One tool call, with fields from the tool's schema.

    It checks nothing. A bad value goes to the phone, and comes back as the error that a model would see.
    """

    def __init__(self, submit: widgets.Button) -> None:
        super().__init__()
        self._tools: dict[str, ToolSpec] = {}
        self._submit = submit
        self.tool = widgets.Dropdown(description="Tool")
        self.fields: dict[str, widgets.ValueWidget] = {}
        self._about, self._inputs = widgets.HTML(), _submits(bar(), submit)
        self.tool.observe(self._build, "value")
        self.children = (bar(self.tool, self._about), self._inputs)

    def offer(self, tools: Sequence[ToolSpec]) -> None:
        """The chosen tool stays chosen, if it is among them."""
        if list(tools) == list(self._tools.values()):
            return
        chosen, self._tools = self.tool.value, {tool.name: tool for tool in tools}
        self.tool.unobserve(self._build, "value")  # new options change the value more than once
        self.tool.options = list(self._tools)
        self.tool.value = chosen if chosen in self._tools else tools[0].name
        self.tool.observe(self._build, "value")
        self._build()

    def _build(self, _: object = None) -> None:
        tool, old = self._tools[self.tool.value], self.fields
        required = tool.parameters.get("required", ())
        self.fields = {
            name: _field(name, schema, name in required) for name, schema in tool.parameters["properties"].items()
        }
        self._about.value = block(tag("p", tool.description))
        self._inputs.children = (*self.fields.values(), self._submit)
        for field in old.values():
            field.close()

    def action(self) -> Action:
        """The call as filled in. An empty field is left out."""
        schemas = self._tools[self.tool.value].parameters["properties"]
        given = {name: field for name, field in self.fields.items() if field.value not in (None, "")}
        return Action(self.tool.value, {name: _value(field, schemas[name]) for name, field in given.items()})


def _kinds(schema: dict[str, Any]) -> list[str]:
    return [part["type"] for part in schema.get("anyOf", [schema]) if part.get("type", "null") != "null"]


def _field(name: str, schema: dict[str, Any], required: bool) -> widgets.ValueWidget:
    choices = schema.get("enum") or ([True, False] if _kinds(schema) == ["boolean"] else None)
    if choices:
        options = [(str(choice), choice) for choice in choices]
        return widgets.Dropdown(options=options if required else [("(default)", ""), *options], description=name)
    hint = schema.get("description") or " or ".join(_kinds(schema)) or "JSON"
    if "minimum" in schema and "maximum" in schema:
        hint += f", {schema['minimum']} to {schema['maximum']}"
    # Sent once, on leaving the field: a click can overtake keystrokes that wait for a busy kernel.
    return widgets.Text(
        description=name, placeholder=hint + ("" if required else ", optional"), continuous_update=False
    )


def _value(field: widgets.ValueWidget, schema: dict[str, Any]) -> Any:
    if not isinstance(field, widgets.Text) or "string" in _kinds(schema):
        return field.value
    try:
        return json.loads(field.value)
    except (ValueError, RecursionError):
        return field.value
