"""Which nodes of a window are elements, and which labels belong to each."""

from functools import lru_cache

from agentlab.emulator.screen.areas import area, overlap
from agentlab.emulator.screen.nodes import Bounds, Node

HIDDEN = "(hidden)"  # of one length, whatever the password's
MAX_ROW_LABELS = 6  # a control with more, over half of the screen's height, is a page and not a row
_FIELDS = ("EditText", "AutoCompleteTextView", "SearchAutoComplete")
_SLIDERS = ("SeekBar", "Slider", "RatingBar")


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


@lru_cache(maxsize=512)
def role_of(kind: str) -> str:
    return "field" if kind.endswith(_FIELDS) else "slider" if kind.endswith(_SLIDERS) else ""


def has_placeholder(field: Node) -> bool:
    """An empty Material field gives its hint, a comma and its placeholder as its text."""
    return bool(field.hint) and field.text.startswith(f"{field.hint}, ") and role_of(field.kind) == "field"


def groups_of(window: Node, screen: Bounds) -> list[Group]:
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
