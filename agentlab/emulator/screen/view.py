"""From a hierarchy to the numbered elements and the short text that a model sees.

The text view's first line is the package in front, which is never that of a keyboard, a bar or a bubble over the app.
Each other line is a label, the element's number, and words for its state:

    (none)                       a control that takes a tap
    text                         a label; it has a number too, since some apps react to it all the same
    field, password field        a text field: its name, then what it holds, or `empty`
    on, off                      a switch or a checkbox, or a row that holds one
    scroll list, scroll, slider  for `drag`; `scroll` takes a tap as well
    hold                         takes a long press only
    selected, focused, disabled  as Android reports them
    keys                         the keyboard's single characters, numbered from left to right on one line

The labels inside a control belong to it, and a control inside a row is an element of its own. What is invisible, lies
outside its window or list, or is wholly under a higher window is left out. No label is shortened.

Within a window, a dump does not say what hides what, so labels under an app's own sheet or drawer are listed if Android
lists them. A Material field with a placeholder and no hint cannot be told from one that holds that text.
"""

import json
import random
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from agentlab.emulator.screen.nodes import (
    Bounds,
    Node,
    Windows,
    area,
    extent,
    is_accessory,
    is_keyboard,
    largest_free,
    overlap,
)

MAX_RIVALS = 200  # controls that a point is checked against, so that a huge page takes linear time
HIDDEN = "(hidden)"  # of one length, whatever the password's
MAX_ROW_LABELS = 6  # a control with more, over half of the screen's height, is a page and not a row
_FIELDS = ("EditText", "AutoCompleteTextView", "SearchAutoComplete")
_SLIDERS = ("SeekBar", "Slider", "RatingBar")
BETWEEN = " | "
ROLES = ("field", "password", "slider", "scroll", "list", "text", "hold", "keys")
STATES = (*ROLES, "empty", "on", "off", "selected", "focused", "disabled")
# Control characters, and those that reorder text or have no width. Joiners stay, since emoji and scripts need them.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ud800-\udfff\ufeff]")
_LIKE_A_LINE = re.compile(rf"\d(?: (?:{'|'.join(STATES)}))+$")
_LINE = re.compile(rf"(.+) (\d+)((?: (?:{'|'.join(STATES)}))*)")


class Element(NamedTuple):
    number: int  # from 1: window by window from the bottom, and in the order of the hierarchy
    text: str  # its own and that of the labels inside it; a password's is hidden
    description: str  # the same for descriptions and hints
    labels: tuple[str, ...]  # each text, description and hint apart, and on one line
    bounds: Bounds
    point: tuple[int, int]  # where a tap reaches it, and not a control inside it or a window above it
    kind: str
    resource_id: str
    package: str
    clickable: bool  # whether it takes a touch of any kind
    editable: bool
    scrollable: bool
    focused: bool
    enabled: bool
    checked: bool | None  # None for what cannot be checked


class Layer(NamedTuple):
    """A window that has elements."""

    covers: Bounds
    elements: tuple[Element, ...]


@dataclass(frozen=True)
class Screen:
    """A screen as an agent is shown it. `prompt` is its text view."""

    elements: tuple[Element, ...]
    size: tuple[int, int]  # width and height
    package: str  # of the app in front
    prompt: str
    layers: tuple[Layer, ...] = field(default=(), repr=False)  # from the bottom to the top

    def at(self, x: int, y: int) -> Element | None:
        """The element that a touch here reaches: in the top window, the smallest control, or else the smallest label.

        Size decides because a dump lists siblings by their place, and not by which is drawn over which.
        """
        within = next((layer.elements for layer in reversed(self.layers) if layer.covers.holds(x, y)), ())
        hits = sorted((e for e in reversed(within) if e.bounds.holds(x, y)), key=lambda e: area(e.bounds))
        control = next((element for element in hits if element.clickable), None)
        if control and (control.labels or control.editable):
            return control
        return hits[0] if hits else None

    def numbered(self, number: int) -> Element | None:
        return next((element for element in self.elements if element.number == number), None)

    def shuffled(self, seed: int) -> "Screen":
        """With its lines and numbers in a random order, which the seed and the screen decide.

        Lines with one label keep their order, since nothing else tells them apart. `elements` keeps its order too.
        """
        texts = self.prompt.split("\n")
        lines = {place: found for place, text in enumerate(texts) if (found := read_line(text))}
        alike: dict[str, list[int]] = {}
        for place in reversed(lines):
            alike.setdefault(lines[place].shown, []).append(place)
        drawn = random.Random(f"{seed}/{self.prompt}").sample([found.shown for found in lines.values()], len(lines))
        numbers = {}
        for (place, slot), shown in zip(lines.items(), drawn, strict=True):
            moved = lines[alike[shown].pop()]
            texts[place], numbers[moved.number] = str(moved._replace(number=slot.number)), slot.number

        def renumbered(elements: tuple[Element, ...]) -> tuple[Element, ...]:
            return tuple(e._replace(number=numbers.get(e.number, e.number)) for e in elements)

        layers = tuple(Layer(layer.covers, renumbered(layer.elements)) for layer in self.layers)
        return replace(self, elements=renumbered(self.elements), prompt="\n".join(texts), layers=layers)


class Group:
    """A node that becomes an element, with what it has taken from the nodes inside it."""

    __slots__ = ("bounds", "checked", "names", "node", "role", "row", "texts", "touchable")

    def __init__(self, node: Node, bounds: Bounds, role: str, touchable: bool, row: "Group | None") -> None:
        self.node = node
        self.bounds = bounds
        self.role = role
        self.touchable = touchable
        self.row = row
        self.checked = node.checked if node.checkable else None
        self.texts: tuple[str, ...] = ()
        self.names: tuple[str, ...] = ()  # descriptions and hints


def read_screen(windows: Windows, size: tuple[int, int] | None = None) -> Screen:
    """`size` is the display's. Without it the windows' extent stands in, which is too small for a dialog alone."""
    size = size or extent(windows)
    display = Bounds(0, 0, *size)
    # A window with nothing in it is taken to be transparent.
    filled = [(window, groups) for window in windows if (groups := _groups_of(window, display))]
    covers: list[Bounds] = []
    package = windows[0].package if windows else ""
    for window, groups in filled:
        covers.append(_covered_by(window, groups, covers, display))
        if not is_accessory(window.package, covers[-1], size):
            package = window.package
    elements: list[Element] = []
    lines, layers = [f"[{_one_line(package)}]"], []
    for index, (window, groups) in enumerate(filled):
        first = len(elements)
        _add_window(groups, covers[index + 1 :], is_keyboard(window.package), elements, lines)
        layers.append(Layer(covers[index], tuple(elements[first:])))
    return Screen(tuple(elements), size, package, "\n".join(lines), tuple(layers))


def _covered_by(window: Node, groups: list[Group], below: list[Bounds], display: Bounds) -> Bounds:
    bounds = window.bounds if area(window.bounds) else display
    if 4 * area(bounds) <= 3 * area(display):
        return bounds
    if is_keyboard(window.package):  # transparent above its keys
        return bounds._replace(top=min(group.bounds.top for group in groups))
    # Android leaves out a window that is wholly covered. So if one is listed under this, this is a transparent overlay.
    if any(overlap(lower, bounds) == lower for lower in below):
        lefts, tops, rights, bottoms = zip(*(group.bounds for group in groups), strict=True)
        return Bounds(min(lefts), min(tops), max(rights), max(bottoms))
    return bounds


def _add_window(
    groups: list[Group], above: list[Bounds], keyboard: bool, elements: list[Element], lines: list[str]
) -> None:
    """The keys for single characters come last and share a line, since an agent types with `type`."""
    if keyboard:
        groups = sorted(groups, key=lambda group: _is_character(_labelled(group.texts, group.names, group.role)[0]))
    controls = [(*group.bounds, group) for group in groups if group.touchable][:MAX_RIVALS]
    characters = []
    for group in groups:
        node, bounds, touchable = group.node, group.bounds, group.touchable
        labels, shown = _labelled(group.texts, group.names, group.role)
        if not (labels or touchable or node.scrollable):
            continue
        if (free := largest_free(bounds, above)) is None:
            continue
        x, y = (free[0] + free[2]) // 2, (free[1] + free[3]) // 2
        if touchable:
            for left, top, right, bottom, rival in controls:
                if top <= y < bottom and left <= x < right and rival is not group:
                    x, y = _beside(group, free, [control[4] for control in controls])
                    break
        number = len(elements) + 1
        fields = (
            number,
            BETWEEN.join(group.texts),
            BETWEEN.join(group.names),
            labels,
            free if node.scrollable else bounds,  # a drag over a list must not start on the keyboard
            (x, y),
            node.kind,
            node.resource_id,
            node.package,
            touchable,
            group.role == "field",
            node.scrollable,
            node.focused,
            node.enabled,
            group.checked,
        )
        elements.append(tuple.__new__(Element, fields))  # the constructor is slow, and this runs at every step
        if keyboard and _is_character(labels):
            characters.append(labels[0])
        else:
            lines.append(_line(group, shown, number))
    if characters:
        lines.append(f"({' '.join(characters)}) {len(elements) - len(characters) + 1}-{len(elements)} keys")


def _is_character(labels: tuple[str, ...]) -> bool:
    return len(labels) == 1 and len(labels[0]) == 1


def _beside(group: Group, free: Bounds, controls: list[Group]) -> tuple[int, int]:
    """The centre, unless a control that `Screen.at` would prefer lies there."""
    own, centre = area(group.bounds), free.centre
    if any(other.bounds.holds(*centre) and other is not group and area(other.bounds) <= own for other in controls):
        smaller = (other.bounds for other in controls if other is not group and area(other.bounds) <= own)
        return (largest_free(free, smaller) or free).centre
    return centre


# Which nodes of a window are elements, and which labels belong to each.


@lru_cache(maxsize=512)
def role_of(kind: str) -> str:
    return "field" if kind.endswith(_FIELDS) else "slider" if kind.endswith(_SLIDERS) else ""


def has_placeholder(field: Node) -> bool:
    """An empty Material field gives its hint, a comma and its placeholder as its text."""
    return bool(field.hint) and field.text.startswith(f"{field.hint}, ") and role_of(field.kind) == "field"


def _groups_of(window: Node, screen: Bounds) -> list[Group]:
    """In the order of the hierarchy. What has no visible pixel is left out, though its children may have some."""
    found: list[Group] = []
    left, top, right, bottom = clip = window.bounds
    if not (0 <= left < right <= screen[2] and 0 <= top < bottom <= screen[3]):
        clip = overlap(clip, screen) if area(clip) else screen
    _visit((window,), clip, None, "", screen[3], found)
    return found


def _visit(
    nodes: tuple[Node, ...], clip: Bounds, row: Group | None, secret: str, height: int, found: list[Group]
) -> None:
    """`row` takes the labels, and `secret` is the text of a password field that these nodes are inside."""
    clip_left, clip_top, clip_right, clip_bottom = clip
    for node in nodes:
        left, top, right, bottom = bounds = node.bounds
        if left < clip_left or top < clip_top or right > clip_right or bottom > clip_bottom:
            left, top, right, bottom = bounds = overlap(bounds, clip)
        text, description, hint, children = node.text, node.description, node.hint, node.children
        placeholder = ""
        if text == hint:  # an empty field gives its hint as its text
            text = ""
        elif hint and has_placeholder(node):
            text, placeholder = "", text[len(hint) + 2 :]
        inner_secret = text if node.password and text else secret
        if inner_secret:
            text, description, hint = (_without(inner_secret, label) for label in (text, description, hint))
        inner_row, inner_clip = row, clip
        if left < right and top < bottom and node.visible:
            role = role_of(node.kind)
            # A switch that takes no touch itself shows the state of its row.
            lends_state = node.checkable and row is not None and row.checked is None
            touchable = bool(node.clickable or node.long_clickable or role or (node.checkable and not lends_state))
            group = row
            if touchable or node.scrollable or (row is None and (text or description or hint or node.selected)):
                found.append(group := Group(node, bounds, role, touchable, row))
                # A flat row that can be swiped away is scrollable too.
                if node.scrollable and not role and not (touchable and 8 * (bottom - top) < height):
                    inner_row, inner_clip = None, bounds
                elif children and (touchable or node.selected):  # Compose's selected tab is not clickable
                    is_page = 2 * (bottom - top) > height and _count_labels(children) > MAX_ROW_LABELS
                    inner_row = None if is_page else group
            elif lends_state and row is not None:
                row.checked = node.checked
            if group is not None:
                if text and group is row and group.role == "field":  # a label drawn inside the field
                    group.names += (text,)
                elif text:
                    group.texts += (text,)
                if description:
                    group.names += (description,)
                if hint:
                    group.names += (hint, placeholder) if placeholder else (hint,)
        if children:
            _visit(children, inner_clip, inner_row, inner_secret, height, found)


def _count_labels(nodes: tuple[Node, ...]) -> int:
    return sum(bool(node.text or node.description) + _count_labels(node.children) for node in nodes)


def _without(secret: str, label: str) -> str:
    """A gap in the word "Password" would give away the first letters that were typed."""
    return label.replace(secret, HIDDEN) if label == secret or len(secret) > 3 else label


# The lines of the text view.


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


def _one_line(label: str) -> str:
    if label.isprintable() and "  " not in label:
        return label.strip()
    return " ".join(_UNSEEN.sub("", " ".join(label.split())).split())


@lru_cache(maxsize=2048)
def _labelled(texts: tuple[str, ...], names: tuple[str, ...], role: str) -> tuple[tuple[str, ...], str]:
    """The labels apart, and as the view shows them.

    A field's name comes before what it holds. A description that repeats a text is given once.
    """
    texts = tuple(filter(None, map(_one_line, texts)))
    said = {"", *texts}
    names = tuple(label for label in dict.fromkeys(map(_one_line, names)) if label not in said)
    labels = names + texts if role == "field" else texts + names
    return labels, _quoted(BETWEEN.join(labels)) if labels else ""


def _line(group: Group, shown: str, number: int) -> str:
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
    around = _labelled(row.texts, row.names, row.role)[0] if (row := group.row) else ()
    return f"({_one_line(name)[:40]} in {around[0][:40]})" if around else f"({_one_line(name)[:40]})"
