"""A frame's boxes as pixels.

The font is the DejaVu Sans that comes with matplotlib. It has no Chinese, Japanese or Korean and few emoji, which show
as boxes, and long text is cut with an ellipsis. The hierarchy has the whole text in both cases.
"""

import threading
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, ImageOps

from agentlab.emulator.apps.core import LOW_BATTERY
from agentlab.emulator.gui.layout import HEIGHT, LINE, WIDTH, Box, Frame
from agentlab.emulator.screen.nodes import Bounds

INK, GREY, OUTLINE, WHITE = "#1b1b1f", "#5a5d66", "#8b8e98", "#ffffff"
ACCENT, TONE, MIST, RED = "#0b57d0", "#d3e3fd", "#e6e9f0", "#b3261e"
FILLS = {"page": "#fbfbff", "shade": "#f0f3fa", "app_bar": "#e9eff9", "keyboard": "#e3e7ef", "navigation": "#14161a"}
APP_COLOURS = {
    "contacts": "#1a73e8",
    "messages": "#188038",
    "calendar": "#d93025",
    "alarms": "#7647c9",
    "notes": "#e08600",
    "settings": "#5f6b7a",
}
SMOOTH = 3  # shapes are drawn this much larger and then reduced, since Pillow does not smooth their edges
GLYPHS = {"messages": "✉", "notes": "✎", "settings": "⚙"}
MAX_RUN = 120  # more characters than any line has room for
_FREETYPE = threading.Lock()  # one face must not be used by two threads at once


class Type(NamedTuple):
    size: int
    colour: str = INK
    bold: bool = False
    align: float = 0  # the share of the spare width that lies to the left


TYPES = {
    "page_title": Type(19),
    "alert_title": Type(19),
    "title": Type(16),
    "summary": Type(14, GREY),
    "heading": Type(13, ACCENT, True),
    "body": Type(15),
    "message": Type(14, GREY),
    "quiet": Type(14, GREY),
    "large": Type(34),
    "date": Type(32, WHITE, align=0.5),
    "app": Type(13, WHITE, align=0.5),
    "symbol": Type(24, align=0.5),
    "system_button": Type(18, MIST, align=0.5),
    "flat": Type(14, ACCENT, True, 0.5),
}
# The fill and the type of a button that is off and of one that is on, and the radius of its corners.
PLAIN, STRONG = Type(14, align=0.5), Type(14, WHITE, True, 0.5)
BUTTONS = {
    "filled": ((ACCENT, STRONG), (ACCENT, STRONG), 20),
    "tonal": ((TONE, PLAIN), (TONE, PLAIN), 22),
    "tile": (("#dde1ea", PLAIN), (ACCENT, STRONG), 18),
    "chip": ((MIST, PLAIN), (ACCENT, Type(14, WHITE, align=0.5)), 8),
}


def paint(frame: Frame) -> Image.Image:
    backdrop, *boxes = frame.boxes
    canvas = _Canvas(_backdrop(backdrop.style).copy())
    for box in boxes:
        canvas.draw(box)
    return canvas.image


@cache
def _backdrop(style: str) -> Image.Image:
    if style in FILLS:
        return Image.new("RGB", (WIDTH, HEIGHT), FILLS[style])
    return ImageOps.colorize(Image.linear_gradient("L").resize((WIDTH, HEIGHT)), "#1d2f63", "#3f8f9b")


def _inset(bounds: Bounds, x: int, y: int) -> Bounds:
    return Bounds(bounds.left + x, bounds.top + y, bounds.right - x, bounds.bottom - y)


class _Canvas:
    def __init__(self, image: Image.Image) -> None:
        self.image = image

    def draw(self, box: Box) -> None:
        style, bounds, text, value = box[:4]
        if style in TYPES:
            self.text(bounds, text if style in ("body", "quiet", "message") else text.replace("\n", " "), TYPES[style])
        elif style in FILLS:
            self.image.paste(FILLS[style], bounds)
        elif style in BUTTONS:
            off, on, radius = BUTTONS[style]
            fill, face = on if value else off
            self.shape(bounds, fill, radius)
            self.text(bounds, text, face)
        elif style:
            getattr(self, f"_{style}")(bounds, text, value)

    def shape(self, bounds: Bounds, colour: str, radius: int, outline: int = 0) -> None:
        left, top, right, bottom = bounds
        self.image.paste(colour, bounds, _rounded_mask(right - left, bottom - top, radius, outline))

    def disc(self, x: int, y: int, radius: int, colour: str) -> None:
        self.shape(Bounds(x - radius, y - radius, x + radius, y + radius), colour, radius)

    def text(self, bounds: Bounds, text: str, face: Type) -> None:
        lines, room = text.split("\n"), bounds.right - bounds.left
        middle = bounds.centre[1] - LINE * (len(lines) - 1) // 2
        for number, line in enumerate(lines):
            mask = _text_mask(line, face.size, face.bold, room)
            left = bounds.left + round(face.align * (room - mask.width))
            self.image.paste(face.colour, (left, middle + LINE * number - mask.height // 2), mask)

    def _icon(self, bounds: Bounds, name: str, _: int) -> None:
        size, colours = bounds.right - bounds.left, list(APP_COLOURS.values())
        self.shape(bounds, APP_COLOURS.get(name) or colours[sum(map(ord, name)) % len(colours)], size)
        self.image.paste(WHITE, bounds, _emblem_mask(name, size))

    def _switch(self, bounds: Bounds, _: str, on: int) -> None:
        track = _inset(bounds, 0, 2)
        self.shape(track, ACCENT if on else MIST, 14)
        if on:
            self.disc(bounds.right - 14, bounds.centre[1], 10, WHITE)
        else:
            self.shape(track, OUTLINE, 14, 2)
            self.disc(bounds.left + 14, bounds.centre[1], 8, OUTLINE)

    def _slider(self, bounds: Bounds, _: str, level: int) -> None:
        left, _top, right, _bottom = bounds
        x, y = left + (right - left) * min(max(int(level), 0), 100) // 100, bounds.centre[1]
        self.shape(Bounds(left, y - 3, right, y + 3), TONE, 3)
        self.shape(Bounds(left, y - 3, max(x, left + 6), y + 3), ACCENT, 3)
        self.disc(x, y, 10, ACCENT)

    def _outline(self, bounds: Bounds, _: str, focused: int) -> None:
        self.shape(bounds, ACCENT if focused else OUTLINE, 8, 2 if focused else 1)

    def _hint(self, bounds: Bounds, text: str, focused: int) -> None:
        self.text(bounds, text, Type(15, OUTLINE))
        self._cursor(bounds.left - 2, bounds, focused)

    def _entry(self, bounds: Bounds, text: str, focused: int, selected: bool = False) -> None:
        mask = _text_mask(text, 16, False, bounds.right - bounds.left, bool(focused))
        corner = (bounds.left, bounds.centre[1] - mask.height // 2)
        if selected:
            self.image.paste(TONE, (*corner, corner[0] + mask.width, corner[1] + mask.height))
        self.image.paste(INK, corner, mask)
        self._cursor(bounds.left + mask.width, bounds, focused)

    def _selection(self, bounds: Bounds, text: str, focused: int) -> None:
        self._entry(bounds, text, focused, selected=True)

    def _cursor(self, x: int, bounds: Bounds, focused: int) -> None:
        if focused:
            self.image.paste(ACCENT, (x, bounds.centre[1] - 11, x + 2, bounds.centre[1] + 11))

    def _caption(self, bounds: Bounds, text: str, focused: int) -> None:
        width = _text_mask(text, 12, False, bounds.right - bounds.left).width
        self.image.paste(FILLS["page"], (bounds.left - 4, bounds.top, bounds.left + width + 4, bounds.bottom))
        self.text(bounds, text, Type(12, ACCENT if focused else GREY))

    def _floating(self, bounds: Bounds, text: str, _: int) -> None:
        self.shape(bounds, TONE, 16)
        self.text(bounds._replace(right=bounds.left + 48), "+", Type(22, align=0.55))
        self.text(bounds._replace(left=bounds.left + 44), text, Type(15))

    def _bubble(self, bounds: Bounds, text: str, outgoing: int) -> None:
        self.shape(bounds, ACCENT if outgoing else MIST, 18)
        self.text(_inset(bounds, 14, 0), text, Type(15, WHITE if outgoing else INK))

    def _error(self, bounds: Bounds, text: str, _: int) -> None:
        self.shape(bounds, RED, 8)
        self.text(_inset(bounds, 12, 0), text, Type(14, WHITE))

    def _key(self, bounds: Bounds, label: str, special: int) -> None:
        self.shape(_inset(bounds, 2, 3), "#c5cfe2" if special and label != " " else WHITE, 6)
        self.text(bounds, label, Type(18, align=0.5))

    def _scrollbar(self, bounds: Bounds, _: str, __: int) -> None:
        self.shape(bounds, "#b9bdc7", 2)

    def _scrim(self, bounds: Bounds, _: str, __: int) -> None:
        self.image = self.image.point([shade * 11 // 20 for shade in range(256)] * 3)

    def _card(self, bounds: Bounds, _: str, __: int) -> None:
        self.shape(bounds, FILLS["shade"], 24)

    def _clock(self, bounds: Bounds, time: str, on_dark: int) -> None:
        self.text(bounds, time, Type(12, WHITE if on_dark else INK, True))

    def _signals(self, bounds: Bounds, symbols: str, on_dark: int) -> None:
        self.text(bounds, symbols, Type(14, WHITE if on_dark else INK, align=1))

    def _battery(self, bounds: Bounds, charge: str, on_dark: int) -> None:
        colour, right, y = WHITE if on_dark else INK, bounds.right, bounds.centre[1]
        self.text(bounds._replace(right=right - 24), f"{charge}%", Type(12, colour, align=1))
        self.shape(Bounds(right - 21, y - 5, right - 2, y + 6), colour, 2, 1)
        self.image.paste(colour, (right - 2, y - 2, right, y + 3))
        level = min(max(int(charge), 0), 100)
        fill = (right - 19, y - 3, right - 18 + round(14 * level / 100), y + 4)
        self.image.paste("#f04a3e" if level <= LOW_BATTERY else colour, fill)


# Text, rounded shapes and icons as masks. Each is drawn once, and pasted in any colour after that.


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    """Matplotlib's copy of DejaVu Sans, found without the half second that importing it takes."""
    folder = Path(str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf")))
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    # Where a distribution unbundles the font, Pillow finds it among the system's by the file's name.
    return ImageFont.truetype(str(folder / name), size, layout_engine=ImageFont.Layout.BASIC)


@lru_cache(maxsize=2048)
def _text_mask(text: str, size: int, bold: bool, room: int, keep_end: bool = False) -> Image.Image:
    """One line, cut with an ellipsis if it is wider than `room`."""
    text = "".join(c if c.isprintable() else " " for c in (text[-MAX_RUN:] if keep_end else text[:MAX_RUN]))
    with _FREETYPE:
        font, line = _font(size, bold), text
        while text and (width := font.getlength(line)) > room:
            keep = min(len(text) - 1, int(len(text) * room / width) + 1)
            text = text[len(text) - keep :] if keep_end else text[:keep]
            line = f"…{text}" if keep_end else f"{text}…"
        mask = Image.new("L", (int(font.getlength(line)) + 1, sum(font.getmetrics())))
        ImageDraw.Draw(mask).text((0, 0), line, 255, font)
    return mask


@lru_cache(maxsize=512)
def _rounded_mask(width: int, height: int, radius: int, outline: int = 0) -> Image.Image:
    mask = Image.new("L", (width * SMOOTH, height * SMOOTH))
    area, radius = (0, 0, mask.width - 1, mask.height - 1), min(radius, width // 2, height // 2) * SMOOTH
    ImageDraw.Draw(mask).rounded_rectangle(area, radius, None if outline else 255, 255, outline * SMOOTH)
    return mask.reduce(SMOOTH)


@lru_cache(maxsize=256)
def _emblem_mask(name: str, size: int) -> Image.Image:
    """What stands on an icon: a built-in app's picture, or else the first letter."""
    mask = Image.new("L", (200, 200))
    draw = ImageDraw.Draw(mask)
    if name == "contacts":
        draw.ellipse((74, 44, 126, 96), 255)
        draw.pieslice((48, 106, 152, 194), 180, 360, 255)
    elif name == "alarms":
        draw.ellipse((50, 56, 150, 156), None, 255, 10)
        draw.line((100, 78, 100, 108, 122, 122), 255, 9, "curve")
        draw.line((44, 66, 68, 44), 255, 10)
        draw.line((156, 66, 132, 44), 255, 10)
    elif name == "calendar":
        draw.rounded_rectangle((52, 54, 148, 150), 12, None, 255, 9)
        for area in ((56, 58, 144, 82), (70, 42, 80, 58), (120, 42, 130, 58), (104, 108, 128, 130)):
            draw.rectangle(area, 255)
    else:
        with _FREETYPE:
            glyph, font = GLYPHS.get(name, name[:1].upper()), _font(140 if name in GLYPHS else 96, False)
            glyph = glyph if glyph.isprintable() else "?"
            left, top, right, bottom = font.getbbox(glyph)
            draw.text((100 - (left + right) / 2, 100 - (top + bottom) / 2), glyph, 255, font)
    return mask.resize((size, size), Image.Resampling.LANCZOS)
