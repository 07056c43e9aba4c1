"""Hierarchies as XML: reading what uiautomator, uiautomator2 and Appium dump, and writing uiautomator2's format."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.parsers import expat

from agentlab.emulator.screen.nodes import Bounds, Node, Windows, likely_height
from agentlab.errors import InputError
from agentlab.files import decode

MAX_BYTES = 16 << 20
MAX_NODES = 20_000
MAX_DEPTH = 200

# `uiautomator dump --windows` gives each window a hierarchy of its own, inside <displays>, <display> and <window>.
_OPENINGS = [re.compile(rf"<{tag}(?=[\s/>]|\Z)") for tag in ("displays", "hierarchy")]
_WRAPPERS = ("displays", "display", "window", "hierarchy")
_BOUNDS = re.compile(r"\s*\[\s*(-?\d{1,10})\s*,\s*(-?\d{1,10})\s*\]" * 2 + r"\s*")
_FLAGS = ("clickable", "long-clickable", "checkable", "checked", "focused", "scrollable", "selected", "password")
_UNFINISHED = {
    expat.errors.codes[message]
    for message in (expat.errors.XML_ERROR_NO_ELEMENTS, expat.errors.XML_ERROR_UNCLOSED_TOKEN)
}
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # in XML 1.0
_REFERENCES = re.compile(r"(?:&#(?:[0-9]{1,7}|x[0-9a-fA-F]{1,6});)+")
_LEGACY = re.compile(rb"<\?xml[^<>]{0,40}encoding=['\"](?!(?i:utf))([\w-]{1,20})")  # a declared encoding, such as GBK
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
)


class EmptyHierarchy(InputError):
    """A dump without a window. On a phone, another try may give one."""


def read_hierarchy(path: str | Path) -> Windows:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return parse_hierarchy(data, str(path))


def parse_hierarchy(text: str | bytes, place: str = "the hierarchy") -> Windows:
    """The windows of the default display, or else of the first, from the bottom to the top.

    Text around the XML is passed over, and errors start with `place`.
    """
    if len(text) > MAX_BYTES:
        raise InputError(f"{place}: larger than the limit of {MAX_BYTES >> 20} MiB for one screen")
    if isinstance(text, bytes):
        declared = _LEGACY.search(text)
        text = decode(text, place, declared[1].decode() if declared else None)
    start = _find_start(text, place)
    builder = _Builder(place, text.count("\n", 0, start))
    try:
        builder.parser.Parse(_with_legal_characters(text[start:]), True)
    except _Closed:
        pass
    except expat.ExpatError as error:
        where = f"{place}, line {error.lineno + builder.lines_before}"
        if error.code in _UNFINISHED or "</hierarchy" not in text:
            raise InputError(
                f"{where}: cut off after {builder.count} nodes, with no closing </hierarchy>; dump the screen again"
            ) from None
        raise InputError(f"{where}, node {builder.count + 1}: not valid XML: {expat.ErrorString(error.code)}") from None
    if not builder.windows:
        raise EmptyHierarchy(
            f"{place}: an empty hierarchy, with no nodes; the screen may have been off, locked or still changing"
        )
    shown = builder.windows[min(builder.windows, key=lambda display: (display < 0, display))]  # -1 is no display
    return tuple(window for _, window in sorted(shown, key=lambda pair: (pair[0], likely_height(pair[1]))))


def _find_start(text: str, place: str) -> int:
    displays, hierarchies = ([match.start() for match in opening.finditer(text)] for opening in _OPENINGS)
    starts = displays or hierarchies
    if len(starts) > 1:
        lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:8])
        raise InputError(
            f"{place}: a log of {len(starts)} screens (a <hierarchy> starts on lines {lines}"
            f"{', …' if len(starts) > 8 else ''}); save one of them in a file of its own"
        )
    if starts and re.search("<!(DOCTYPE|ENTITY)", text):
        raise InputError(f"{place}: has a DOCTYPE or an entity declaration, which no dump has and which is not read")
    if re.match(r'[\s\ufeff]*(\{\s*"|")', text):
        raise InputError(f"{place}: JSON, not a hierarchy; if the XML is a string inside it, save that string")
    if starts:
        return starts[0]
    if not text.strip("\ufeff \t\r\n"):
        raise EmptyHierarchy(f"{place}: empty, with no hierarchy in it")
    if failure := re.search("could not get idle state|null root node", text):
        raise EmptyHierarchy(f"{place}: no hierarchy, but uiautomator's error {failure[0]!r}; dump the screen again")
    if "<XCUIElementType" in text:
        raise InputError(f"{place}: the page source of an iOS app; only Android hierarchies are read")
    if re.search(r"UI hier\w+ dumped to", text):
        raise InputError(f"{place}: uiautomator's message and no hierarchy; fetch the file that it names with adb pull")
    if text.lstrip().startswith("<?xml") and not re.search(r"<\w[^<>]*>", text):
        raise InputError(f"{place}: cut off before its <hierarchy>; dump the screen again")
    raise InputError(f"{place}: not an Android hierarchy, as it has no <hierarchy> element")


def _with_legal_characters(xml: str) -> str:
    """Some phones write an emoji as its two UTF-16 halves, or let control characters through. XML allows neither."""
    xml = _REFERENCES.sub(_legal_references, xml)
    return _mended(xml) if _ILLEGAL.search(xml) else xml


def _legal_references(run: re.Match[str]) -> str:
    codes = (int(code[1:], 16) if code[0] == "x" else int(code) for code in run[0][2:-1].split(";&#"))
    text = "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)
    return "".join(f"&#{ord(character)};" for character in _mended(text))


def _mended(text: str) -> str:
    return _ILLEGAL.sub("\ufffd", text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


class _Closed(Exception):
    """Ends the parse at the closing tag, whatever follows it."""


class _Builder:
    def __init__(self, place: str, lines_before: int) -> None:
        self.place, self.lines_before, self.count = place, lines_before, 0
        # By display, and each with what the dump says of its height.
        self.windows: dict[int, list[tuple[tuple[int, int], Node]]] = {}
        self._wrappers: list[tuple[str, dict[str, str]]] = []
        self._open: list[tuple[dict[str, Any], list[Node]]] = []
        self._display, self._height = 0, (0, 0)
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end

    def _start(self, tag: str, given: dict[str, str]) -> None:
        if len(self._wrappers) + len(self._open) > MAX_DEPTH:
            raise self._error(f"nested deeper than the limit of {MAX_DEPTH} levels")
        if not self._open and tag in _WRAPPERS:
            self._wrappers.append((tag, given))
            return
        self.count += 1
        if self.count > MAX_NODES:
            raise self._error(f"more than the limit of {MAX_NODES} nodes")
        if not (bounds := _BOUNDS.fullmatch(given.get("bounds", ""))):
            found = f"has bounds {given['bounds'][:40]!r}" if "bounds" in given else "has no bounds"
            raise self._error(f"node {self.count} {found}; they are written [left,top][right,bottom]")
        if not self._open:
            around = dict(self._wrappers)
            self._display = _number(around.get("display", {}).get("id") or given.get("display-id", ""))
            layer = around.get("window", {}).get("layer") or given.get("window-layer", "")
            self._height = (_number(layer), _number(given.get("drawing-order", "")))
        text, hint = given.get("text", ""), given.get("hint", "")
        if _true(given.get("showing-hint")):
            text, hint = "", hint or text
        visible = given.get("visible-to-user") or given.get("displayed")
        fields = {
            "kind": given.get("class") or ("" if tag == "node" else tag),  # Appium's tags are classes
            "bounds": Bounds(*map(int, bounds.groups())),
            "text": text,
            "description": given.get("content-desc", ""),
            "hint": hint,
            "resource_id": given.get("resource-id", ""),
            "package": given.get("package", ""),
            "enabled": _true(given.get("enabled", "true")),
            "visible": _true(visible) if visible else not self._open or self._open[-1][0]["visible"],
            **{flag.replace("-", "_"): True for flag in _FLAGS if _true(given.get(flag))},
        }
        self._open.append((fields, []))

    def _end(self, tag: str) -> None:
        if not self._open:
            self._wrappers.pop()
            if not self._wrappers:
                raise _Closed
            return
        fields, children = self._open.pop()
        node = Node(**fields, children=tuple(children))
        if self._open:
            self._open[-1][1].append(node)
        else:
            self.windows.setdefault(self._display, []).append((self._height, node))

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self.place}, line {self.parser.CurrentLineNumber + self.lines_before}: {cause}")


def _true(value: str | None) -> bool:
    return value in ("true", "True", "TRUE", "1")


def _number(value: str) -> int:
    return int(value) if re.fullmatch(r"-?\d{1,10}", value) else 0


def to_xml(*displays: Windows, ordered: bool = True) -> str:
    """As uiautomator2's `dumpWindowHierarchy` writes the windows of each display.

    With `ordered`, the roots' `drawing-order` keeps the order of the windows. On Android it is always 0.
    """
    head = "<?xml version='1.0' encoding='UTF-8' standalone='yes' ?>\r\n<hierarchy rotation=\"0\""
    lines = [line for display, windows in enumerate(displays) for line in _lines(windows, 1, display, ordered)]
    return "\r\n".join([f"{head}>", *lines, "</hierarchy>"]) if lines else f"{head} />"


def _lines(nodes: tuple[Node, ...], depth: int, display: int, ordered: bool = True) -> Iterator[str]:
    indent = "  " * depth
    for index, node in enumerate(nodes):
        flags = {
            "checkable": node.checkable,
            "checked": node.checked,
            "clickable": node.clickable,
            "enabled": node.enabled,
            "focusable": node.clickable or node.focused or node.scrollable,
            "focused": node.focused,
            "scrollable": node.scrollable,
            "long-clickable": node.long_clickable,
            "password": node.password,
            "selected": node.selected,
            "visible-to-user": node.visible,
        }
        states = " ".join(f'{name}="{"true" if value else "false"}"' for name, value in flags.items())
        left, top, right, bottom = node.bounds
        yield (
            f'{indent}<node index="{index}" text="{_escaped(node.text)}" resource-id="{_escaped(node.resource_id)}" '
            f'class="{_escaped(node.kind)}" package="{_escaped(node.package)}" '
            f'content-desc="{_escaped(node.description)}" {states} bounds="[{left},{top}][{right},{bottom}]" '
            f'drawing-order="{index * ordered + (depth > 1)}" hint="{_escaped(node.hint)}" display-id="{display}"'
            f"{'>' if node.children else ' />'}"
        )
        if node.children:
            yield from _lines(node.children, depth + 1, display)
            yield f"{indent}</node>"


def _escaped(text: str) -> str:
    """Android too writes a dot for a character that XML cannot hold."""
    return text and _ILLEGAL.sub(".", text).translate(_ESCAPES)
