"""The mistakes that a demonstrator can make in place of a right call. They come from the tools' schemas, so they
serve any suite."""

import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from agentlab.emulator import Phone, changes
from agentlab.episode import Action

SYNONYMS = {"add": "create", "find": "search", "delete": "remove", "list": "show", "send": "write", "get": "read"}


class Mistake(NamedTuple):
    kind: str
    action: Action | None  # None is a reply without a call
    undo: Action | None = None


def choose_mistake(rng: random.Random, phone: Phone, right: Action, ends: bool) -> Mistake:
    """One of the kinds that this call allows, each as likely as the others."""
    verb, _, noun = right.name.partition("_")
    name = f"{SYNONYMS.get(verb, 'do')}_{noun or verb}"
    options = [Mistake("no_call", None)]
    if name not in phone.registry:
        options.append(Mistake("unknown_tool", Action(name, right.arguments)))
    if right.name not in phone.registry:  # the harness serves it, and each such action needs its one argument
        options.append(Mistake("missing_argument", Action(right.name)))
    elif right.arguments and not ends:
        short = Action(right.name, dict(list(right.arguments.items())[:-1]))
        if phone.fork().step(short).error:
            options.append(Mistake("missing_argument", short))
        key = rng.choice(list(right.arguments))
        value = right.arguments[key]
        garbled = _with(right, key, value + 100 if isinstance(value, int) else str(value)[:-1])
        if phone.fork().step(garbled).error:
            options.append(Mistake("bad_value", garbled))
        if others := _other_values(phone, right, key):
            wrong = _with(right, key, rng.choice(others))
            if not phone.registry[right.name].writes:
                options.append(Mistake("wrong_lookup", wrong))
            elif not phone.faults.lost and (undo := _undo(phone, wrong)):
                options.append(Mistake("wrong_write", wrong, undo))
    return rng.choice(options)


def _with(action: Action, key: str, value: Any) -> Action:
    return Action(action.name, {**action.arguments, key: value})


def _other_values(phone: Phone, action: Action, key: str) -> list[Any]:
    """Values that the parameter could plausibly have had."""
    schema = phone.registry[action.name].spec.parameters["properties"][key]
    stored = [record[key] for table in phone.state.values() for record in table.values() if key in record]
    right = str(action.arguments[key])
    return [value for value in schema.get("enum") or stored if right not in str(value).split() and str(value) != right]


def _undo(phone: Phone, wrong: Action) -> Action | None:
    """A call that puts the phone back as it was before the wrong write, if there is one."""
    after = phone.fork()
    if after.step(wrong).error or len(made := changes(phone.state, after.state)) != 1:
        return None

    def candidates() -> Iterator[Action]:
        change = made[0]
        for name, tool in phone.registry.items():
            if tool.writes and list(tool.spec.parameters["properties"]) == ["id"]:
                yield Action(name, {"id": change.key})
        for key, value in wrong.arguments.items():
            if isinstance(value, bool):
                yield _with(wrong, key, not value)

    for undo in candidates():
        trial = after.fork()
        if not trial.step(undo).error and not changes(phone.state, trial.state):
            return undo
    return None
