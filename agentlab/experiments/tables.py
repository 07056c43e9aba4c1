"""CSV as agentlab writes it, and as people and spreadsheets save it again."""

import csv
import io
import math
import re
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping, MutableSequence, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab.errors import InputError

BLOCK = 512  # rows
HEADER_WITHIN = 20  # lines; a title may stand above the header
DELIMITERS = ",;\t|"
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
TRUTH = {"true": 1, "false": 0}

Parser = Callable[[str], Any]  # raises ValueError with what the cell should have been


def number(cell: str) -> float:
    """A finite number, exact if it is written as a whole one. An empty cell is NaN."""
    word = cell.strip().lower()
    if word in MISSING:
        return math.nan
    if word in TRUTH:
        return TRUTH[word]
    if re.fullmatch(r"[+-]?\d{1,30}", word):
        return int(word)
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", word):
        raise ValueError("written without a thousands separator, and with a decimal point")
    if re.fullmatch(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?", word):
        value = float(word.replace(",", "."))
        if math.isfinite(value):
            return value
    raise ValueError("a number")


def text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell.strip()


def _needs_guard(value: str, *, labels: bool = False) -> bool:
    """Whether a spreadsheet would run this text, or our reader would trim it or take it for a number."""
    if value.startswith(("=", "+", "-", "@", "'")) or value != value.strip():
        return True
    return bool(value) and not labels and _is_number(value)


def _is_number(cell: str) -> bool:
    try:
        number(cell)
    except ValueError:
        return False
    return True


def format_table(table: pd.DataFrame, labels: Collection[str] = ()) -> str:
    """The table as CSV. `labels` names the columns that the reader takes as text whatever they hold."""

    def cell(value: Any, label: bool) -> str:
        if isinstance(value, float | np.floating):
            return repr(float(value)).removesuffix(".0") if math.isfinite(value) else ""
        if isinstance(value, int | np.integer | np.bool_):
            return str(int(value))
        if value is None or value is pd.NA:
            return ""
        written = f"'{value}" if _needs_guard(str(value), labels=label) else str(value)
        return '"' + written.replace('"', '""') + '"' if re.search(r'[",;|\t\r\n]', written) else written

    columns = [[cell(str(name), True), *(cell(value, name in labels) for value in table[name])] for name in table]
    return "".join((",".join(row) or '""') + "\n" for row in zip(*columns, strict=True))


def parse_table(
    content: str, path: Path, parsers: Mapping[str, Parser] | None = None, required: Collection[str] = ()
) -> pd.DataFrame:
    """Columns without a parser hold numbers if every cell is one, and text otherwise."""
    parsers = parsers or {}
    stream = io.TextIOWrapper(io.BytesIO(content.encode()), "utf-8", newline="")  # StringIO takes 4 bytes a character
    header, delimiter, start = _find_header(stream, path, parsers, required)
    # As Python's objects the cells take twenty times the file's size, so only a block of rows is ever held that way.
    lines = array("q")
    blocks: list[list[pa.Array]] = [[] for _ in header]
    rows = _rows(stream, path, header, delimiter, start, lines)
    while block := list(islice(rows, BLOCK)):
        for column, cells in zip(blocks, zip(*block, strict=False), strict=False):
            column.append(pa.array(cells, pa.string()))
    stream.close()
    columns = {}
    for name, column in zip(header, blocks, strict=True):
        if name:
            columns[name] = _column(pa.chunked_array(column, pa.string()), name, parsers.get(name), path, lines)
        column.clear()
    return pd.DataFrame(columns, copy=False)


def _rows(
    stream: TextIO, path: Path, header: list[str], delimiter: str, start: int, lines: MutableSequence[int]
) -> Iterator[list[str]]:
    """The rows that are not empty. The line on which each starts is added to `lines`."""
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    width = max((index + 1 for index, name in enumerate(header) if name), default=0)
    line = start + 1
    try:
        for row in reader:
            if any(map(str.strip, row)) or (width == 1 and row):
                if len(row) != width and (len(row) < width or "".join(row[len(header) :]).strip()):
                    raise InputError(f"{path}, line {line}: {len(row)} cells, but the header has {width}")
                lines.append(line)
                yield row
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quotation mark left open?") from None


def _column(cells: pa.ChunkedArray, name: str, parser: Parser | None, path: Path, lines: Sequence[int]) -> pd.Series:
    """Each distinct cell is parsed once."""
    coded = cells.combine_chunks().dictionary_encode()
    distinct, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    values = []
    for code, cell in enumerate(distinct):
        try:
            values.append((parser or number)(cell))
        except ValueError as error:
            if parser:
                place = f"{path}, line {lines[int(np.argmax(codes == code))]}"
                raise InputError(f"{place}: {name} is {cell[:40]!r}, but must be {error}") from None
            values = list(map(text, distinct))
            break
    return pd.Series(values, dtype=None if values else float).take(codes).reset_index(drop=True)


def _find_header(
    stream: TextIO, path: Path, known: Collection[str], required: Collection[str]
) -> tuple[list[str], str, int]:
    """The column names, the delimiter and the header's line number. Leaves `stream` at the first row."""
    nearest: tuple[int, list[str]] = (1, list(required))
    guess = None if required else _guess_header(stream)
    for line in range(1, HEADER_WITHIN + 1):
        content = stream.readline(100_000)
        for delimiter in DELIMITERS:
            cells = next(csv.reader([content], delimiter=delimiter, skipinitialspace=True), [])
            spellings = [(text(cell), re.sub(r"[\s-]+", "_", cell.strip().lower())) for cell in cells]
            header = [plain if plain in known else name for name, plain in spellings]
            missing = [name for name in required if name not in header]
            if not missing and guess in (None, (line, delimiter)):
                for name in header:
                    if name and header.count(name) > 1:
                        raise InputError(f"{path}, line {line}: the column {name!r} appears twice")
                return header, delimiter, line
            if len(missing) < len(nearest[1]):
                nearest = (line, missing)
    raise InputError(f"{path}, line {nearest[0]}: the header lacks the columns {', '.join(nearest[1])}")


def _guess_header(stream: TextIO) -> tuple[int, str]:
    """Where no column is required, the header is the first line with several cells, unless that line holds data."""
    lines = [stream.readline(100_000) for _ in range(HEADER_WITHIN)]
    stream.seek(0)
    for line, content in enumerate(lines, 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([content], delimiter=delimiter, skipinitialspace=True), [])
            if len(filled := [cell for cell in cells if cell.strip()]) > 1:
                return (line, delimiter) if line == 1 or not any(map(_is_number, filled)) else (1, ",")
    return 1, ","
