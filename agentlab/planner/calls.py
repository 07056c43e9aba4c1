"""Calls as models write them, whatever the call format. Nothing that is written is ever run."""

import ast
import json
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from agentlab.episode import Action, ToolSpec

CUT_OFF = "reply too long"  # the problem of a reply that met its token limit
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
UNREADABLE = (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError)


def checked_call(name: Any, arguments: Any) -> Action:
    """A call that can be stored: it has no NaN and no half of a character. Some models give arguments as JSON text."""
    if isinstance(arguments, str):
        arguments = json.loads(arguments.strip() or "{}")
    if not isinstance(name, str) or not isinstance(arguments, dict | None):
        raise ValueError("a call needs a name and an object of arguments")
    return Action(*json.loads(json.dumps([name, arguments or {}], allow_nan=False, ensure_ascii=False).encode()))


def argument_schemas(name: str, tools: Sequence[ToolSpec]) -> dict[str, Any] | None:
    return next((tool.parameters.get("properties", {}) for tool in tools if tool.name == name), None)


def expression(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):  # of odd escapes in a model's text
        return ast.parse(text, mode="eval").body


def python_call(node: ast.expr, names: Iterable[str] = ()) -> Action:
    """Arguments by position take `names`, and are dropped where those run out."""
    if not isinstance(node, ast.Call):
        raise ValueError("not a call")
    given = [*zip(names, node.args, strict=False), *((str(word.arg), word.value) for word in node.keywords)]
    return Action(ast.unparse(node.func), {name: python_value(value) for name, value in given})


def python_value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.List(elts=items):
            return [python_value(item) for item in items]
        case ast.Tuple(elts=items):
            return tuple(python_value(item) for item in items)
        case ast.Dict(keys=keys, values=values):
            return {python_value(key): python_value(value) for key, value in zip(keys, values, strict=True)}
        case ast.UnaryOp(op=op, operand=operand):
            return _arithmetic(op, python_value(operand))
        case ast.BinOp(op=op, left=left, right=right):
            return _arithmetic(op, python_value(left), python_value(right))
        case ast.Name() | ast.Call() | ast.Subscript() | ast.Constant():
            return ast.unparse(node)
    raise ValueError("not a value")


def _arithmetic(op: ast.AST, *numbers: Any) -> int | float:
    if type(op) not in OPERATORS or not all(isinstance(number, int | float) for number in numbers):
        raise ValueError("not arithmetic")
    float(OPERATORS[type(op)](*map(float, numbers)))  # overflows at once where whole numbers would grow for ever
    return OPERATORS[type(op)](*numbers)
