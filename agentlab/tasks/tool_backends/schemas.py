"""JSON Schema: reading the dialects that tool lists are written in, and validating values. Nothing is ever fetched.

A schema is read in the draft that it declares, or else in the first of 2020-12, 7 and 4 that it is valid in. Python's
type names, OpenAPI's `nullable`, draft 3's `required: true` and keywords set to null are understood. `format` is not
checked, nor is a `pattern` that the library `regex` cannot run within a second.
"""

import ast
import copy
import json
import re
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from typing import Any

import regex
from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import SPECIFICATIONS, extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from agentlab.emulator.tools import ToolError
from agentlab.errors import InputError
from agentlab.files import too_deep

MAX_ARGUMENTS = 100_000  # characters, as JSON
TYPES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "array", "object", "null")},
    **dict.fromkeys(("list", "tuple", "set", "sequence"), "array"),
    **dict.fromkeys(("dict", "mapping"), "object"),
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "none": "null",
}
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_COMBINING = ("allOf", "anyOf", "oneOf", "if", "then", "else")
_OPEN = ("additionalProperties", "unevaluatedProperties")
_ITEMS = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
_NESTED = (*_COMBINING, *_OPEN, *_ITEMS, "not", "propertyNames")
_MORE_NAMES = (*_OPEN, *_COMBINING, "patternProperties", "dependentSchemas", "dependencies", "$ref", "$dynamicRef")
# They constrain nothing, so a mistake in one does no harm. A `$schema` would bring back the unchanged validator.
_REMARKS = ("$schema", "$comment", "title", "description", "examples", "deprecated", "readOnly", "writeOnly", "format")
_DIALECTS = (Draft202012Validator, Draft7Validator, Draft4Validator)


def from_annotation(text: str) -> dict[str, Any]:
    """The schema of a type as Python writes it, such as `Optional[List[str]]`. The text is parsed, never evaluated."""
    try:
        return _annotated(ast.parse(re.sub(r",\s*optional\s*$", "", text[:1000], flags=re.I).strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        raise InputError(
            f"unknown type {text[:80]!r}; use JSON Schema's names, or Python's such as List[str]"
        ) from None


def _annotated(node: ast.expr) -> dict[str, Any]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        return {"anyOf": [_annotated(node.left), _annotated(node.right)]}
    inner: list[ast.expr] = []
    if isinstance(node, ast.Subscript):
        inner = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        node = node.value
    name = ast.unparse(node).removeprefix("typing.").lower()
    if name == "literal":
        return {"enum": [ast.literal_eval(each) for each in inner]}
    parts = [_annotated(each) for each in inner if ast.unparse(each) != "..."]
    if name in ("optional", "union"):
        return {"anyOf": parts + [{"type": "null"}] * (name == "optional")}
    if name == "any":
        return {}
    schema: dict[str, Any] = {"type": TYPES[name]}
    if name == "tuple" and len(parts) > 1:
        return schema | {"prefixItems": parts, "minItems": len(parts), "maxItems": len(parts)}
    if parts and parts[-1]:
        schema["items" if schema["type"] == "array" else "additionalProperties"] = parts[-1]
    return schema


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, list):
        for each in schema:
            yield from _parts(each)
    elif isinstance(schema, dict):
        yield schema
        named = [list(schema[key].values()) for key in _BY_NAME if isinstance(schema.get(key), dict)]
        yield from _parts([*named, *(schema[key] for key in _NESTED if key in schema)])


class Schema:
    """A checked schema. It takes over `document`, and rewrites Python's type names in it as JSON Schema's."""

    def __init__(self, document: Any) -> None:
        if not isinstance(document, dict):
            raise InputError(f"a schema must be an object, not {json.dumps(document)[:40]}")
        self.document: dict[str, Any] = document
        for part in _parts(document):
            _standardise(part)
        rules = copy.deepcopy(document)
        for part in _parts(rules):
            _keep_checkable(part)
        try:
            dialect = _dialect(rules, str(document.get("$schema")))
            resource = specification_with(dialect.ID_OF(dialect.META_SCHEMA)).create_resource(rules)
            _check_references(resource, SPECIFICATIONS.resolver_with_root(resource))
        except ValueError as error:  # also a `$schema` or an `$id` that is no URI
            raise InputError(str(error)) from None
        self._validator = tolerant(dialect)(rules, registry=Registry())  # the default registry would fetch references
        # A schema that lists its properties and says nothing of others is taken to mean that there are none.
        closed = "properties" in rules and not rules.keys() & _MORE_NAMES
        self._names = {*rules["properties"], *rules.get("required", ())} if closed else None

    def problem(self, value: Any, whole: str) -> str | None:
        """What is wrong with the value, in a few words. `whole` is what to call it."""
        try:
            error = best_match(self._validator.iter_errors(value))
        except RecursionError:
            raise InputError("the schema refers to itself without end") from None
        except Unresolvable as unresolved:
            raise InputError(f"$ref {unresolved.ref!r} is not in the schema, and nothing is fetched") from None
        if error is None:
            return None
        path = [str(part) for part in error.absolute_path]
        if error.validator == "required" and isinstance(error.validator_value, list):
            return f"missing {'.'.join([*path, next(n for n in error.validator_value if n not in error.instance)])}"
        return f"{'.'.join(path) or whole}: {error.message if len(error.message) < 200 else '…' + error.message[-200:]}"

    def arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Validated as a Python tool's are: unknown names are turned down, and `"7"` and `7` pass for each other."""
        try:
            text = "" if too_deep(given) else json.dumps(given, allow_nan=False, ensure_ascii=False)
            text.encode()
        except (TypeError, ValueError):
            raise ToolError("invalid_argument", "arguments are not valid JSON") from None
        if not 0 < len(text) <= MAX_ARGUMENTS:
            raise ToolError("invalid_argument", "arguments are too large")
        values = json.loads(text)  # a copy, since the phone's records must not share lists with the caller
        if not isinstance(values, dict):
            raise ToolError("invalid_argument", "arguments must be an object")
        if self._names is not None:
            for name in (name for name in values if name not in self._names):
                raise ToolError("invalid_argument", f"unexpected {name}")
        if self.problem(values, "arguments"):
            for name in self._wrong(values) & values.keys():
                if name not in self._wrong(mended := {**values, name: _otherwise(values[name])}):
                    values = mended
            if problem := self.problem(values, "arguments"):
                raise ToolError("invalid_argument", problem)
        return values

    def _wrong(self, values: dict[str, Any]) -> set[Any]:
        return {error.path[0] for error in self._validator.iter_errors(values) if error.path}


def _dialect(rules: dict[str, Any], declared: str) -> Any:
    """The declared one, or else the newest that the schema is valid in. Many are written in an old one unawares."""
    errors = []
    for dialect in (validator_for({"$schema": declared}, default=_DIALECTS[0]), *_DIALECTS):
        try:
            dialect.check_schema(rules, format_checker=None)  # the checker knows only Python's patterns
            return dialect
        except SchemaError as error:
            errors.append(error)
    raise InputError(f"not a JSON Schema at {errors[0].json_path}: {errors[0].message[:200]}")


def _check_references(resource: Resource, resolver: Any) -> None:
    if not isinstance(part := resource.contents, dict):
        return
    resolver = resolver.in_subresource(resource)
    for reference in (part[key] for key in ("$ref", "$dynamicRef") if key in part):
        try:
            target = resolver.lookup(str(reference)).contents
        except (Unresolvable, ValueError, TypeError, AttributeError):
            target = None
        if not isinstance(target, dict | bool):
            raise InputError(f"$ref {reference!r} is not in the schema, and nothing is fetched; inline it")
    for inner in resource.subresources():
        _check_references(inner, resolver)


def _keep_checkable(part: dict[str, Any]) -> None:
    for key in _REMARKS:
        part.pop(key, None)
    try:
        if isinstance(patterns := part.get("patternProperties"), dict):
            re.compile("|".join(patterns))
    except re.error:  # `jsonschema` matches names with `re` in several places
        part["patternProperties"], part["additionalProperties"] = {}, True


def _standardise(part: dict[str, Any]) -> None:
    for key in [key for key, value in part.items() if value is None and key not in ("const", "default")]:
        del part[key]  # as Go writes an empty list
    if isinstance(kind := part.get("type"), str):
        meant = from_annotation(kind)
        if "type" not in meant:
            del part["type"]
        part.update({key: value for key, value in meant.items() if key == "type" or key not in part})
    elif isinstance(kind, list) and kind:  # call formats and policies read `type` as one word
        either = {"anyOf": [from_annotation(str(each)) for each in part.pop("type")]}
        part.update({"allOf": [*part.get("allOf", ()), either]} if "anyOf" in part else either)
    if isinstance(properties := part.get("properties"), dict):  # and they read each property as an object
        properties.update({name: {} if p else {"not": {}} for name, p in properties.items() if isinstance(p, bool)})
        for name, each in properties.items():  # draft 3 marks a required property in the property itself
            if isinstance(each, dict) and isinstance(each.get("required"), bool) and each.pop("required"):
                listed = part["required"] if isinstance(part.get("required"), list) else []
                part["required"] = listed if name in listed else [*listed, name]
    if isinstance(part.get("required"), bool):
        del part["required"]


def _otherwise(value: Any) -> Any:
    """A number as text, or text as the JSON that it spells. A call format that has no types gives such values."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    try:
        meant = json.loads({"on": "true", "off": "false"}.get(value, value)) if isinstance(value, str) else value
        json.dumps(meant, allow_nan=False)
    except (ValueError, RecursionError):
        return value
    return value if too_deep(meant) else meant


# `jsonschema`'s validators, changed so that they turn down nothing that a tool's own server would take.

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
