"""Stepping through an episode, or through one of several."""

from collections.abc import Iterable

import ipywidgets as widgets

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.tasks import Suite, Task, load_suite
from agentlab.viz.markup import Html, block, details, join, tag
from agentlab.viz.panel import Panel, bar, button
from agentlab.viz.screens import screens_at
from agentlab.viz.trace import Trace, trace
from agentlab.viz.transcript import heading, label, phone_table, transcript, turn_table

STATIC_EPISODES = 4  # how many of a list a saved notebook keeps
FOLDED_PICTURES = 6  # for each of them but the first


class Stepper(widgets.VBox):
    """One episode with a slider over its turns. Turn 0 is the phone before the first call."""

    def __init__(self, pictures: bool = True) -> None:
        super().__init__()
        self._pictures = pictures
        self.heading, self.body = widgets.HTML(), widgets.HTML()
        self.turn = widgets.IntSlider(description="Turn", max=0, style={"description_width": "initial"})
        self.back, self.forward = button("Previous", lambda: self._move(-1)), button("Next", lambda: self._move(1))
        self.turn.observe(lambda _: self._draw(), "value")
        self.children = (self.heading, bar(self.back, self.forward, self.turn), self.body)

    def show(self, shown: Trace, turn: int) -> None:
        self.trace = shown
        self.heading.value = block(heading(shown.episode))
        self.turn.max = len(shown.episode.turns)
        self.turn.value = turn
        self._draw()

    def _move(self, turns: int) -> None:
        self.turn.value += turns

    def _draw(self) -> None:
        at, last = self.turn.value, len(self.trace.episode.turns)
        self.back.disabled, self.forward.disabled = at == 0, at == last
        screens, turns = screens_at(self.trace, at, self._pictures), turn_table(self.trace, at)
        parts = [screens, turns] if self._pictures else [turns, screens]
        if self.trace.states:
            title = f"The phone after turn {at}" if at else "The phone at the start"
            parts += [tag("p", tag("b", title)), phone_table(self.trace, at)]
        self.body.value = block(*parts)


class EpisodeView(Panel):
    def __init__(self, episodes: list[Episode], task: Task | None, suite: Suite | None) -> None:
        super().__init__()
        self._episodes, self._task, self._suite = episodes, task, suite
        self.stepper = Stepper()
        options = [(f"{index + 1}. {label(episode)}", index) for index, episode in enumerate(episodes)]
        self.picker = widgets.Dropdown(
            options=options, description="Episode", layout={"width": "95%"}, style={"description_width": "initial"}
        )
        self.picker.observe(lambda _: self._pick(), "value")
        self.arrange(*([self.picker] if len(episodes) > 1 else []), self.stepper)
        self._pick()

    def _pick(self) -> None:
        episode = self._episodes[self.picker.value]
        self.stepper.show(trace(episode, self._task, self._suite), min(1, len(episode.turns)))

    def static(self) -> Html:
        first, *rest = (trace(episode, self._task, self._suite) for episode in self._episodes[:STATIC_EPISODES])
        folded = [details(label(each.episode), transcript(each, FOLDED_PICTURES)) for each in rest]
        more = len(self._episodes) - STATIC_EPISODES
        note = tag("p", tag("small", f"Run the notebook to pick from {more:,} more.")) if more > 0 else None
        return join([transcript(first), *folded, note])


def episode_view(
    episode: Episode | Iterable[Episode], task: Task | None = None, *, suite: str | Suite | None = None
) -> EpisodeView:
    """Step through an episode, or pick one from a list.

    State changes and screens come from a replay, where the environment has one, and otherwise from the record. Without
    `task`, it is rebuilt from `suite` or from the built-in suite that the episode names.
    """
    episodes = list(episode) if isinstance(episode, Iterable) else [episode]
    if not episodes:
        raise InputError("episode_view was given no episodes")
    for each in episodes:
        if not isinstance(each, Episode):
            raise InputError(
                f"episode_view takes episodes, not {type(each).__name__}; agentlab.storage.read_episodes reads a file"
            )
    return EpisodeView(episodes, task, None if suite is None else load_suite(suite))
