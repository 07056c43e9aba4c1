"""One step of a recorded episode as an environment. Nothing runs: it shows the record, and notes what is done."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

from agentlab.episode import Action, Environment, Episode, Image, Observation, RecordedScreen, ToolSpec, Turn
from agentlab.errors import InputError

NEAR = 24  # pixels, for a touch whose record has no target


class Attempt(NamedTuple):
    wanted: Turn
    made: tuple[Action, ...]
    tools: tuple[ToolSpec, ...]

    @property
    def rival(self) -> Turn:
        """The wanted turn in the agent's own terms: with element numbers if it uses them, and otherwise with points."""
        return self.wanted if any("element" in each.arguments for each in self.made) else self.wanted.pointed


class Recording(Environment):
    """The agent takes the place of the last turn of the episode that `find` gives."""

    def __init__(self, find: Callable[[], Episode]) -> None:
        self._find, self._made = find, tuple[Action, ...]()

    @cached_property
    def _record(self) -> Episode:
        return self._find()

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return self._record.tools

    def reset(self) -> None:
        record, self._made = self._record, ()
        self.goal, self.instructions = record.goal, record.instructions
        self.past = replace(record, turns=record.turns[:-1])
        earlier = [seen for turn in self.past.turns for seen in turn.observations]
        self._text = next((seen.screen for seen in reversed(earlier) if seen.screen is not None), record.screen)
        self._images = [*record.images, *(image for seen in earlier for image in seen.images)]

    def observe(self) -> str | None:
        return self._text

    @property
    def shown(self) -> RecordedScreen | None:
        if self._text is None or not self._images:
            return None
        return RecordedScreen(self._text, (self._images[-1].width, self._images[-1].height))

    def picture(self, marks: bool = False) -> Image:
        if not self._images:
            raise InputError("this episode was recorded without screenshots")
        return self._images[-1]

    def step(self, action: Action) -> Observation:
        """A turn of several actions goes on for as long as each is of the right kind."""
        self._made += (action,)
        rival, given, place = self.evidence().rival, action.arguments, len(self._made) - 1
        wanted, then = rival.reply.actions, rival.observations[place : place + 1] or (Observation(""),)
        touched = (given["x"], given["y"]) if all(type(given.get(axis)) in (int, float) for axis in "xy") else ()
        right = wanted[place].arguments if place < len(wanted) else {}
        if touched and {"x", "y"} <= right.keys() and "x2" not in given and _within(then[0], *touched):
            # Any point of the target is the same outcome.
            self._made = (*self._made[:-1], Action(action.name, given | {"x": right["x"], "y": right["y"]}))
        going_on = place + 1 < len(wanted) and wanted[place].name == action.name
        ends: Literal["finished"] | None = None if going_on else "finished"
        return Observation("ok", ends=ends, touched=tuple(map(int, touched)), target=then[0].target)

    def evidence(self) -> Attempt:
        return Attempt(self._record.turns[-1], self._made, self.tools)


def _within(seen: Observation, x: float, y: float) -> bool:
    if not seen.touched:
        return False
    across, down = seen.touched[:2]
    left, top, right, bottom = seen.target or (across - NEAR, down - NEAR, across + NEAR + 1, down + NEAR + 1)
    return left <= x < right and top <= y < bottom
