"""The playground: a task or a typed goal, a phone, and turns made by touch, by call or by a policy."""

from collections.abc import Callable
from dataclasses import replace

import ipywidgets as widgets

from agentlab import planner
from agentlab.episode import Episode, Policy
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness
from agentlab.planner.loading import SCRIPTED
from agentlab.tasks import Suite, Task, gui_oracle, load_suite
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS
from agentlab.viz import handset
from agentlab.viz.form import ToolForm
from agentlab.viz.game import Game
from agentlab.viz.markup import STYLE, Html, block, count, join, problem, tag
from agentlab.viz.panel import Panel, bar, button
from agentlab.viz.screens import figure
from agentlab.viz.stepper import Stepper
from agentlab.viz.trace import trace
from agentlab.viz.transcript import heading, phone_table, turn_table

MODEL = "a model"


class Playground(Panel):
    sheet = STYLE + handset.STYLE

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
        self.message, self.stepper = widgets.HTML(), Stepper(pictures=False)
        self.handset = handset.Handset(lambda action: self._attempt(lambda: self._game.operate(action)))

        self._game = Game(self._task(), harness, seed)
        self.form = ToolForm(self._game.tools, self.call)
        for control in (self.template, self.split, self.index, self.goal):
            control.observe(lambda change: self._attempt(lambda: self._choose(change.owner)), "value")
        self.policy.observe(lambda _: self._draw(), "value")
        playing = bar(self.policy, self.model, self.one_turn, self.to_end, self.undo, self.restart)
        beside = widgets.VBox([self.form, playing, self.message, self.stepper], layout={"flex": "1 1 480px"})
        self.arrange(bar(self.template, self.split, self.index), self.goal, bar(self.handset, beside))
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

    def _choose(self, control: widgets.Widget) -> None:
        if control is not self.goal:
            self.goal.value = ""
        self._start()

    def _start(self) -> None:
        task = self._task()
        self._game.release()
        self._game = Game(task, self._harness, self._seed)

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
        self.handset.show(self._game.frame, enabled=not rollout.stop)
        self.stepper.show(trace(self.episode, rollout.task), len(rollout.turns))


def playground(
    suite: str | Suite = "core", policy: Policy | str | None = None, *, harness: Harness | None = None, seed: int = 0
) -> Playground:
    """Pick a task or type a goal, then touch the phone, call tools or let a policy act. A model loads on first use."""
    loaded = load_suite(suite)
    if not loaded.templates:
        raise InputError(f"suite {loaded.name}: it has no templates")
    return Playground(loaded, policy, harness or Harness(**loaded.budgets), seed)
