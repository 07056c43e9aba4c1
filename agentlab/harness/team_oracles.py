"""An oracle for every role of a team. Only the lead and the keepers of notes read the task's solution."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from agentlab.emulator import Faults
from agentlab.emulator.actions import app as ACTIONS
from agentlab.emulator.gui.apps import SCREENS
from agentlab.emulator.screen.view import Element, Screen
from agentlab.emulator.values import mentions
from agentlab.episode import Action, Context, Observation, Reply
from agentlab.harness.board import Board
from agentlab.harness.roles import AGENT, LEADS_OWN, ROLES
from agentlab.harness.subgoals import describe, ground
from agentlab.tasks import Task
from agentlab.tasks.gui import GuiOracle

ENDINGS = {"done": "finish", "answer": "answer", "refuse": "refuse"}


class TeamOracle:
    def __init__(self, batched: bool) -> None:
        self.name, self._single = "team_oracle", GuiOracle(batched)

    def act(self, contexts: Sequence[Context]) -> list[Reply]:
        return [self._reply(context) for context in contexts]

    def release(self, handle: Hashable) -> None:
        self._single.release(handle)

    def _reply(self, context: Context) -> Reply:
        if context.role == AGENT:
            return self._single.act([context])[0]
        board, kind = context.board, ROLES[context.role].kind
        if kind == "leads":
            return self._lead(context, board)
        if kind == "acts":
            actions = _meant(board, board.screen)
            return Reply(actions) if actions else Reply(text="", problem="nothing on the screen fits the subgoal")
        if context.role == "reflector":
            return Reply((Action("assess", {"outcome": _assessment(board)}),))
        return _remember(context, board)

    def _lead(self, context: Context, board: Board) -> Reply:
        """It repeats a subgoal that was missed without harm. After a wrong step elsewhere, it goes on as it can."""
        if board.move and board.move.parent is not None and _missed(board) and _meant(board, board.screen):
            return Reply(tuple(Action("subgoal", {"text": text}) for text in board.subgoals))
        seen = board.move.observations if board.move else ()
        [reply] = self._single.act([replace(context, tools=board.tools, observations=seen)])
        if not reply.actions or reply.actions[-1].name in LEADS_OWN:
            return replace(reply, thought="")
        plan = _plan(context.task, self._single.steps_left(context.handle))
        subgoals = (Action("subgoal", {"text": describe(action, board.screen)}) for action in reply.actions)
        return Reply((*([Action("plan", {"steps": plan})] if plan != board.plan else []), *subgoals))


def team_oracle(batched: bool = False) -> TeamOracle:
    """Plays any role of any team, and a single agent on the screen. With `batched`, a form is one turn's subgoals."""
    return TeamOracle(batched)


def _meant(board: Board, screen: str) -> tuple[Action, ...]:
    actions = [ground(subgoal, screen) for subgoal in board.subgoals]
    return tuple(filter(None, actions)) if all(actions) else ()


def _missed(board: Board) -> bool:
    harmless = board.screen == board.before or any(action.name == "open" for action in _meant(board, board.before))
    return harmless and not _as_meant(board)


def _assessment(board: Board) -> str:
    unseen = all(action.name in ("open", "api_call") for action in _meant(board, board.before))
    if board.screen == board.before and not (unseen and _as_meant(board)):
        return "no_change"
    return "success" if _as_meant(board) else "wrong_page"


def _as_meant(board: Board) -> bool:
    """Whether the last move did what its subgoals ask, however it was spelt."""
    assert board.move and board.touched
    meant = _meant(board, board.before)
    if board.move.error or not meant:
        return board.move.reply.actions == meant != ()
    app = SCREENS.get(meant[0].arguments["app"].lower()) if meant[0].name == "open" else None
    if app and app.package != board.touched.package and board.screen.startswith(f"[{app.package}]"):
        return True  # as by its icon
    return [_effect(a, board.touched) for a in board.move.reply.actions] == [_effect(a, board.touched) for a in meant]


def _effect(action: Action, screen: Screen) -> tuple[object, ...]:
    given = ACTIONS.tools[action.name].validate(action.arguments)
    if action.name == "open":
        return "open", given["app"].casefold()
    if action.name == "drag":
        by_points = None not in (given["y"], given["y2"])
        return "drag", ("up" if given["y2"] < given["y"] else "down") if by_points else given["direction"]
    if "element" not in given:
        return action.name, given
    if given["element"] is not None:
        target = screen.numbered(given["element"])
    elif action.name == "type":
        target = next((element for element in screen.elements if element.editable and element.focused), None)
    else:
        target = screen.at(given["x"], given["y"])
    kept = target.text if target and action.name == "type" and not given["clear"] else ""
    return action.name, target and target.number, kept + given.get("text", "")


def _results(task: Task) -> list[tuple[Action, Observation]]:
    """What the solution's calls return on a phone without faults."""
    phone = replace(task, faults=Faults()).phone()
    return [(step.action, phone.step(step.action)) for step in task.solution]


def _plan(task: Task, left: int) -> str:
    """The last steps of the solution, without what a planner cannot know yet.

    So it leaves out the way round an obstacle that has not shown itself, and stops at the first look-up.
    """
    writes = {name for app in task.apps for name, tool in app.tools.items() if tool.writes}
    words, blocked = [], None
    for action, seen in _results(task)[-left:]:
        if blocked:
            blocked = None if action == blocked else blocked
            continue
        words.append(ENDINGS.get(action.name, action.name.replace("_", " ")))
        if action.name not in writes and action.name not in ENDINGS:
            return ", ".join([*words, "then decide"])
        blocked = action if seen.error else None
    return ", ".join(words)


def _remember(context: Context, board: Board) -> Reply:
    """It notes what the solution's look-ups would return, as far as this screen shows it."""
    here = [app for app in context.task.apps if getattr(SCREENS.get(app.name), "package", "") == context.screen.package]
    reads = {name for app in here for name, tool in app.tools.items() if not tool.writes}
    facts = [
        " ".join(element.labels)
        for action, seen in _results(context.task)
        if action.name in reads
        for element in context.screen.elements
        if _shows(element, seen.text)
    ]
    actions = [Action("note", {"text": fact}) for fact in dict.fromkeys(facts) if fact not in board.notes]
    if context.role == "memory" and (board.recalled is None or board.answer):
        actions.append(Action("refresh", {"query": f"{board.goal} {board.answer}".strip()}))
    return Reply(tuple(actions) or (Action("keep"),))


def _shows(element: Element, result: str) -> bool:
    kind = element.resource_id.rpartition("/")[2]
    if kind == "heading":
        return mentions(element.text, result)
    return kind in ("row", "body") and any(mentions(result, x) or mentions(x, result) for x in element.labels)
