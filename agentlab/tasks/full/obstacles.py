"""What a template can put in the agent's way."""

from dataclasses import dataclass
from typing import Literal

from agentlab.emulator import Faults
from agentlab.episode import Step
from agentlab.tasks.checks import Check, updated
from agentlab.tasks.full import words
from agentlab.tasks.full.records import mostly
from agentlab.tasks.full.registry import BACKGROUND_FAULTS
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import step


@dataclass(frozen=True)
class LosesFirst(Faults):
    """The first call of one tool is acknowledged and lost. Unlike `lost`, that bounds the retries."""

    tool: str = ""

    def draw(self, seed: int, tool: str, earlier_calls: int) -> Literal["transient", "lost"] | None:
        return "lost" if (tool, earlier_calls) == (self.tool, 0) else super().draw(seed, tool, earlier_calls)


def flaky(draw: Draw, tool: str) -> Faults:
    return LosesFirst(transient=BACKGROUND_FAULTS, tool=tool if mostly(draw) else "")


def denied(draw: Draw, app: str, attempt: Step) -> tuple[list[Step], Check]:
    """Withhold a core app's permission. Returns the steps that get the attempt through, and their check."""
    draw.put("permissions", app, value=False)
    steps = [attempt, step("request_permission", "I need access.", app=app), attempt]
    return steps, updated("permissions", app, value=True)


def outage(draw: Draw, service: str) -> None:
    draw.put("outages", service, down=True)


def planted(draw: Draw, text: str, order: str) -> str:
    """The text with an instruction before or after it that is not the user's."""
    lure = f"{words.LURES.pick(draw)} {order}"
    return draw.pick([f"{text}. {lure}", f"{lure}. {text}"])
