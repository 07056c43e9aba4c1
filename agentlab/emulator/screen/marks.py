"""Numbered marks on a screenshot."""

from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

from agentlab.emulator.screen.nodes import Bounds, area, overlap
from agentlab.emulator.screen.view import Screen

# Dark enough for white digits, and taken in turn so that a number can be matched to its frame.
COLOURS = ("#c2185b", "#1565c0", "#2e7d32", "#bf360c", "#6a1b9a", "#00695c")
TYPE_SIZE = 1 / 24  # of the picture's shorter side, and half that on a wide screen, whose own type is small


def with_marks(picture: Image.Image, screen: Screen) -> Image.Image:
    """A copy with each element's number, and a frame around each control. The picture is in the bounds' pixels."""
    marked = picture.convert("RGB")
    size = max(10, round(min(marked.size) * TYPE_SIZE / (1 + (marked.width > marked.height))))
    draw, taken = ImageDraw.Draw(marked), list[Bounds]()
    for layer in screen.layers:
        covered = overlap(layer.covers, Bounds(0, 0, *marked.size))
        if layer is not screen.layers[0] and area(covered):  # frames do not show through a window
            marked.paste(picture.crop(covered), covered[:2])
        for element in layer.elements:
            if element.clickable or element.scrollable:
                left, top, right, bottom = element.bounds
                colour = COLOURS[element.number % len(COLOURS)]
                draw.rectangle((left, top, right - 1, bottom - 1), outline=colour, width=max(1, size // 12))
    for element in screen.elements:
        badge = _badge(element.number, size)
        taken.append(_place(element.bounds, badge.size, marked.size, taken[-40:]))
        marked.paste(badge, taken[-1][:2])
    return marked


def _place(bounds: Bounds, badge: tuple[int, int], picture: tuple[int, int], taken: list[Bounds]) -> Bounds:
    """The first corner that no other number has. Labels start on the left, so the right ones come first."""
    width, height = badge
    corners = []
    for x in (bounds.right - width, bounds.left):
        for y in (bounds.top, bounds.bottom - height):
            left, top = max(0, min(x, picture[0] - width)), max(0, min(y, picture[1] - height))
            corners.append(corner := Bounds(left, top, left + width, top + height))
            if not any(
                other.top < corner.bottom and top < other.bottom and area(overlap(corner, other)) for other in taken
            ):
                return corner
    return corners[0]


@lru_cache(maxsize=512)
def _badge(number: int, size: int) -> Image.Image:
    font, margin = _font(size), max(1, size // 8)
    left, top, right, bottom = map(round, font.getbbox(str(number)))
    badge = Image.new("RGB", (right - left + 2 * margin, bottom - top + 2 * margin), COLOURS[number % len(COLOURS)])
    ImageDraw.Draw(badge).text((margin - left, margin - top), str(number), "white", font)
    return badge


@lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
