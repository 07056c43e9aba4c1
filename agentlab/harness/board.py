"""What a team has said and seen so far, and the calls with which its roles write to it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from agentlab.emulator.controls import BESIDE_THE_SCREEN
from agentlab.emulator.screen.view import Screen
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import AnyCase, Text
from agentlab.episode import ACTING, Action, Observation, ToolSpec, Turn

Recall = Callable[[str, str], str | None]  # from a query and the present goal to a past trajectory in words
Assessment = Literal["success", "wrong_page", "no_change"]

MAX_RESULT = 1000  # characters of what a command or an API call returned
NOTHING_FOUND = "nothing found"

calls = App("board")


@calls.writes
def plan(_: object, steps: Text) -> str:
    """Replace the plan: the steps that are left, as far as they can be foreseen."""
    return "ok"


@calls.writes
def subgoal(_: object, text: Text) -> str:
    """Hand over the next thing to do on this screen, such as: tap Save. Include any text that is to be typed."""
    return "ok"


@calls.writes
def note(_: object, text: Text) -> str:
    """Write down a fact from this screen that will be needed later."""
    return "ok"


@calls.reads
def keep(_: object) -> str:
    """Leave the memory as it is."""
    return "ok"


@calls.reads
def refresh(find: Callable[[str], str | None], query: Text) -> str:
    """Replace the recalled trajectory by the past one that best fits this query."""
    return find(query) or NOTHING_FOUND


@calls.writes
def assess(_: object, outcome: Annotated[Assessment, AnyCase]) -> str:
    """Say what the action came to: success, wrong_page or no_change."""
    return "ok"


def write(action: Action, recall: Recall | None, goal: str) -> Observation:
    """The answer to one of the calls above. `Board.after` gives it its effect."""
    tool = calls.tools[action.name]
    try:
        text = tool.function(lambda query: recall and recall(query, goal), **tool.validate(action.arguments))
    except ToolError as error:
        return Observation(str(error), error.code, internal=True)
    return Observation(str(text), internal=True)


@dataclass(frozen=True)
class Board:
    """A function of the episode's record, so that any turn's context can be built again for training."""

    instructions: str
    goal: str
    tools: tuple[ToolSpec, ...]  # the phone's
    screen: str
    turns: int = 0
    last_role: str = ""
    answer: str = ""  # the user's, if the last turn got one
    plan: str = ""
    history: tuple[str, ...] = ()  # subgoals and questions, each with what came of it unless that was plain success
    notes: tuple[str, ...] = ()
    recalled: str | None = None  # None until the first refresh
    subgoals: tuple[str, ...] = ()  # several make one batch of actions
    delegated_at: int | None = None  # the turn that set them
    waiting: bool = False  # whether they have yet to be tried
    move: Turn | None = None  # the last turn that was meant for the phone
    before: str = ""  # the screen before it
    touched: Screen | None = field(default=None, compare=False)  # the same with its geometry, for the oracle alone
    failures: int = 0  # in a row, at the present subgoals
    trouble: str = ""  # what the last of them was

    def after(self, turn: Turn) -> "Board":
        board = replace(self, turns=self.turns + 1, last_role=turn.role, answer="")
        for action, seen in zip(turn.reply.actions, turn.observations, strict=False):
            if seen.internal and not seen.error:
                board = board._written(action.name, calls.tools[action.name].validate(action.arguments), seen.text)
            elif action.name == "ask_user" and not seen.error:
                asked = f"asked: {action.arguments['question']} user: {seen.text}"
                board = replace(board, answer=seen.text)._logged(asked)
            elif action.name in BESIDE_THE_SCREEN and not seen.error:
                board = board._logged(f"result: {seen.text[:MAX_RESULT]}")
        if turn.observations and (screen := turn.observations[-1].screen) is not None:
            board = replace(board, move=turn, before=self.screen, screen=screen)
        if turn.role in ACTING:
            board = replace(board, waiting=False, trouble="")
            return board._failed(turn.observations[-1].text) if turn.error else board
        if turn.role == "reflector" and turn.error and not board.trouble:
            return board._failed("no change")
        if turn.role in ("planner", "manager") and turn.error:
            return board._logged(f"error: {turn.observations[-1].text}")
        return board

    def _written(self, name: str, given: dict[str, Any], answer: str) -> "Board":
        match name:
            case "plan":
                return replace(self, plan=given["steps"])
            case "subgoal":
                subgoals = (*(self.subgoals if self.waiting else ()), given["text"])
                board = replace(self, subgoals=subgoals, delegated_at=self.turns - 1, waiting=True)
                return replace(board, failures=0, trouble="")._logged(given["text"])
            case "note" if given["text"] not in self.notes:
                return replace(self, notes=(*self.notes, given["text"]))
            case "refresh":
                return replace(self, recalled="" if answer == NOTHING_FOUND else answer)
            case "assess" if given["outcome"] != "success" and not self.trouble:
                return self._failed(given["outcome"].replace("_", " "))
        return self

    def _failed(self, trouble: str) -> "Board":
        return replace(self, failures=self.failures + 1, trouble=trouble)._logged(f"failed: {trouble}")

    def _logged(self, line: str) -> "Board":
        return replace(self, history=(*self.history, line))
