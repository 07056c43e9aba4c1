"""The lines of the text view: a label, the element's number, and words for its state."""

import json
import re

from agentlab.emulator.screen.grouping import Group

BETWEEN = " | "
STATES = ("field", "password", "empty", "slider", "scroll", "list", "text", "hold", "keys")
STATES += ("on", "off", "selected", "focused", "disabled")
# Control characters, and those that reorder text or have no width. Joiners stay, since emoji and scripts need them.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff]")
_LIKE_A_LINE = re.compile(rf"\d(?: (?:{'|'.join(STATES)}))+$")


def one_line(label: str) -> str:
    if label.isprintable() and "  " not in label:
        return label.strip()
    return " ".join(_UNSEEN.sub("", " ".join(label.split())).split())


def labels_of(group: Group) -> tuple[str, ...]:
    """A field's name comes before what it holds. A description that repeats a text is given once."""
    texts = [label for text in group.texts if (label := one_line(text))]
    if not group.names:
        return tuple(texts)
    names = [label for label in dict.fromkeys(map(one_line, group.names)) if label and label not in texts]
    return (*names, *texts) if group.role == "field" else (*texts, *names)


def line(group: Group, labels: tuple[str, ...], number: int) -> str:
    node = group.node
    if group.role == "field":
        states = (" password field" if node.password else " field") + ("" if group.texts else " empty")
    elif group.role:
        states = f" {group.role}"
    elif node.scrollable:
        states = " scroll list"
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
    return f"{quoted(BETWEEN.join(labels)) if labels else _stand_in(group)} {number}{states}"


def quoted(label: str) -> str:
    """Quotes go around a label that could pass for a line of the view, with a number of its own."""
    last = label.rpartition(" ")[2]
    if last.isdigit() or label[0] in '"([' or (last in STATES and _LIKE_A_LINE.search(label)):
        return json.dumps(label, ensure_ascii=False)
    return label


def _stand_in(group: Group) -> str:
    """For an element without a label: its id or its class, and the row that it is in."""
    name = group.node.resource_id.rpartition("/")[2] or group.node.kind.rpartition(".")[2] or "View"
    around = labels_of(group.row) if group.row else ()
    return f"({one_line(name)[:40]} in {around[0][:40]})" if around else f"({one_line(name)[:40]})"
