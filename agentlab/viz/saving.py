"""Figures and tables as files for a paper."""

import io
import os
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from agentlab.errors import InputError
from agentlab.inputs import project_folder
from agentlab.outputs import creating, numbered
from agentlab.viz.figures import MINUS
from agentlab.viz.markup import Html, block, join, lines, tag

FORMATS = {Figure: (".png", ".pdf"), pd.DataFrame: (".md", ".tex")}
LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[*"},  # at the start of a row, the line break before it would take them
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "λ": r"$\lambda$",
        "\N{MINUS SIGN}": "$-$",
    }
)
HEADER_WIDTH = 26  # characters, so that a long heading does not widen its column
SHRINK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"


def export(item: Figure | pd.DataFrame, path: str | Path) -> list[Path]:
    """Write a figure as PNG and PDF, or a table as Markdown and LaTeX. A path with one of these suffixes picks it.

    Nothing is replaced. Where the name holds something else, the files go under `NAME-2` and so on, and these are the
    paths that are returned.
    """
    suffixes = next((suffixes for kind, suffixes in FORMATS.items() if isinstance(item, kind)), None)
    if suffixes is None:
        raise InputError(f"export takes a figure or a DataFrame, not {type(item).__name__}")
    path = Path(path)
    stem, chosen = (path.with_suffix(""), (path.suffix,)) if path.suffix.lower() in suffixes else (path, suffixes)
    contents = {suffix: _content(item, suffix.lower()) for suffix in chosen}
    try:
        candidates = ({each.with_name(each.name + s): data for s, data in contents.items()} for each in numbered(stem))
        files = next(files for files in candidates if all(map(_has_room, files, files.values())))
        for each, data in files.items():
            with creating(each) as file:
                file.buffer.write(data)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    return list(files)


@dataclass(frozen=True, repr=False)
class Exports:
    """The files of each item. A notebook that is saved with this display holds no absolute path."""

    folder: Path
    files: dict[str, list[Path]]

    def __repr__(self) -> str:
        return "\n".join([self._heading(), *(" ".join(path.name for path in paths) for paths in self.files.values())])

    def _repr_html_(self) -> str | None:
        """Only for a kernel of a Jupyter server, which sets this variable. Links lead nowhere without the server."""
        if "JPY_SESSION_NAME" not in os.environ or not _below(project_folder(), self.folder):
            return None
        links = lines(join(map(_link, paths), " · ") for paths in self.files.values())
        above = tag("p", tag("small", "These links need a JupyterLab that was started in the project's folder."))
        return str(block(tag("p", self._heading()), tag("p", links), None if _below(Path(), self.folder) else above))

    def _heading(self) -> str:
        if place := _below(project_folder(), self.folder):
            return f"Saved in the project's folder {place.as_posix()}:"
        return f"Saved outside the project, in the folder {Path(os.path.abspath(self.folder)).name}:"


def exports(items: Mapping[str, Figure | pd.DataFrame], folder: str | Path | None = None) -> Exports:
    """Export each item under its name. As the value of a cell, the result shows links that download the files.

    The default folder is one that JupyterLab's file browser reaches: `figures` beside a notebook that runs in
    `notebooks`, and `runs/figures` otherwise.
    """
    if not isinstance(items, Mapping):
        raise InputError(f"exports takes a mapping of names to figures and tables, not {type(items).__name__}")
    folder = Path(folder or ("runs/figures" if project_folder() == Path() else "figures"))
    return Exports(folder, {name: export(item, folder / name) for name, item in items.items()})


def captioned(table: pd.DataFrame, caption: str) -> pd.DataFrame:
    """Its exports carry this line, which says what the numbers are of."""
    table.attrs["caption"] = caption
    return table


def _below(root: Path, path: Path) -> Path | None:
    relative = Path(os.path.relpath(path, root))
    return None if ".." in relative.parts else relative


def _link(path: Path) -> Html:
    """JupyterLab turns an address relative to the notebook into that of the file, and opens it unless `download`."""
    return tag("a", path.name, href=quote(Path(os.path.relpath(path)).as_posix()), download=path.name)


def _content(item: Figure | pd.DataFrame, suffix: str) -> bytes:
    """The same bytes whenever the item is the same, so that exporting it again adds no file."""
    if isinstance(item, pd.DataFrame):
        caption = " ".join(str(item.attrs.get("caption", "")).split())
        if suffix == ".md":
            return (markdown(item) + (caption and f"\n{_markdown_text(caption)}\n")).encode()
        return ((caption and f"% {caption}\n") + latex(item)).encode()
    for axes in item.axes if item.get_constrained_layout() else ():
        if (place := axes.get_subplotspec()) and axes.get_in_layout():
            axes.set_subplotspec(place)  # the layout starts from where the last drawing left it, and so would drift
    metadata = {"CreationDate": None} if suffix == ".pdf" else None
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse the default, Type 3
        item.savefig(image := io.BytesIO(), format=suffix[1:], dpi=200, metadata=metadata)
    return image.getvalue()


def _has_room(path: Path, data: bytes) -> bool:
    return not os.path.lexists(path) or (path.is_file() and path.read_bytes() == data)


def markdown(table: pd.DataFrame) -> str:
    header, *body = _cells(table)
    return "".join(f"| {' | '.join(map(_markdown_text, row))} |\n" for row in (header, ["---"] * len(header), *body))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|$]", r"\\\g<0>", text)


def latex(table: pd.DataFrame) -> str:
    """For the packages booktabs and graphicx. A table that is wider than the line shrinks to it."""
    cells = _cells(table)
    header, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in (_stacked(cells[0]), *cells[1:]))
    columns = "l" * len(cells[0])
    rows = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return SHRINK + "{%\n" + "\n".join(rows) + "}\n"


def _stacked(header: list[str]) -> list[str]:
    return [textwrap.fill(name, HEADER_WIDTH, break_long_words=False, break_on_hyphens=False) for name in header]


def _latex_text(text: str) -> str:
    first, *rest = MINUS.sub("\N{MINUS SIGN}", text).translate(LATEX).split("\n")
    return r"\shortstack[l]{" + r"\\".join([first, *rest]) + "}" if rest else first


def _cells(table: pd.DataFrame) -> list[list[str]]:
    """The header and the rows, with the index as columns, and each cell on one line."""
    flat = table.reset_index(drop=isinstance(table.index, pd.RangeIndex) and table.index.name is None)
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in flat.columns]
    body = flat.astype(object).where(flat.notna(), "").to_numpy().tolist()
    return [[" ".join(str(cell).split()) for cell in row] for row in (header, *body)]
