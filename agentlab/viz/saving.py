"""Figures and tables as files for a paper."""

import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from agentlab.errors import InputError
from agentlab.files import write_text

FORMATS = {Figure: (".png", ".pdf"), pd.DataFrame: (".md", ".tex")}
LATEX = {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "λ": r"$\lambda$"}  # which pandas leaves


def export(item: Figure | pd.DataFrame, path: str | Path) -> list[Path]:
    """Write a figure as PNG and PDF, or a table as Markdown and LaTeX. A path with one of these suffixes picks it."""
    suffixes = next((suffixes for kind, suffixes in FORMATS.items() if isinstance(item, kind)), None)
    if suffixes is None:
        raise InputError(f"export takes a figure or a DataFrame, not {type(item).__name__}")
    path = Path(path)
    paths = [path] if path.suffix.lower() in suffixes else [path.with_name(path.name + suffix) for suffix in suffixes]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for each in paths:
            if isinstance(item, Figure):
                item.savefig(each, dpi=200)
            else:
                write_text(each, markdown(item) if each.suffix.lower() == ".md" else latex(item))
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    return paths


def markdown(table: pd.DataFrame) -> str:
    flat = _flat(table)
    rows = [list(flat.columns), ["---"] * flat.shape[1], *flat.to_numpy().tolist()]
    cells = ([re.sub(r"[\\`*_\[\]<>&|$]", r"\\\g<0>", " ".join(str(cell).split())) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)


def latex(table: pd.DataFrame) -> str:
    """For the booktabs package."""
    style = _flat(table).style.hide().format(str, escape="latex").format_index(escape="latex", axis="columns")
    text = style.to_latex(hrules=True)
    return text.translate(str.maketrans(LATEX))


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    flat = table.reset_index(drop=isinstance(table.index, pd.RangeIndex) and table.index.name is None)
    return flat.astype(object).where(flat.notna(), "")
