"""Reference solutions that must look as they go, since a page's or a desktop's numbers are not known beforehand."""

import re
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from agentlab.episode import Action, Context, Reply

Move = Action | tuple[Action, ...]  # a tuple needs no look between its actions, so only its first names an element
Solver = Callable[["Seen"], Iterable[Move]]
STOP = Action("terminate")
PATIENCE = 10  # waits for something to appear


class Stuck(Exception):
    """The screen lacks what the solver needs, so it gives up."""


class Seen:
    """What a solver knows, which is what an agent is told. It is brought up to date after each move."""

    def __init__(self, context: Context) -> None:
        self.goal, self.context = str(context.messages[1].parts[0]), context
        if context.board:
            self.goal = context.board.goal

    @property
    def elements(self) -> tuple[Any, ...]:
        return self.context.screen.elements if self.context.screen else ()

    @property
    def result(self) -> str:
        """Of the last action."""
        return self.context.observations[-1].text

    def offers(self, tool: str) -> bool:
        return any(each.name == tool for each in self.context.tools)

    def asked(self, pattern: str) -> Any:
        """What the pattern's groups match in the goal: one text, or several."""
        if not (found := re.search(pattern, self.goal)):
            raise Stuck(f"the goal is not like {pattern}")
        return found[1] if len(found.groups()) == 1 else found.groups()

    def all(self, label: str | None = None, **fields: Any) -> list[Any]:
        """The elements that have this among their labels, and these values of `Element`'s fields."""
        labelled = (each for each in self.elements if label is None or label in each.labels)
        return [each for each in labelled if all(getattr(each, name) == value for name, value in fields.items())]

    def one(self, label: str | None = None, nth: int = 0, **fields: Any) -> Any:
        if not (found := self.all(label, **fields)[nth:]):
            raise Stuck(f"no element {label or fields}")
        return found[0]

    def click(self, label: str | None = None, nth: int = 0, **fields: Any) -> Action:
        return click(self.one(label, nth, **fields))

    def type(self, text: object, label: str | None = None, nth: int = 0, **fields: Any) -> Action:
        """Over whatever the field holds."""
        field = self.one(label, nth, editable=True, **fields)
        return Action("type", {"text": str(text), "element": field.number} | ({"clear": True} if field.text else {}))

    def until(self, label: str | None = None, **fields: Any) -> Iterator[Action]:
        """Wait for an element to appear."""
        for _ in range(PATIENCE):
            if self.all(label, **fields):
                return
            yield Action("wait", {"seconds": 0.5})
        self.one(label, **fields)


def click(element: Any) -> Action:
    return Action("click", {"element": element.number})


def key(keys: str) -> Action:
    return Action("key", {"keys": keys})


def solving(solver: Solver, context: Context, batched: bool = False) -> Generator[Reply, Context, None]:
    """A solver's moves as replies. It is sent each next context."""
    seen = Seen(context)
    try:
        for move in solver(seen):
            actions = move if isinstance(move, tuple) else (move,)
            for turn in [actions] if batched else [(action,) for action in actions]:
                seen.context = yield Reply(turn)
    except Stuck as stuck:
        yield Reply((Action("terminate", {"status": "failure"}),), str(stuck))
