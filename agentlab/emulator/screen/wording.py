"""The lines of the text view: a label, the element's number, and words for its state."""

import json
import re
from functools import lru_cache
from typing import NamedTuple

from agentlab.emulator.screen.grouping import Group

BETWEEN = " | "
ROLES = ("field", "password", "slider", "scroll", "list", "text", "hold", "keys")
STATES = (*ROLES, "empty", "on", "off", "selected", "focused", "disabled")
# Control characters, and those that reorder text or have no width. Joiners stay, since emoji and scripts need them.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff]")
_LIKE_A_LINE = re.compile(rf"\d(?: (?:{'|'.join(STATES)}))+$")
_LINE = re.compile(rf"(.+) (\d+)((?: (?:{'|'.join(STATES)}))*)")


class Line(NamedTuple):
    """A line of the text view, read back."""

    shown: str
    number: int
    states: tuple[str, ...]

    @property
    def label(self) -> str:
        return json.loads(self.shown) if self.shown.startswith('"') else self.shown

    def __str__(self) -> str:
        return " ".join((self.shown, str(self.number), *self.states))


def read_line(text: str) -> Line | None:
    """None for the package's line and for the keys' shared one."""
    match = _LINE.fullmatch(text)
    return match and Line(match[1], int(match[2]), tuple(match[3].split()))


def one_line(label: str) -> str:
    if label.isprintable() and "  " not in label:
        return label.strip()
    return " ".join(_UNSEEN.sub("", " ".join(label.split())).split())


@lru_cache(maxsize=2048)
def labelled(texts: tuple[str, ...], names: tuple[str, ...], role: str) -> tuple[tuple[str, ...], str]:
    """The labels apart, and as the view shows them.

    A field's name comes before what it holds. A description that repeats a text is given once.
    """
    texts = tuple(filter(None, map(one_line, texts)))
    said = {"", *texts}
    names = tuple(label for label in dict.fromkeys(map(one_line, names)) if label not in said)
    labels = names + texts if role == "field" else texts + names
    return labels, _quoted(BETWEEN.join(labels)) if labels else ""


def line(group: Group, shown: str, number: int) -> str:
    node = group.node
    if group.role == "field":
        states = (" password field" if node.password else " field") + ("" if group.texts else " empty")
    elif group.role:
        states = f" {group.role}"
    elif node.scrollable:
        states = " scroll" if group.touchable else " scroll list"
    elif not group.touchable:
        states = "" if node.selected else " text"
    else:
        states = " hold" if node.long_clickable and not node.clickable else ""
    if group.checked is not None:
        states += " on" if group.checked else " off"
    if node.selected:
        states += " selected"
    if node.focused and group.touchable:
        states += " focused"
    if not node.enabled:
        states += " disabled"
    return f"{shown or _stand_in(group)} {number}{states}"


def _quoted(label: str) -> str:
    """Quotes go around a label that could pass for a line of the view, with a number of its own."""
    last = label.rpartition(" ")[2]
    if last.isdigit() or label[0] in '"([' or (last in STATES and _LIKE_A_LINE.search(label)):
        return json.dumps(label, ensure_ascii=False)
    return label


def _stand_in(group: Group) -> str:
    """For an element without a label: its id or its class, and the row that it is in."""
    name = group.node.resource_id.rpartition("/")[2] or group.node.kind.rpartition(".")[2] or "View"
    around = labelled(row.texts, row.names, row.role)[0] if (row := group.row) else ()
    return f"({one_line(name)[:40]} in {around[0][:40]})" if around else f"({one_line(name)[:40]})"
