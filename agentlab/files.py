"""Writes that a crash cannot leave half done, and reading text, lines and JSON records as people save them."""

import codecs
import io
import json
import math
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from agentlab.errors import InputError

MAX_BYTES = 200 * 2**20  # in a text file that is read whole
MAX_LINE = 64 * 2**20  # characters in one record of JSON Lines
MAX_DOCUMENT = 256 * 2**20  # characters in a JSON file, which is held whole
MAX_DEPTH = 64
MAX_BROKEN = 100  # items of a JSON file, after which no next item is looked for
HEAD = 5  # lines that tell JSON Lines from JSON
_NOT_TEXT = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"\x1f\x8b": "gzipped",
    b"PK\x03": "a zip file or a workbook",
    b"PAR1": "a Parquet file",
}
_SURROGATE = re.compile("[\ud800-\udfff]")  # what a byte that is not UTF-8 is read as
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_GAP = re.compile(r"[\s,\ufeff]*")
_DECODER = json.JSONDecoder(strict=False)


def bundled() -> Path:
    """The folder that holds `notebooks` and `data`: inside an installed package, or the checkout around it."""
    package = Path(__file__).resolve().parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parent


@contextmanager
def drafting(path: Path, finish: Callable[[Path], object]) -> Iterator[TextIO]:
    """Open a hidden text file beside `path`, which goes to `finish` once it is complete and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with naming(path), draft.open("w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        finish(draft)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Say where a write failed. The error of a full disk names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def replacing(path: Path) -> AbstractContextManager[TextIO]:
    """Open a text file that takes the place of `path` only once it is complete."""
    return drafting(path, lambda draft: draft.replace(path))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def _encoding(data: bytes, place: object, legacy: str | None = None) -> str:
    """Unicode is told by its first four bytes. Only a file that may be in a `legacy` encoding must be given whole."""
    for signature, what in _NOT_TEXT.items():
        if data.startswith(signature):
            raise InputError(f"{place}: {what}, not a text file; unpack it, or save it as UTF-8 text")
    if legacy is None:
        return json.detect_encoding(data)
    from charset_normalizer import from_bytes

    # A sample of one character leaves the choice to which encoding is valid, UTF-8 first. Judged by its looks, as by
    # default, valid UTF-8 such as "ε→" is taken for Windows-1252.
    allowed = ["utf_8", "utf_16", "utf_32", legacy]
    found = from_bytes(data, 1, 1, threshold=math.inf, cp_isolation=allowed, preemptive_behaviour=False).best()
    if found is None or "\0" in str(found)[:8]:
        raise InputError(f"{place}: not a text file in UTF-8, UTF-16 or {legacy}; save it as UTF-8")
    return found.encoding


def decode(data: bytes, place: object, legacy: str | None = None) -> str:
    """UTF-8, UTF-16 or UTF-32, or else the `legacy` encoding if one is given.

    Half a character at the end is passed over, so that the parser reports the file as cut off.
    """
    encoding = _encoding(data, place, legacy)
    try:
        return codecs.getincrementaldecoder(encoding)("surrogatepass").decode(data).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{place}, line {line}: not valid {error.encoding.upper()}; save the file as UTF-8") from None


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Excel and Notepad also save in Windows-1252. JSON never is, so damage in it is not taken for other letters."""
    try:
        with path.open("rb") as file:
            data = b"" if (large := path.stat().st_size > limit) else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if large or len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 2**20} MiB")
    return decode(data, path, None if path.suffix in (".json", ".jsonl", ".ipynb") else "cp1252")


@contextmanager
def _streaming(path: Path) -> Iterator[TextIO]:
    """A byte that is not UTF-8 is read as a surrogate, so that it spoils only its own line."""
    try:
        with path.open("rb") as raw, io.TextIOWrapper(raw, _encoding(raw.peek(4), path), "surrogateescape") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not valid {error.encoding.upper()}; save the file as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or 'must be a file, not a pipe'}") from None


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, one at a time, each with its number. The first that cannot be read is an error."""
    with _streaming(path) as file:
        for number, line in _lines(file):
            if problem := _line_problem(line):
                raise InputError(f"{path}, line {number}: {problem}")
            yield number, line


def _line_problem(line: str) -> str:
    return f"longer than the limit of {MAX_LINE // 2**20} MB" if len(line) > MAX_LINE else _damage(line)


def _damage(text: str) -> str:
    return "not UTF-8 text; save the file as UTF-8" if not text.isascii() and _SURROGATE.search(text) else ""


class JsonRecord(NamedTuple):
    line: int  # on which it starts
    value: Any  # the text as it stands, if there is a problem
    problem: str = ""


def json_records(path: Path) -> Iterator[JsonRecord]:
    """Each line of JSON Lines, which streams, or each item of a JSON array. The content decides, not the suffix."""
    with _streaming(path) as file:
        by_line = _is_json_lines(file)
        file.seek(0)
        yield from _by_line(file) if by_line else _by_item(file.read(MAX_DOCUMENT + 1), path)


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := list(chain.from_iterable(nested))):
            return False
    return True


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. One over the limit is cut just past it."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
        rest = line
        while len(rest) > MAX_LINE and not rest.endswith("\n"):
            rest = file.readline(MAX_LINE + 1)
        if line := line if len(line) > MAX_LINE else line.strip().lstrip("\ufeff"):
            yield number, line


def _is_json_lines(file: TextIO) -> bool:
    """A damaged first line must not hide the records after it, so the next lines have a say."""
    head = [line for _, line in islice(_lines(file), HEAD)]
    if len(head) < 2:
        return not head or not head[0].startswith("[")
    whole = [line[0] in "{[" and not _parse(0, line).problem for line in head]
    if whole[0] or head[0][0] not in "{[":
        return True
    if head[0] in ("[", "{"):
        return False
    if head[0].endswith(("[", ",")):  # within JSON, no whole value is followed by another, or by the end of the file
        return any(map(all, pairwise([*whole, len(head) < HEAD])))
    return any(whole[1:3]) or any(map(all, pairwise(whole)))


def _by_line(file: TextIO) -> Iterator[JsonRecord]:
    for number, line in _lines(file):
        if len(line) > MAX_LINE:
            yield JsonRecord(number, line[:1000], _line_problem(line))
        else:
            yield _parse(number, line)


def _parse(line: int, text: str) -> JsonRecord:
    try:
        return _checked(line, _DECODER.decode(text), text)
    except (ValueError, RecursionError) as error:
        return JsonRecord(line, text, _not_json(error, "column {0.colno}"))


def _by_item(text: str, path: Path) -> Iterator[JsonRecord]:
    if len(text) > MAX_DOCUMENT:
        raise InputError(
            f"{path}: a JSON file may hold {MAX_DOCUMENT // 2**20} MB; save it as JSON Lines, which streams"
        )
    line, counted, end, inside, broken = 1, 0, 0, False, 0
    while (start := _GAP.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        if text[start] == "[]"[inside]:
            inside, end = not inside, start + 1
            continue
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = _not_json(error, "line {0.lineno}, column {0.colno}")
            if (broken := broken + 1) > MAX_BROKEN or (end := _next_item(text, start)) < 0:
                yield JsonRecord(line, text[start:], f"{cause}; the rest of the file cannot be read")
                return
            yield JsonRecord(line, text[start:end], cause)
            continue
        yield _checked(line, value, text[start:end])
    if inside:
        yield JsonRecord(line + text.count("\n", counted), "", "the array is not closed; the file may be cut short")


def _next_item(text: str, start: int) -> int:
    """Where items begin lines, the next has the same indent. Otherwise there is no telling, and the result is -1."""
    indent = text[text.rfind("\n", 0, start) + 1 : start]
    return -1 if indent.strip() else text.find(f"\n{indent}{text[start]}", start)


def _checked(line: int, value: Any, text: str) -> JsonRecord:
    if problem := _damage(text):
        return JsonRecord(line, text, problem)
    if _ESCAPED_SURROGATE.search(text) and _SURROGATE.search(json.dumps(value, ensure_ascii=False)):
        return JsonRecord(line, text, "holds half of a character (a lone surrogate), as when text is cut in an emoji")
    return JsonRecord(line, value)


def _not_json(error: Exception, place: str) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg.removesuffix(' at')} at {place.format(error)})"
    return "nested too deeply" if isinstance(error, RecursionError) else "holds a number with too many digits"
