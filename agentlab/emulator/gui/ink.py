"""Text, rounded shapes and icons as masks. Each is drawn once, and pasted in any colour after that."""

import importlib.util
import threading
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

SMOOTH = 3  # shapes are drawn this much larger and then reduced, since Pillow does not smooth their edges
GLYPHS = {"messages": "✉", "notes": "✎", "settings": "⚙"}
MAX_RUN = 120  # more characters than any line has room for
_FREETYPE = threading.Lock()  # one face must not be used by two threads at once


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    """Matplotlib's copy of DejaVu Sans, found without the half second that importing it takes."""
    spec = importlib.util.find_spec("matplotlib")
    folder = Path(spec.origin if spec and spec.origin else "").parent / "mpl-data" / "fonts" / "ttf"
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    # Distributions that unbundle the font keep it among the system's, where Pillow finds it by name.
    return ImageFont.truetype(
        folder / name if (folder / name).exists() else name, size, layout_engine=ImageFont.Layout.BASIC
    )


@lru_cache(maxsize=2048)
def run(text: str, size: int, bold: bool, room: int, keep_end: bool = False) -> Image.Image:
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
def rounded(width: int, height: int, radius: int, outline: int = 0) -> Image.Image:
    mask = Image.new("L", (width * SMOOTH, height * SMOOTH))
    area, radius = (0, 0, mask.width - 1, mask.height - 1), min(radius, width // 2, height // 2) * SMOOTH
    ImageDraw.Draw(mask).rounded_rectangle(area, radius, None if outline else 255, 255, outline * SMOOTH)
    return mask.reduce(SMOOTH)


@lru_cache(maxsize=256)
def emblem(name: str, size: int) -> Image.Image:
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
