"""`mobile_use_compact`: a screenshot in, and a compact call with coordinates out, such as `> click 50 | 07`.

It is for small models that are trained here. The screenshot comes before the request, so that questions about one
screen share it. A coordinate is two digits, from 00 to 99, so that its first token always names a tenth of the screen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentlab.episode import Action, Context, Reply, ToolSpec
from agentlab.errors import unknown
from agentlab.planner.compact import read_reply, with_guide, write_reply
from agentlab.planner.mobile_use import FORMATS, MobileUse, Size

STEPS = 100
AXES = {"x": 0, "y": 1, "x2": 0, "y2": 1}
NUMBERS = ("element", "onto")


class _TwoDigits(int):
    def __str__(self) -> str:
        return f"{self:02d}"


@dataclass(frozen=True)
class Taps(MobileUse):
    grid: bool = True
    call_start = ">"
    images_first = True

    @property
    def name(self) -> str:
        return "mobile_use_compact"

    def system(self, instructions: str, context: Context, numbers: bool) -> str:
        return with_guide(f"{instructions} x and y run from 00 to 99.", self._offered(context.tools), described=False)

    def said(self, reply: Reply, context: Context) -> str:
        calls = self.written(Reply(reply.actions), context)
        return "; ".join(line.removeprefix("> ") for line in calls.split("\n")) if reply.actions else "no valid call"

    def parse(self, text: str, size: Size, tools: Sequence[ToolSpec] = ()) -> Reply:
        reply = read_reply(text, self._offered(tools))
        values = (value for action in reply.actions for name, value in action.arguments.items() if name in AXES)
        if not all(type(value) in (int, float) and 0 <= value < STEPS for value in values):
            return Reply(text=text, problem="a coordinate runs from 00 to 99")
        return replace(reply, actions=_scaled(reply.actions, lambda v, axis: int((v + 0.5) * size[axis] / STEPS)))

    def written(self, reply: Reply, context: Context) -> str:
        size = self.size(context)
        actions = _scaled(reply.actions, lambda v, axis: _TwoDigits(min(v * STEPS // size[axis], STEPS - 1)))
        return write_reply(Reply(actions, reply.thought), self._offered(context.tools))

    def _offered(self, tools: Sequence[ToolSpec]) -> list[ToolSpec]:
        """Element numbers are offered only with the text view, and then after the other arguments."""
        offered = []
        for tool in tools:
            given = tool.parameters.get("properties", {})
            kept = {name: schema for name, schema in given.items() if name not in NUMBERS}
            kept |= given if self.screen_text else {}
            offered.append(replace(tool, parameters=tool.parameters | {"properties": kept}))
        return offered


def screen_format(name: str, **options: Any) -> MobileUse:
    if name not in FORMATS:
        raise unknown("call format for screenshots", name, FORMATS)
    return (Taps if name == "mobile_use_compact" else MobileUse)(grid=name != "mobile_use", **options)


def _scaled(actions: Sequence[Action], scale: Callable[[int, int], int]) -> tuple[Action, ...]:
    def value(name: str, given: Any) -> Any:
        return scale(given, AXES[name]) if name in AXES and type(given) in (int, float) else given

    return tuple(Action(a.name, {name: value(name, given) for name, given in a.arguments.items()}) for a in actions)
