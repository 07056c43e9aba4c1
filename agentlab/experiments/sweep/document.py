"""YAML with the line of every entry, and with scalars left as written until their type is known."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from agentlab.errors import InputError
from agentlab.experiments.tables import read_text

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_VALUES = 100_000
NULLS = ("", "~", "null", "Null", "NULL", "None")
SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
DIGITS = r"[0-9]+(?:_[0-9]+)*"


@dataclass(frozen=True)
class Entry:
    content: "str | list[Entry] | dict[str, Entry] | None"
    place: str
    quoted: bool = False
    quoted_key: bool = False

    def error(self, cause: object) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def value(self, *, as_text: bool = False) -> Any:
        """Plain data. Unlike in YAML 1.1, `1e-4` is a number, `010` is ten, and `1:30` and dates are text."""
        if isinstance(self.content, list):
            return [entry.value(as_text=as_text) for entry in self.content]
        if isinstance(self.content, dict):
            return {
                name if as_text else each.key(name): each.value(as_text=as_text) for name, each in self.content.items()
            }
        if self.content is None or self.quoted or as_text or len(self.content) > 100:
            return self.content
        if re.fullmatch(f"[+-]?{DIGITS}", self.content):
            return int(self.content)
        if re.fullmatch(rf"[+-]?({DIGITS}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", self.content):
            return float(self.content)
        return SWITCHES.get(self.content.lower(), self.content)

    def key(self, name: str) -> Any:
        """The name that this entry stands under, as a number if it is written as one."""
        number = Entry(name, self.place, self.quoted_key).value()
        return number if type(number) in (int, float) else name

    def mapping(self, what: str) -> "dict[str, Entry]":
        if not isinstance(self.content, dict | None):
            raise self.error(f"{what} must hold entries of the form 'name: value'")
        return self.content or {}


def read_document(path: Path) -> Entry:
    text = read_text(path, MAX_BYTES)
    try:
        _check_size(text, path)
        documents = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        advice = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        if "\xa0" in text:
            first = text.count("\n", 0, text.index("\xa0")) + 1
            advice += f"; line {first} has a non-breaking space, which YAML does not take for a space"
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}{start}{advice}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.reason}") from None
    if len(documents) > 1:
        raise InputError(f"{path}, line {documents[1].start_mark.line + 1}: a second document; a file holds one sweep")
    return _Builder(path).entry(documents[0], 0) if documents else Entry(None, f"{path}, line 1")


def _check_size(text: str, path: Path) -> None:
    """Refuse deep or huge input while it is still a stream, since the composer recurses."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        _within_limits(f"{path}, line {event.start_mark.line + 1 if event.start_mark else 1}", depth, count)


def _within_limits(place: str, depth: int, count: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{place}: nested more than {MAX_DEPTH} levels deep")
    if count > MAX_VALUES:
        raise InputError(f"{place}: more than {MAX_VALUES:,} values")


@dataclass
class _Builder:
    """Expands aliases, which can multiply a small file or make it endless."""

    path: Path
    count: int = 0

    def entry(self, node: yaml.Node, depth: int, key: yaml.Node | None = None) -> Entry:
        place = f"{self.path}, line {(key or node).start_mark.line + 1}"
        self.count += 1
        _within_limits(place, depth, self.count)
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise InputError(f"{place}: the tag {node.tag} is not supported")
        if isinstance(node, yaml.ScalarNode):
            quoted = bool(node.style)
            return Entry(None if not quoted and node.value in NULLS else node.value, place, quoted)
        if isinstance(node, yaml.SequenceNode):
            return Entry([self.entry(item, depth + 1) for item in node.value], place)
        own: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for name, value in node.value:
            entry = self.entry(value, depth + 1, name)
            if not isinstance(name, yaml.ScalarNode):
                raise entry.error("a name must be a single word")
            if name.value == "<<":
                for base in entry.content if isinstance(entry.content, list) else [entry]:
                    merged = base.mapping("'<<'") | merged
            elif name.value in own:
                raise entry.error(f"{name.value!r} is given twice")
            else:
                own[name.value] = replace(entry, quoted_key=bool(name.style))
        return Entry(merged | own, place)
