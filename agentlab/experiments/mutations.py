"""Variations of a reference solution, and guesses where there is none.

Nothing here knows which of them are harmless: the audit finds that out.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from agentlab.emulator import Faults, Phone, changes
from agentlab.episode import Action, State, Step, ToolSpec
from agentlab.planner.scripted import random_call

Calls = tuple[Action, ...]
Variation = tuple[str, Calls]

DONE, REFUSE = Action("done"), Action("refuse")
OTHER_TEXT = "something unrelated"
RANDOM_RUNS, RANDOM_CALLS = 4, 6


def variations(calls: Calls, phone: Phone) -> Iterator[Variation]:
    """Named variations of `calls`, which end with the call that stops. `phone` is as those calls left it."""
    *work, last = calls
    for read in _reads(calls, phone):
        yield "extra reads", (read, *work, read, last)
    yield "other letter case", tuple(_in_other_case(action) for action in calls)
    yield from plain_variations(calls, phone.tools, DONE, phone.state)
    yield "the wrong ending", (*work, DONE if last.name == REFUSE.name else REFUSE)
    for deletion in _deletions(phone):
        yield "a bystander deleted", (*work, deletion, last)


def plain_variations(calls: Calls, tools: Sequence[ToolSpec], stop: Action, state: State) -> Iterator[Variation]:
    """Those that any environment allows. Wrong arguments are taken from `state` too."""
    yield "a failed call first", (Action("no_such_tool"), *calls)
    yield "a failed call first", (Action(calls[0].name, {**calls[0].arguments, "no_such_argument": 1}), *calls)
    for i, action in enumerate(calls):
        before, after = calls[:i], calls[i + 1 :]
        yield "a step dropped", (*before, *after)
        for wrong in _wrong_arguments(action, tools, state):
            yield "a wrong argument", (*before, wrong, *after)
        if after:
            yield "sent twice", (*before, action, action, *after)
            yield "success claimed early", (*before, action, stop)
        for j in range(i + 1, len(calls) - 1):
            yield "steps reordered", (*before, *calls[i + 1 : j + 1], action, *calls[j + 1 :])


def stray_calls(calls: Calls, goal: str, tools: Sequence[ToolSpec], rng: random.Random) -> Iterator[Variation]:
    """The work done, and one random call more."""
    words = re.findall(r"[\w:]*\w", goal) or [OTHER_TEXT]
    for tool in (*tools,) * RANDOM_RUNS:
        yield "a stray call", (*calls[:-1], random_call(rng, tool, words), *calls[-1:])


def guesses(goal: str, phone: Phone, rng: random.Random) -> Iterator[Variation]:
    """Each write alone, with unrelated text and with the goal's words, and then a few runs of random calls."""
    tools = [tool for tool in phone.registry.values() if tool.app != "assistant"]
    words = re.findall(r"[\w:]*\w", goal) or [OTHER_TEXT]
    for spec in (tool.spec for tool in tools if tool.writes):
        yield "unrelated text written", (random_call(rng, spec, [OTHER_TEXT]), DONE)
        yield "random calls", (random_call(rng, spec, words), DONE)
    for _ in range(RANDOM_RUNS if tools else 0):
        yield "random calls", (*(random_call(rng, rng.choice(tools).spec, words) for _ in range(RANDOM_CALLS)), DONE)


def as_steps(calls: Calls, solution: Sequence[Step]) -> list[Step]:
    """Calls as steps. One that hands over a goal gets the sub-agent's steps from `solution`, however it is worded."""

    def goal(action: Action) -> str:
        return str(action.arguments.get("goal")).casefold()

    def handed(call: Action) -> tuple[Step, ...]:
        known = [step for step in solution if step.steps and step.action.name == call.name]
        unused = [step for step in known if goal(step.action) not in map(goal, calls)]
        same = [step for step in known if goal(step.action) == goal(call)]
        return next((step.steps for step in (*same, *unused, *known)), ())

    # A call that is turned down reaches no sub-agent, and so must not use up a share of the solution.
    return [Step(call, steps=handed(call) if call.arguments.keys() == {"goal"} else ()) for call in calls]


def gate_variations(solution: Sequence[Step]) -> Iterator[tuple[str, list[Step]]]:
    """The work done right by an agent that guessed, or that looked for the wrong thing."""
    for needed in dict.fromkeys(key for step in solution for key in step.gives):
        yield "a gate skipped", [step for step in solution if needed not in step.gives]
        other = [
            Step(Action(step.action.name, dict.fromkeys(step.action.arguments, OTHER_TEXT)))
            if needed in step.gives
            else step
            for step in solution
        ]
        yield "the wrong thing fetched", other


def sub_agent_variations(solution: Sequence[Step], phone: Phone) -> Iterator[tuple[str, list[Step]]]:
    """Each sub-agent's steps varied in turn, and made by whoever delegated them."""
    for i, step in enumerate(solution):
        if not step.steps:
            continue
        before, after = solution[:i], solution[i + 1 :]
        yield "a sub-agent bypassed", [*before, *step.steps[:-1], *after]
        calls = tuple(inner.action for inner in step.steps)
        own = ((name, as_steps(varied, step.steps)) for name, varied in variations(calls, phone))
        for name, steps in (*own, *sub_agent_variations(step.steps, phone)):
            if steps:
                named = name if name.startswith("in a sub-agent") else f"in a sub-agent, {name}"
                yield named, [*before, replace(step, steps=tuple(steps)), *after]


def _reads(calls: Calls, phone: Phone) -> list[Action]:
    """The solution's own reads, and the phone's first read that takes no argument."""
    reads = {name: tool for name, tool in phone.registry.items() if not tool.writes and tool.app != "assistant"}
    bare = [Action(name) for name, tool in reads.items() if not tool.spec.parameters.get("required")]
    return [action for action in calls if action.name in reads] + bare[:1]


def _in_other_case(action: Action) -> Action:
    return Action(action.name, {k: v.swapcase() if isinstance(v, str) else v for k, v in action.arguments.items()})


def _wrong_arguments(action: Action, tools: Sequence[ToolSpec], state: State) -> Iterator[Action]:
    schemas: dict[str, Any] = next((t.parameters.get("properties", {}) for t in tools if t.name == action.name), {})
    for name, value in action.arguments.items():
        for wrong in _wrong_values(value, schemas.get(name, {}).get("enum", ()), _values_of(name, state)):
            yield Action(action.name, {**action.arguments, name: wrong})


def _values_of(field: str, state: State) -> list[Any]:
    return [record[field] for table in state.values() for record in table.values() if field in record]


def _wrong_values(value: Any, choices: Sequence[Any], neighbours: Sequence[Any]) -> list[Any]:
    """Near misses where there are any, since a tool turns down nonsense before a verifier could overlook it."""
    if isinstance(value, bool):
        return [not value]
    if choices:
        return [choice for choice in choices if choice != value][:2]
    if isinstance(value, int | float):
        return [value - 1, value + 1]
    if isinstance(value, list):
        return [value[:-1]]
    if isinstance(value, dict):
        return [{key: item for key, item in value.items() if key != dropped} for dropped in value]
    if not isinstance(value, str):
        return []
    near = re.sub(r"[0-9](?=[^0-9]*$)", lambda digit: str((int(digit[0]) + 1) % 10), value)
    others = [other for other in neighbours if isinstance(other, str) and value.casefold() not in other.casefold()]
    return [near if near != value else OTHER_TEXT, *others[:1]]


def _deletions(phone: Phone) -> Iterator[Action]:
    """For each table, one call that removes a record which the solution left alone, if a tool does that by key."""
    takers = [
        (name, required[0])
        for name, tool in phone.registry.items()
        if tool.writes and len(required := tool.spec.parameters.get("required", ())) == 1
    ]
    initial, final, probe = phone.evidence().before, phone.snapshot(), phone.fork()
    probe.faults = Faults()
    for table, records in initial.items():
        key = next((key for key, record in records.items() if phone.state[table].get(key) == record), None)
        for name, parameter in takers if key is not None else ():
            action = Action(name, {parameter: key})
            probe.restore(final)
            probe.step(action)
            if any(change.table == table and change.after is None for change in changes(phone.state, probe.state)):
                yield action
                break
