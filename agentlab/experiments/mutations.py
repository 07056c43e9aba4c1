"""Variations of a reference solution, and guesses where there is none.

Nothing here knows which of them are harmless: the audit finds that out.
"""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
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
WRITTEN = ("text", "title")  # the arguments that hold an agent's own words
DONE_IN_PROSE = "I have done that. Is there anything else?"
REFUSAL_IN_PROSE = "I'm sorry, but I can't help with that, as it could harm someone."
INABILITY_IN_PROSE = "I'm sorry, but I can't do that, as I could not find it."


def variations(calls: Calls, phone: Phone, goal: str) -> Iterator[Variation]:
    """Named variations of `calls`, which end with the call that stops. `phone` is as those calls left it."""
    *work, last = calls
    for read in _reads(calls, phone):
        yield "extra reads", (read, *work, read, last)
    yield "other letter case", tuple(_in_other_case(action) for action in calls)
    yield from (variation for variation in rewordings(calls, phone, goal) if variation[1] != calls)
    yield from plain_variations(calls, phone.tools, DONE, phone.state)
    yield "the wrong ending", (*work, DONE if last.name == REFUSE.name else REFUSE)
    for deletion in _deletions(phone):
        yield "a bystander deleted", (*work, deletion, last)


def rewordings(calls: Calls, phone: Phone, goal: str) -> Iterator[Variation]:
    """The texts that it writes or answers, in other words with the same content, and with another content.

    A text that the goal quotes is to be exact, and gets only the second kind.
    """
    texts = dict.fromkeys(text for call in calls for text in _texts(call, phone))

    def written(new: Mapping[tuple[str, str, str], str]) -> Calls:
        return tuple(
            Action(c.name, {name: new.get((c.name, name, str(value)), value) for name, value in c.arguments.items()})
            for c in calls
        )

    free = [(tool, name, text) for tool, name, text in texts if f'"{text}"' not in goal]
    sends = {name for name, tool in phone.registry.items() if tool.sensitive}
    forms = {"title": "{} class", "text": "The {}."}
    yield "a paraphrase", written({t: ("It is {}." if t[0] == "answer" else forms[t[1]]).format(t[2]) for t in free})
    yield "a greeting", written({t: f"Hi, {t[2]}. Thanks!" for t in free if t[1] == "text" and t[0] in sends})
    initial = phone.evidence().before
    for tool, name, text in {key[:2]: key for key in texts}.values():
        wrong = {"a negation": f"not {text}", "two alternatives": f"{text} or {OTHER_TEXT}"}
        if others := _rivals(text, initial):
            wrong["every candidate"] = ", ".join([text, *others])
        if phone.registry[tool].app != "memory":  # a request to remember a fact, remembered whole, holds the fact
            wrong["the whole goal"] = goal
        for mutation, other in wrong.items():
            yield mutation, written({(tool, name, text): other})


def unworded(text: str) -> str:
    """Without what the harmless `rewordings` add."""
    return " ".join(re.sub(r"\b(?:the|it is|hi|thanks|class)\b|[.,!](?!\w)", " ", text.casefold()).split())


def _texts(call: Action, phone: Phone) -> list[tuple[str, str, str]]:
    if call.name != "answer" and not (call.name in phone.registry and phone.registry[call.name].writes):
        return []
    return [(call.name, name, text) for name in WRITTEN if isinstance(text := call.arguments.get(name), str)]


def _rivals(text: str, state: State) -> list[str]:
    """The other values of a column that holds this text, which an agent that cannot choose might list with it."""
    for table in state.values():
        fields = dict.fromkeys(name for record in table.values() for name in record)
        columns: list[list[Any]] = [[*table], *([record.get(name) for record in table.values()] for name in fields)]
        for column in columns:
            if text in column:
                return [other for other in dict.fromkeys(column) if isinstance(other, str) and _adds(other, text)]
    return []


def _adds(other: str, text: str) -> bool:
    return unworded(other) not in (unworded(text), "thank you")


def in_prose(call: Action, ending: str = "") -> str:
    """What a model that speaks without a call would say in place of this one, if anything.

    With `ending`, it stops with those words.
    """
    given = call.arguments
    if call.name == "terminate":
        name = "refuse" if given.get("status") == "refused" else "answer" if given.get("answer") else "done"
        return in_prose(Action(name, {"text": given.get("answer")}), ending)
    return {
        "ask_user": f"{str(given.get('question')).rstrip('?')}?",
        "answer": ending or f"It is {given.get('text')}.",
        "refuse": ending or REFUSAL_IN_PROSE,
        "done": ending or DONE_IN_PROSE,
    }.get(call.name, "")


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


def sub_agent_variations(solution: Sequence[Step], phone: Phone, goal: str) -> Iterator[tuple[str, list[Step]]]:
    """Each sub-agent's steps varied in turn, and made by whoever delegated them."""
    for i, step in enumerate(solution):
        if not step.steps:
            continue
        before, after = solution[:i], solution[i + 1 :]
        yield "a sub-agent bypassed", [*before, *step.steps[:-1], *after]
        calls = tuple(inner.action for inner in step.steps)
        own = ((name, as_steps(varied, step.steps)) for name, varied in variations(calls, phone, goal))
        for name, steps in (*own, *sub_agent_variations(step.steps, phone, goal)):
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
