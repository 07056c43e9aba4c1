"""HTML that escapes by default and still reads where styles and scripts are stripped, and prose for a notebook."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup as Html

# Tints are translucent and text inherits its colour, so that light and dark themes both work.
STYLE = """
.al{line-height:1.45;overflow-wrap:break-word}
.al p{margin:.35em 0!important}
.al table{border-collapse:collapse;margin:.4em 0!important;table-layout:auto!important;font-size:inherit!important}
.al th,.al td{vertical-align:top!important;padding:.25em .6em;border-bottom:1px solid #8884}
.al code{background:none!important;padding:0!important;white-space:pre-wrap}
.al small{opacity:.8}
.al summary{cursor:pointer}
.al .good,.al .bad,.al mark{padding:0 .3em;border-radius:3px;color:inherit}
.al b.good,.al b.bad{white-space:nowrap}
.al .good{background:#009e7338}
.al .bad{background:#d55e0038}
.al mark{background:#e69f0048}
.al .now{background:#0072b222;box-shadow:inset 3px 0 #0072b2}
.al .later{opacity:.55}
""".replace("\n", "")
LEFT = "text-align:left"  # inline, since JupyterLab drops the style sheets of an untrusted notebook


def escape(value: object) -> Html:
    # A stored episode can hold half of a surrogate pair, which no file or message can carry.
    return value if isinstance(value, Html) else Html.escape(str(value).encode(errors="replace").decode())


def join(parts: Iterable[object], separator: str = "") -> Html:
    """`separator` is HTML. Parts that are None or empty are left out."""
    return Html(separator).join(escape(part) for part in parts if part is not None and part != "")


def lines(parts: Iterable[object]) -> Html:
    return join(parts, "<br>")


def tag(name: str, /, *children: object, css: str = "", **attributes: object) -> Html:
    attributes = {"class": css, **attributes} if css else attributes
    written = "".join(f' {_attribute(key)}="{escape(str(value))}"' for key, value in attributes.items())
    return Html(f"<{name}{written}>" if name in ("img", "meta") else f"<{name}{written}>{join(children)}</{name}>")


def _attribute(keyword: str) -> str:
    return keyword.rstrip("_").replace("_", "-")


def row(cells: Iterable[object], css: str = "") -> Html:
    return tag("tr", *(tag("td", cell, style=LEFT) for cell in cells), css=css)


def table(header: Sequence[object], rows: Iterable[Html], css: str = "") -> Html:
    head = tag("thead", tag("tr", *(tag("th", name, style=LEFT) for name in header))) if header else None
    # No word is broken to fit, so where a table is too wide it scrolls, and the page does not.
    return tag("div", tag("table", head, tag("tbody", *rows), css=css), style="overflow-x:auto")


def details(summary: object, *children: object) -> Html:
    return tag("details", tag("summary", summary), *children)


def problem(message: object) -> Html:
    return tag("p", tag("span", message, css="bad"), role="alert")


def block(*children: object, style: str = "") -> Html:
    """The root of a display. MathJax leaves it alone, so that a price in dollars stays a price."""
    sheet = tag("style", Html(style)) if style else None
    return tag("div", sheet, *children, css="al tex2jax_ignore mathjax_ignore")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass(frozen=True, repr=False)
class Conclusion:
    """Paragraphs, each a lead and its sentences, in plain text."""

    paragraphs: tuple[tuple[str, str], ...]

    def __repr__(self) -> str:
        return "\n\n".join(f"{lead} {text}" for lead, text in self.paragraphs)

    def _repr_markdown_(self) -> str:
        return "\n\n".join(f"**{_literal(lead)}** {_literal(text)}" for lead, text in self.paragraphs)


def _literal(text: str) -> str:
    """Text that is neither Markdown nor, with each dollar sign in an element of its own, a formula."""
    text = re.sub(r"[\\`*_\[\]<>&~|$\n\r]", lambda match: f"&#{ord(match[0])};", text)
    return text.replace("&#36;", "<span>&#36;</span>")
