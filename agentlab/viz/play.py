"""The playground: a task or a typed goal, a phone, and turns made by touch, by call or by a policy."""

from collections.abc import Callable
from dataclasses import replace

import ipywidgets as widgets

from agentlab import planner
from agentlab.episode import Episode, Policy, Verdict
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness
from agentlab.planner.loading import SCRIPTED
from agentlab.tasks import Suite, Task, gui_oracle, load_suite
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS
from agentlab.viz.form import ToolForm
from agentlab.viz.game import Game
from agentlab.viz.handset import Handset
from agentlab.viz.markup import Html, block, count, join, problem, tag
from agentlab.viz.panel import Panel, bar, button
from agentlab.viz.screens import figure
from agentlab.viz.stepper import Stepper
from agentlab.viz.trace import trace
from agentlab.viz.transcript import heading, phone_table, turn_table

MODEL = "a model"
# The reasons of a real verdict give the answer away.
NO_VERDICT = Verdict("failure", 0.0, "not judged: no verdict, which comes when the episode stops")
LIMITS = {
    "turn_budget": "the turns ran out",
    "token_budget": "the output tokens ran out",
    "repeating": "the same call gave the same result {harness.max_repeats} times in a row",
    "malformed": "{harness.max_malformed} replies in a row held no call",
}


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
            return replace(task, goal=goal, solution=(), checks=(), user=(), template="", split="", held_out=False)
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
    """Pick a task or type a goal, then touch the phone, call tools or let a policy act. A model loads on first use."""
    loaded = load_suite(suite)
    if not loaded.templates:
        raise InputError(f"suite {loaded.name}: it has no templates")
    return Playground(loaded, policy, harness or Harness(**loaded.budgets), seed)
