"""Questions about a screen, made from its accessibility tree as GUI-Owl's are (arXiv 2508.15144).

They work for any `Screen`: a phone's, a page's or a desktop's. An instruction is kept only if it fits one control.
"""

import io
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import PIL.Image
from PIL import ImageChops

from agentlab.emulator.screen.nodes import SYSTEM_UI, is_keyboard
from agentlab.emulator.screen.view import Element, Screen, role_of
from agentlab.episode import Action, Episode, Image, Observation, Reply, ToolSpec, Turn, Verdict

INSTRUCTIONS = "You operate a screen."
PIXEL = {"type": "integer"}
CLICK = ToolSpec(
    "click", "Tap a point.", {"type": "object", "properties": {"x": PIXEL, "y": PIXEL}, "required": ["x", "y"]}
)
BETWEEN = "Repeat the tap that led from the first screenshot to the second."
MAX_LABEL = 40  # characters; a longer one may be cut off on the screen
# What common controls are for, in words that do not repeat their labels.
PURPOSES = {
    "add": "Make a new entry",
    "cancel": "Leave things as they are",
    "close": "Dismiss this",
    "delete": "Get rid of it",
    "edit": "Change its details",
    "login": "Sign in",
    "navigate up": "Go back",
    "ok": "Confirm",
    "save": "Keep these changes",
    "search": "Look something up",
    "send": "Deliver the text",
    "submit": "Hand in the form",
}
ABOUT = 16  # pixels
SCALES, MAX_MARGIN = (1.0, 1.25, 1.5), 0.08


class Question(NamedTuple):
    kind: str  # label, function or position
    instruction: str
    element: Element


def controls(screen: Screen) -> list[Element]:
    """Those that a tap in their middle reaches. The system's bars and the keyboard never move, and are left out."""
    own = (e for e in screen.elements if e.package == screen.package or e.package != SYSTEM_UI)
    usable = (e for e in own if e.clickable and e.enabled and not (e.scrollable or is_keyboard(e.package)))
    return [e for e in usable if screen.at(*e.point) is e]


def questions(screen: Screen) -> list[Question]:
    """Every instruction by label, by function or by position that fits one control of the screen."""
    own = controls(screen)
    shown = Counter(label.casefold() for element in screen.elements for label in set(_visible(element)))
    named = {e: label for e in own for label in _visible(e)[:1] if shown[label.casefold()] == 1}
    found = [Question("label", f'Tap "{label}".', element) for element, label in named.items()]
    found += [Question("function", f"{purpose}.", element) for element in own if (purpose := _purpose(element))]
    for anchor, label in named.items():
        around = _neighbours(anchor, own)
        found += [Question("position", f'Tap the control {side} "{label}".', element) for side, element in around]
    asked = Counter(each.instruction.casefold() for each in found)
    return [each for each in found if asked[each.instruction.casefold()] == 1]


def _visible(element: Element) -> list[str]:
    """A description is for screen readers, but an empty field shows its hint."""
    hinted = element.editable and not element.text
    return [each for each in element.labels if (hinted or each in element.text) and len(each) <= MAX_LABEL]


def _purpose(element: Element) -> str | None:
    if not element.labels or len(label := element.labels[0]) > MAX_LABEL:
        return None
    if element.editable:
        return f"Fill in {element.description}" if element.description else None
    if element.checked is not None:
        return f"Choose {label}" if "Radio" in element.kind else f"Turn {label} {'off' if element.checked else 'on'}"
    if role_of(element.kind) == "slider":
        return f"Adjust {element.description}" if element.description else None
    return PURPOSES.get(label.casefold())


def _neighbours(anchor: Element, others: Sequence[Element]) -> Iterator[tuple[str, Element]]:
    """On each side, the nearest control that is in line with it, unless another is about as near."""
    a = anchor.bounds
    gaps: dict[str, list[tuple[int, Element]]] = {"above": [], "below": [], "left of": [], "right of": []}
    for other in others:
        b = other.bounds
        if b.left < a.right and a.left < b.right:
            gaps["above"].append((a.top - b.bottom, other))
            gaps["below"].append((b.top - a.bottom, other))
        if b.top < a.bottom and a.top < b.bottom:
            gaps["left of"].append((a.left - b.right, other))
            gaps["right of"].append((b.left - a.right, other))
    for side, found in gaps.items():
        near = sorted((pair for pair in found if 0 <= pair[0] <= a.bottom - a.top), key=lambda pair: pair[0])
        if near and sum(gap <= near[0][0] + ABOUT for gap, _ in near) == 1:
            yield side, near[0][1]


@dataclass(frozen=True)
class Look:
    """A theme, a size and margins, applied to a screenshot and to the places on it."""

    dark: bool = False
    hue: int = 0  # a turn of the colour wheel, from 0 to 255
    scale: float = 1.0
    margins: tuple[int, ...] = (0, 0, 0, 0)  # left, top, right and bottom, in the pixels of the result

    @classmethod
    def drawn(cls, rng: random.Random, size: tuple[int, int]) -> Self:
        scale = rng.choice(SCALES)
        margins = tuple(round(rng.uniform(0, MAX_MARGIN) * side * scale) for side in (*size, *size))
        return cls(rng.random() < 0.5, rng.randrange(256), scale, margins)

    def place(self, numbers: Sequence[int]) -> tuple[int, ...]:
        """Of a point or a box."""
        return tuple(round(number * self.scale) + self.margins[i % 2] for i, number in enumerate(numbers))

    def paint(self, picture: PIL.Image.Image) -> Image:
        picture = picture.convert("RGB")
        hue, *rest = (ImageChops.invert(picture) if self.dark else picture).convert("HSV").split()
        picture = PIL.Image.merge("HSV", [hue.point(lambda h: (h + self.hue) % 256), *rest]).convert("RGB")
        left, top, right, bottom = self.place((0, 0, *picture.size))
        canvas = PIL.Image.new("RGB", (right + self.margins[2], bottom + self.margins[3]))
        canvas.paste(picture.resize((right - left, bottom - top)), (left, top))
        canvas.save(png := io.BytesIO(), "PNG", compress_level=1)
        return Image(png.getvalue(), *canvas.size)


def tap_step(
    kind: str, instruction: str, images: Sequence[Image], point: Sequence[int], box: Sequence[int], **fields: Any
) -> Episode:
    """A step whose answer is a tap within the box, whose right and bottom edges lie outside. `fields` are its own."""
    tap = Reply((Action("click", {"x": point[0], "y": point[1]}),))
    answer = Turn(tap, (Observation("ok", ends="finished", touched=tuple(point), target=tuple(box)),))
    passed = Verdict("success", 1.0, "the right action")
    fields = {"template": kind, "metadata": {"kind": kind}, "screen": "", "images": tuple(images)} | fields
    return Episode(instruction, INSTRUCTIONS, (CLICK,), (answer,), "finished", passed, **fields)
