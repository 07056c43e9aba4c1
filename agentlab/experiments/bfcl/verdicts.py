"""Whether calls answer a question, by the leaderboard's rules, including the odd ones.

A reason names functions and arguments, and never a value, so that results can be published without BFCL's text.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agentlab.episode import Action, ToolSpec
from agentlab.experiments.bfcl.questions import Allowed, Question

TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
LOOSELY = str.maketrans("'", '"', " ,./-_*^")
# From the worst fault to the slightest.
FAULTS = ("wrong_function", "missing_argument", "unexpected_argument", "wrong_type", "wrong_value")


class Judgement(NamedTuple):
    verdict: str
    reason: str


CORRECT = Judgement("correct", "matches an allowed answer")


def judge(question: Question, calls: Sequence[Action]) -> Judgement:
    if question.category.endswith("irrelevance"):
        return Judgement("needless_call", "no function fits") if calls else Judgement("correct", "rightly made no call")
    if not calls:
        return Judgement("no_call", "the reply holds no call")
    if not question.expected:
        return Judgement("correct", "made a call")
    if len(calls) != len(question.expected):
        return Judgement("wrong_count", f"calls: {len(calls)} made, {len(question.expected)} expected")
    free = list(calls)
    for name, allowed in question.expected:  # each takes the first call that fits it, in any order
        tool = next(tool for tool in question.tools if tool.name == name)
        found = [_judge_call(call, tool, allowed, question.tuples) for call in free]
        if CORRECT not in found:
            return max(found, key=lambda judgement: FAULTS.index(judgement.verdict))
        del free[found.index(CORRECT)]
    return CORRECT


def _judge_call(call: Action, tool: ToolSpec, allowed: Allowed, tuples: frozenset[tuple[str, str]]) -> Judgement:
    if call.name != tool.name:
        return Judgement("wrong_function", f"{tool.name} was not called")
    needed = [*tool.parameters.get("required", ()), *(name for name, options in allowed.items() if "" not in options)]
    if missing := [name for name in needed if name not in call.arguments]:
        return Judgement("missing_argument", f"{tool.name} needs {missing[0]}")
    schemas = tool.parameters.get("properties", {})
    for name, value in call.arguments.items():
        if name not in schemas or name not in allowed:
            shown = name if name in schemas else "an argument that it does not have"
            return Judgement("unexpected_argument", f"{tool.name} was given {shown}")
        value = list(value) if isinstance(value, tuple) and (tool.name, name) in tuples else value
        if fault := _fault(value, schemas[name], allowed[name]):
            return Judgement(fault, f"{name} of {tool.name} has the {fault.replace('_', ' ')}")
    return CORRECT


def _fault(value: Any, schema: dict[str, Any], options: list[Any]) -> str | None:
    kind, answered = _declared(schema), _answered(options)
    item = _declared(schema.get("items")) if kind is list else None
    if kind is float and type(value) is int and abs(value) < 1e308:
        value = float(value)
    if (given := type(value)) is not kind:
        typed = given is answered
    else:
        typed = item is None or any(
            not isinstance(option, list) or all(type(each) in (item, _answered(option)) for each in value)
            for option in options
        )
    if not typed:
        return "wrong_type"
    if answered not in (None, kind):  # the answer names a variable, or departs from the schema, and must be met exactly
        fits = value in options
    elif kind is dict:
        fits = any(_has_fields(value, option) for option in options)
    elif kind is list:
        same = _has_fields if item is dict else _same
        lists = [option for option in options if isinstance(option, list | str)]  # so "" allows an empty list
        fits = any(len(value) == len(option) and all(map(same, value, option)) for option in lists)
    else:
        fits = any(_same(value, option) for option in options)
    return None if fits else "wrong_value"


def _declared(schema: Any) -> type | None:
    return TYPES.get(str(schema.get("type"))) if isinstance(schema, dict) else None


def _answered(options: list[Any]) -> type | None:
    return next((type(option) for option in options if option != ""), None)


def _same(value: Any, option: Any) -> bool:
    """Text is compared loosely, but not inside a list or an object that is itself compared whole."""
    if isinstance(value, str) and isinstance(option, str):
        return value.translate(LOOSELY).lower() == option.translate(LOOSELY).lower()
    return value == option


def _has_fields(value: Any, allowed: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(allowed, dict) or not value.keys() <= allowed.keys():
        return False
    listed = {key: options if isinstance(options, list | str) else [options] for key, options in allowed.items()}
    return all(
        any(_same(value[key], option) for option in options) if key in value else "" in options
        for key, options in listed.items()
    )
