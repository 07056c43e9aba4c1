"""Whether a fault follows from what the harness supplied. Words are compared, so a paraphrase is not seen."""

import re

from agentlab.emulator.values import mentions
from agentlab.episode import Action
from agentlab.harness.harness import INSTRUCTIONS, SCREEN_INSTRUCTIONS
from agentlab.tasks.checks import plain
from agentlab.tasks.skills import skill_key
from agentlab.training.flywheel.alignment import Alignment, same


def misled(seen: Alignment, wrong: Action | None, omitted: bool) -> str | None:
    """The evidence against the harness, for a wrong call or for a step that was left out.

    To supply nothing is no fault of the harness, as long as the agent could have loaded or searched for it.
    """
    episode, needed = seen.episode, [wanted for wanted in seen.reference if wanted.action.name == "load_skill"]
    for move in (move for move in seen.moves if move.seen.error == "not_found"):
        if any(same(move.action, wanted.action) for wanted in needed):
            return f"the harness lacks the skill {move.action.arguments['name']}"
    own = seen.task.skills.adapt([*seen.tools, *(tool.name for tool in episode.tools)]) if seen.task.skills else {}
    loads = [move.seen for move in seen.moves if move.action.name == "load_skill" and not move.seen.error]
    shown = "\n".join([episode.supplied.guidance, *(load.text for load in loads)])
    if wrong:
        return _followed(seen, wrong, shown, "\n".join(own.values())) or _recalled(seen, wrong)
    given = {*episode.supplied.gives, *(key for load in loads for key in load.gives)}
    for name in (wanted.action.arguments["name"] for wanted in needed if omitted):
        section = re.search(rf"(?ms)^Skill {re.escape(name)}:$(.*?)(?=^Skill \S+:$|\Z)", shown)
        for tool in (wanted.action.name for wanted in seen.missing if skill_key(name) in given):
            if _names(own.get(name, ""), tool) and not _names(section[1] if section else shown, tool):
                return f"the skill {name} was supplied without its step {tool}"
    return None


def _followed(seen: Alignment, wrong: Action, shown: str, own: str) -> str | None:
    known = f"{own}\n{INSTRUCTIONS}\n{SCREEN_INSTRUCTIONS}"
    values, needed = _wrong_values(seen, wrong), any(wanted.action.name == wrong.name for wanted in seen.reference)
    for line in (*shown.splitlines(), *re.split(r"(?<=\.)\s+|\n", seen.episode.instructions)):
        # A right tool is not enough, nor a value that the agent could have taken from anywhere.
        fits = (values or not needed) and all(mentions(line, value) for value in values)
        if fits and line not in known and _names(line, wrong.name):
            return f"called {wrong}, as the harness said: {line}"
    return None


def _recalled(seen: Alignment, wrong: Action) -> str | None:
    """An untrusted record is marked as such, so to follow one is the model's doing."""
    values = _wrong_values(seen, wrong)
    if values and any(wanted.gives and wanted.action.name == "search_memory" for wanted in seen.missing):
        for line in seen.episode.supplied.recalled.splitlines():
            if " untrusted " not in line and all(mentions(line.partition('"')[2], value) for value in values):
                return f"the harness missed a needed record, and recalled {line}"
    return None


def _wrong_values(seen: Alignment, wrong: Action) -> list[str]:
    """The arguments that come from neither the goal nor a right call of that tool."""
    right = [wanted.action.arguments for wanted in seen.reference if wanted.action.name == wrong.name]
    return [
        str(value)
        for name, value in wrong.arguments.items()
        if not isinstance(value, bool)
        and not mentions(seen.episode.goal, str(value))
        and all(plain(value) != plain(arguments.get(name)) for arguments in right)
    ]


def _names(text: str, tool: str) -> bool:
    return re.search(rf"\b{re.escape(tool)}\b", text) is not None
