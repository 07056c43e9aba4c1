"""From a hierarchy to the numbered elements and the short text that a model sees."""

import random
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from agentlab.emulator.screen.areas import area, largest_free, overlap
from agentlab.emulator.screen.grouping import Group, groups_of
from agentlab.emulator.screen.nodes import Bounds, Node, Windows
from agentlab.emulator.screen.windows import extent, is_accessory, is_keyboard
from agentlab.emulator.screen.wording import BETWEEN, labelled, line, one_line, read_line

MAX_RIVALS = 200  # controls that a point is checked against, so that a huge page takes linear time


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


def read_screen(windows: Windows, size: tuple[int, int] | None = None) -> Screen:
    """`size` is the display's. Without it, the windows' extent stands in."""
    size = size or extent(windows)
    display = Bounds(0, 0, *size)
    # A window with nothing in it is taken to be transparent.
    filled = [(window, groups) for window in windows if (groups := groups_of(window, display))]
    covers: list[Bounds] = []
    package = windows[0].package if windows else ""
    for window, groups in filled:
        covers.append(_covered_by(window, groups, covers, display))
        if not is_accessory(window.package, covers[-1], size):
            package = window.package
    elements: list[Element] = []
    lines, layers = [f"[{one_line(package)}]"], []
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
        groups = sorted(groups, key=lambda group: _is_character(labelled(group.texts, group.names, group.role)[0]))
    controls = [(*group.bounds, group) for group in groups if group.touchable][:MAX_RIVALS]
    characters = []
    for group in groups:
        node, bounds, touchable = group.node, group.bounds, group.touchable
        labels, shown = labelled(group.texts, group.names, group.role)
        if not (labels or touchable or node.scrollable):
            continue
        free: Bounds | None = bounds
        for left, top, right, bottom in above:
            if top < bounds[3] and bounds[1] < bottom and left < bounds[2] and bounds[0] < right:
                free = largest_free(bounds, above)
                break
        if free is None:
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
            lines.append(line(group, shown, number))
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
