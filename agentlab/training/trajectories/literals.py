"""Values that are written in text, as JSON or as Python prints them. Text is parsed, and never run."""

import ast
import json
import re
import warnings
from typing import Any

from agentlab.errors import InputError
from agentlab.files import too_deep

UNREADABLE = object()
MAX_PYTHON = 2**20  # characters, since a syntax tree is hundreds of times the size of its text
JSON_WORDS = {"true": True, "false": False, "null": None}
_TOKEN = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|[()\[\]{},]""", re.DOTALL)


def decoded(value: Any) -> Any:
    """What text holds, in JSON's types, or `UNREADABLE`. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    for read in (lambda text: json.loads(text, strict=False), _python):
        try:
            found = read(value)
            json.dumps(found, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            continue
        return UNREADABLE if too_deep(found) else found
    return UNREADABLE


class _JsonWords(ast.NodeTransformer):
    """Datasets mix the two notations within one value."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(JSON_WORDS[node.id]) if node.id in JSON_WORDS else node


def _python(text: str) -> Any:
    if len(text) > MAX_PYTHON:
        raise ValueError("too long")
    with warnings.catch_warnings(action="ignore"):  # of odd escapes
        tree = ast.parse(text.strip(), mode="eval")
    return json.loads(json.dumps(ast.literal_eval(_JsonWords().visit(tree))))


def enclosed(text: str, start: int) -> tuple[list[str], int] | None:
    """The items in the bracket that opens at `start`, and where it ends. None if it never closes."""
    items, begin, depth = [], start + 1, 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0 or (depth == 1 and token[0] == ","):
            items.append(text[begin : token.start()].strip())
            begin = token.end()
        if depth == 0:
            return list(filter(None, items)), token.end()
    return None


def between(text: str, tag: str) -> tuple[str, list[str]]:
    """The text outside these tags, and what each pair holds. Some Hermes records spell their newlines out."""
    outside, *pieces = text.split(f"<{tag}>")
    closed = [piece.partition(f"</{tag}>") for piece in pieces]
    bodies = [body.strip().removeprefix("\\n").removesuffix("\\n").strip() for body, _, _ in closed]
    return "".join([outside, *(after for _, _, after in closed)]).strip(), bodies


def keys_of(value: Any, what: str) -> dict[str, Any]:
    """Null counts as missing, since a table gives each row the columns of all the others."""
    if not isinstance(value := decoded(value), dict):
        raise InputError(f"{what} must be a JSON object")
    return {key: each for key, each in folded(value).items() if each is not None}


def folded(value: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): each for key, each in value.items()}


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
