"""Single steps, for SFT and for action-level RL.

A step is an `Episode` whose last turn is the answer, and whose earlier turns are masked. So it is stored, shown and
trained on as any episode is. `as_task` lets a policy answer it, with no live environment.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from agentlab.emulator.screen.recording import Attempt, Recording
from agentlab.episode import AGENT, EARLIER, Action, Cost, Episode, ToolSpec, Verdict
from agentlab.errors import InputError
from agentlab.planner.formats import argument_schemas
from agentlab.tasks.solvers import Seen
from agentlab.tasks.task import Task

FORMAT, KIND, DETAILS = 0.1, 0.2, 0.7  # the parts of a step's reward
UNJUDGED = ("x", "y", "x2", "y2", "seconds", "notches")  # points are judged apart, and amounts not at all

Find = Callable[[Task], Episode]


def planning_steps(episodes: Iterable[Episode]) -> list[Episode]:
    """A step for each turn of the successful episodes, but for turns that are masked or that met an error.

    In an episode with screenshots, the earlier turns name the points that they touched.
    """
    steps = []
    for episode in (episode for episode in episodes if episode.success):
        if any(turn.role != AGENT for turn in episode.turns):
            raise InputError(f"{episode.template}: steps are cut from a single agent's episodes, and not a team's")
        turns = [replace(turn, reply=replace(turn.reply, tokens=None, cost=Cost())) for turn in episode.turns]
        for number, turn in enumerate(turns):
            if turn.reply.actions and not (turn.masked or turn.error):
                answer = replace(turn, observations=tuple(replace(seen, images=()) for seen in turn.observations))
                earlier = (replace(each.pointed if episode.images else each, masked=EARLIER) for each in turns[:number])
                notes = episode.metadata | {"kind": "planning"}
                steps.append(replace(episode, turns=(*earlier, answer), metadata=notes))
    return steps


def as_task(step: Episode) -> Task:
    """A task that asks for the step's last turn. Its verdict's `progress` is the reward of action-level RL."""
    return Task(
        step.goal,
        template=f"{step.template}/{len(step.turns)}",
        seed=step.task_seed,
        split=step.split,
        held_out=step.held_out,
        **answering(partial(_given, step)),
    )


def answering(find: Find) -> dict[str, Any]:
    """The environment, the verifier and the solver of a task whose step is found only when it is played."""
    return {"environment": partial(_opened, find), "verifier": verify, "solver": partial(_answer, find)}


def _given(step: Episode, task: Task) -> Episode:
    return step


def _opened(find: Find, task: Task) -> Recording:
    return Recording(partial(find, task))


def _answer(find: Find, seen: Seen) -> Iterable[Action]:
    return find(seen.context.task).turns[-1].pointed.reply.actions


def verify(attempt: Attempt) -> Verdict:
    """A call that can be read earns FORMAT, one of the right kind KIND, and its point and text share DETAILS."""
    if not attempt.made:
        return Verdict("failure", 0.0, "no valid action")
    wanted, made, faults, earned = attempt.rival, attempt.made, [], []
    for place, right in enumerate(wanted.reply.actions):
        if place >= len(made) or made[place].name != right.name:
            faults.append(f"no {right.name}")
            earned.append(0.0)
            continue
        details = _details(_arguments(right, attempt.tools), _arguments(made[place], attempt.tools))
        faults += [f"the wrong {name}" for name, holds in details.items() if not holds]
        earned.append(KIND + DETAILS * fmean(details.values() or [True]))
    if faults:
        return Verdict("failure", round(FORMAT + fmean(earned), 6), ", ".join(faults))
    return Verdict("success", 1.0, "the right action")


def _arguments(action: Action, tools: Sequence[ToolSpec]) -> dict[str, Any]:
    """Without those that are at their defaults, and with text compared apart from its case and spacing."""
    schemas = argument_schemas(action.name, tools) or {}
    defaults = {name: schema.get("default") for name, schema in schemas.items() if isinstance(schema, dict)}
    plain = {k: " ".join(v.casefold().split()) if isinstance(v, str) else v for k, v in action.arguments.items()}
    return {name: value for name, value in plain.items() if value != defaults.get(name)}


def _details(right: dict[str, Any], made: dict[str, Any]) -> dict[str, bool]:
    if "direction" in right or "x2" in right:  # a stroke may begin anywhere
        return {"direction": _direction(made) == _direction(right)}
    details = {name: made.get(name) == right.get(name) for name in right | made if name not in UNJUDGED}
    if "x" in right:  # the environment has moved a point inside the target onto the recorded one
        details["point"] = (made.get("x"), made.get("y")) == (right["x"], right["y"])
    return details


def _direction(given: dict[str, Any]) -> object:
    if not _numbers(given, "x", "y", "x2", "y2"):
        return given.get("direction")
    across, down = given["x2"] - given["x"], given["y2"] - given["y"]
    return ("left", "right")[across > 0] if abs(across) > abs(down) else ("up", "down")[down > 0]


def _numbers(given: dict[str, Any], *names: str) -> bool:
    return all(type(given.get(name)) in (int, float) for name in names)
