"""The phone's screen as pictures, with marks where the agent touched it."""

import base64
import io
import math
from collections.abc import Sequence

from PIL import Image, ImageDraw

from agentlab.emulator.gui.layout import HEIGHT, WIDTH, Frame
from agentlab.emulator.gui.painting import paint
from agentlab.episode import Episode, Turn
from agentlab.viz.markup import Html, count, join, tag
from agentlab.viz.trace import Trace

MARK = "#e5007d"  # a colour that no screen has
RADIUS = 20
THUMBNAIL, FIGURE = 150, 240  # widths on the page
THUMBNAIL_COLOURS = 48
BORDER = "border:1px solid #8886;border-radius:10px"


def png(frame: Frame, touches: Sequence[tuple[int, ...]] = (), thumbnail: bool = False) -> bytes:
    """A ring marks a tap, and an arrow a drag."""
    picture, file = paint(frame), io.BytesIO()
    draw = ImageDraw.Draw(picture)
    for x, y, *end in touches:
        draw.ellipse((x - RADIUS - 2, y - RADIUS - 2, x + RADIUS + 2, y + RADIUS + 2), outline="white", width=9)
        draw.ellipse((x - RADIUS, y - RADIUS, x + RADIUS, y + RADIUS), outline=MARK, width=5)
        if end:
            angle = math.atan2(y - end[1], x - end[0])
            barbs = [(end[0] + 26 * math.cos(angle + a), end[1] + 26 * math.sin(angle + a)) for a in (-0.5, 0.5)]
            draw.line((x, y, *end), MARK, 5)
            draw.polygon([(end[0], end[1]), *barbs], MARK)
    if thumbnail:
        picture = picture.reduce(2).quantize(THUMBNAIL_COLOURS, Image.Quantize.FASTOCTREE)
    picture.save(file, "PNG")
    return file.getvalue()


def figure(frame: Frame, caption: str, touches: Sequence[tuple[int, ...]] = (), width: int = FIGURE) -> Html:
    data = base64.b64encode(png(frame, touches, thumbnail=width <= WIDTH // 2)).decode()
    source, height = f"data:image/png;base64,{data}", width * HEIGHT // WIDTH
    image = tag("img", src=source, alt=caption, style=BORDER, width=width, height=height)
    return _beside(image, tag("div", tag("small", caption)))


def text_view(screen: str) -> Html:
    return tag(
        "pre",
        screen,
        style="font-size:12px;line-height:1.35;white-space:pre-wrap;word-break:normal;max-width:40em;margin:0",
    )


def text_views(episode: Episode) -> list[str | None]:
    """The newest text view at the start, and after each turn."""
    views = [episode.screen]
    for turn in episode.turns:
        seen = [views[-1], *(each.screen for each in turn.observations), turn.handoff.screen if turn.handoff else None]
        views.append(next((view for view in reversed(seen) if view), None))
    return views


def filmstrip(trace: Trace, most: int) -> Html:
    """The screen on which each of the first turns acted."""
    turns = [(index, turn) for index, turn in enumerate(trace.episode.turns) if trace.frames and not turn.internal]
    figures = [
        figure(trace.frames[index], f"Turn {index + 1}", _touches(turn), THUMBNAIL) for index, turn in turns[:most]
    ]
    more = len(turns) - len(figures)
    note = tag("p", tag("small", f"Run the notebook to see the screens of {count(more, 'more turn')}."))
    return join([tag("div", *figures, css="screens"), note if more else None]) if figures else Html("")


def screens_at(trace: Trace, at: int, pictures: bool = True) -> Html:
    """The screen on which a turn acted, and what followed. A batch's touches all stand on the screen it began with.

    The text view is the one whose numbers the turn's calls refer to. A game, which has its own picture, shows after its
    last turn the one that the next call will refer to.
    """
    episode, parts = trace.episode, []
    when = f"after turn {at}" if at else "at the start"
    if trace.frames and pictures:
        if at:
            parts.append(figure(trace.frames[at - 1], f"Turn {at}", _touches(episode.turns[at - 1])))
        parts.append(figure(trace.frames[at], f"The screen {when}"))
    acted = at > 0 and (pictures or at < len(episode.turns))
    if (view := text_views(episode)[at - acted]) is not None:
        caption = f"The text view on which turn {at} acted" if acted else f"The text view {when}"
        parts.append(_beside(tag("div", tag("small", caption)), text_view(view)))
    return tag("div", *parts, css="screens") if parts else Html("")


def _touches(turn: Turn) -> list[tuple[int, ...]]:
    return [seen.touched for seen in turn.observations if len(seen.touched) in (2, 4)]


def _beside(*children: Html) -> Html:
    return tag("div", *children, style="display:inline-block;vertical-align:top;margin:0 10px 8px 0;max-width:100%")
