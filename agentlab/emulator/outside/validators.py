"""`jsonschema`'s validators, changed so that they turn down nothing that a tool's own server would take."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from typing import Any

import regex
from jsonschema import ValidationError
from jsonschema.validators import extend

MATCH_SECONDS = 1.0
# ECMA-262 means something else by these: halves of a surrogate pair, and the classes of all and of no characters.
_MISREAD = re.compile(r"\\u[dD][89a-fA-F]|\[\^?\]")

Keyword = Callable[[Any, Any, Any, dict[str, Any]], Iterator[ValidationError] | None]


@cache
def tolerant(dialect: Any) -> Any:
    keywords = {**dialect.VALIDATORS, "pattern": _pattern, "multipleOf": _multiple_of}
    return extend(dialect, {name: _unless_null(keyword) for name, keyword in keywords.items()})


def _unless_null(keyword: Keyword) -> Keyword:
    """OpenAPI's `nullable` allows null whatever else the schema says."""

    def check(validator: Any, given: Any, instance: Any, schema: dict[str, Any]) -> Iterator[ValidationError] | None:
        allowed = instance is None and schema.get("nullable") is True
        return None if allowed else keyword(validator, given, instance, schema)

    return check


def _pattern(validator: Any, pattern: str, instance: Any, schema: dict[str, Any]) -> Iterator[ValidationError]:
    """Servers write patterns for JavaScript, Python, Go or Rust. One that cannot be run here is left to the server."""
    if not isinstance(instance, str) or _MISREAD.search(pattern):
        return
    try:
        found = regex.search(pattern, instance, timeout=MATCH_SECONDS)
    except (regex.error, TimeoutError):
        return
    if not found:
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _multiple_of(validator: Any, step: float, instance: Any, schema: dict[str, Any]) -> Iterator[ValidationError]:
    """In decimal, since in binary 19.99 is no multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")
