"""Hints from a success guide rollouts on a hard task, and are taken out again before training."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

from agentlab.episode import Action, Episode, Reply, Supplied
from agentlab.errors import InputError
from agentlab.harness import recall
from agentlab.harness.harness import by_team
from agentlab.harness.loop import replay
from agentlab.tasks import Task
from agentlab.tasks.memories import TABLE
from agentlab.tasks.skills import skill_key

LABEL = "Hint: "


def hint(success: Episode) -> str:
    """The tools of its good, unmasked calls, in order. Without their arguments it gives no answer away."""
    if not success.success:
        raise InputError(f"{success.template or success.goal}: a hint comes from a success, and this episode is none")
    team = by_team(success)
    return ", ".join(
        action.name
        for turn in success.turns
        if not turn.masked and (team or turn.parent is None)
        for action, seen in zip(turn.reply.actions, turn.told, strict=False)
        if not seen.error and not seen.internal
    )


def hinted(task: Task, hint: str) -> Task:
    line = " ".join(hint.split())
    return replace(task, goal=f"{task.goal}\n{LABEL}{line}") if line else task


def unhinted(episode: Episode, task: Task) -> Episode:
    """The episode as if it had been played on `task`, the plain one.

    It is judged again. A success can become a failure, as when only the hint's words recalled a record that it needed.
    """
    given = episode.goal.removeprefix(f"{task.goal}\n{LABEL}")
    same = (episode.template, episode.task_seed) == (task.template, task.seed)
    if same and episode.goal == task.goal:
        return episode
    if not same or given == episode.goal:
        raise InputError(f"{episode.template}, seed {episode.task_seed}: it was not played on this task with a hint")
    turns = tuple(replace(turn, reply=_plain_reply(turn.reply, given)) for turn in episode.turns)
    plain = replace(episode, goal=task.goal, turns=turns, supplied=_plain_supplied(episode.supplied, task))
    again = replay(task, plain)
    turns = tuple(replace(new, masked=old.masked) for new, old in zip(again.turns, turns, strict=False))
    return replace(again, turns=turns, metadata={**episode.metadata, "hinted": True})


def _plain_reply(reply: Reply, given: str) -> Reply:
    """A reply without `text` is written again from its parts."""
    actions = tuple(Action(action.name, _without(action.arguments, given)) for action in reply.actions)
    plain = replace(reply, actions=actions, tokens=None, reasoning="")
    thought = "" if _tells(reply.thought, given) else reply.thought
    if actions == reply.actions and thought == reply.thought and not _tells(reply.text or "", given):
        return plain
    return replace(plain, thought=thought, text=None, problem="" if _tells(reply.problem, given) else reply.problem)


def _tells(text: str, given: str) -> bool:
    """Whether it speaks of a hint, or quotes as much of this one as two of its tools in a row."""
    quotes = [rf"\b{re.escape(a)}\W+(?:(?:and|then)\W+)*{re.escape(b)}\b" for a, b in pairwise(given.split(", "))]
    return bool(re.search("|".join([r"\bhint", *quotes]), text, re.IGNORECASE))


def _without(value: Any, given: str) -> Any:
    """An agent may pass its whole request on, as to a sub-agent. Other words in arguments are the task's own."""
    if isinstance(value, dict):
        return {name: _without(item, given) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(item, given) for item in value]
    if not isinstance(value, str):
        return value
    label = f"(?:{LABEL}){'?' * (', ' in given)}"  # one tool's name alone is no quotation
    return re.sub(rf"\s*{label}{re.escape(given)}", "", value, flags=re.IGNORECASE)


def _plain_supplied(supplied: Supplied, task: Task) -> Supplied:
    """The harness searched memory with the hinted goal. Where that found nothing, the plain goal's words find none."""
    if not supplied.recalled:
        return supplied
    if supplied.user_memory:
        raise InputError(f"{task.template}: the hint took part in a search of a user's memory, which cannot be redone")
    found = recall.shown(recall.search_table(task.state.get(TABLE, {}), task.goal))
    skills = tuple(key for key in supplied.gives if key.startswith(skill_key("")))
    return replace(supplied, recalled=found.text if found.gives else "", gives=(*skills, *found.gives))
