"""Files, datasets and lists of records as episodes, one record at a time, and episodes as OpenAI messages.

A line of `NAME.rejected.jsonl` has the keys `format_version` (1), `line`, `reason` and `record`.

An exported line has `messages`, with a `weight` of 0 or 1 on every assistant message, any `tools`, and the `outcome`
and `reward` of a judged episode. An episode of a suite has `agentlab_task`, with the fields of `Origin`. Importing it
gives the same turns, masks and outcomes, except that an error is found again only from its text.
"""

import json
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from agentlab.episode import IMPORTED, Episode, Message, ToolSpec, Turn
from agentlab.errors import InputError
from agentlab.files import JsonRecord, json_records
from agentlab.harness.threads import by_team, prompts, threads
from agentlab.outputs import creating
from agentlab.storage import parse_episode, write_episodes
from agentlab.training.preflight import for_evaluation
from agentlab.training.trajectories.calls import read_tools, without_nulls
from agentlab.training.trajectories.episodes import ORIGIN, ErrorRule, Origin, to_episode
from agentlab.training.trajectories.records import read_dialogue

FORMAT_VERSION = 1  # of the file of rejected records
SHOWN = 5  # rejections that are kept for messages
PARQUET_ROWS = 64  # held at a time
NOT_RUN = "not run"  # the exported result of a call that its batch never reached

Source = str | Path | Iterable[Any]
Tools = str | Path | Sequence[Any]


class Rejection(NamedTuple):
    line: int  # or the row of a dataset or list, from 1
    reason: str
    record: Any


@dataclass(repr=False)
class ImportReport:
    episodes: int = 0
    turns: int = 0
    tool_calls: int = 0
    masked_turns: int = 0
    rejected: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)  # what was read otherwise than it was written
    rejections: list[str] = field(default_factory=list)  # the first few
    rejected_file: str | None = None

    def __repr__(self) -> str:
        formats, outcomes = (
            ", ".join(f"{name} {count:,}" for name, count in each.items()) for each in (self.formats, self.outcomes)
        )
        lines = [
            f"{self.episodes:,} episodes, {self.turns:,} model turns, {self.tool_calls:,} calls, "
            f"{self.masked_turns:,} masked turns",
            f"Formats: {formats}. Outcomes: {outcomes}",
            *(f"Note: {count:,} {note}" for note, count in self.notes.items()),
        ]
        return "\n".join([*lines, self.set_aside] if self.rejected else lines)

    @property
    def set_aside(self) -> str:
        more = [f"and {self.rejected - SHOWN:,} more"] if self.rejected > SHOWN else []
        kept = f" in {self.rejected_file}" if self.rejected_file else ""
        return "\n  ".join([f"Records set aside{kept}: {self.rejected:,}", *self.rejections, *more])


def read_trajectories(source: Source, *, is_error: ErrorRule | None = None, tools: Tools = ()) -> list[Episode]:
    """The episodes of a file of trajectories or of stored episodes, a `datasets.Dataset`, or a list of records.

    `is_error` takes a tool's result as text, and replaces the rule by which turns are masked. `tools` are function
    schemas, or a file of them, for records without their own. Bad records are left out with a warning.

    A file is JSON, JSON Lines or Parquet, whatever its suffix. A record may have 10,000 messages, 64 levels of nesting
    and, in JSON Lines, 64 MB. A JSON file is held whole and may have 256 MB, while the other two stream.
    """
    return list(each_episode(source, is_error, tools))


def each_episode(source: Source, is_error: ErrorRule | None = None, tools: Tools = ()) -> Iterator[Episode]:
    report = ImportReport()
    yield from (each for each in _read(source, is_error, tools, report) if isinstance(each, Episode))
    if report.rejected:
        warnings.warn(f"{_name(source)}: {report.set_aside}", stacklevel=3)


def import_trajectories(
    source: Source, out: str | Path, *, is_error: ErrorRule | None = None, tools: Tools = ()
) -> ImportReport:
    """Stream what `read_trajectories` reads into a file of episodes. Bad records go to `NAME.rejected.jsonl`."""
    out = output_path(out, source, tools)
    aside, report = output_path(out.with_name(f"{out.stem}.rejected.jsonl"), source), ImportReport()

    def kept(stack: ExitStack) -> Iterator[Episode]:
        file = None
        for each in _read(source, is_error, tools, report):
            if isinstance(each, Episode):
                yield each
                continue
            file = file or stack.enter_context(creating(aside))
            file.write(json.dumps({"format_version": FORMAT_VERSION, **each._asdict()}) + "\n")

    is_new = not out.exists()
    with ExitStack() as stack:
        with creating(out) as draft:
            write_episodes(draft.name, kept(stack))
        try:
            stack.close()
        except InputError:
            if is_new:  # the episodes alone would hide that records were lost
                out.unlink()
            raise
    report.rejected_file = str(aside) if report.rejected else None
    return report


def output_path(out: str | Path, *inputs: object) -> Path:
    out = Path(out).expanduser()
    if out.is_dir():
        raise InputError(f"{out}: is a folder; name a file, such as {out / 'episodes.jsonl'}")
    files = [Path(each).expanduser() for each in inputs if isinstance(each, str | Path)]
    if out.exists() and any(file.exists() and file.samefile(out) for file in files):
        raise InputError(f"{out}: is the input, and would be overwritten; choose another name for the output")
    return out


def _read(
    source: Source, is_error: ErrorRule | None, tools: Tools, report: ImportReport
) -> Iterator[Episode | Rejection]:
    offered, (unit, records) = _tools(tools), _records(source)
    name = Path(_name(source)).name
    folder = Path(source).expanduser().parent if isinstance(source, str | Path) else None
    for line, value, problem in records:
        place = f"{unit} {line}"
        notes: Counter[str] = Counter()
        try:
            if problem:
                raise InputError(problem)
            if isinstance(value, Episode):
                episode, kind = value, "agentlab"
            elif isinstance(value, dict) and {"format_version", "verdict"} <= value.keys():
                episode, kind = parse_episode(json.dumps(value), "a stored episode", folder), "agentlab"
            else:
                dialogue = read_dialogue(value, offered)
                episode, kind = to_episode(dialogue, f"{name}, {place}", is_error, notes), dialogue.format
        except InputError as error:
            report.rejected += 1
            report.rejections += [f"{place}: {error}"] * (report.rejected <= SHOWN)
            yield Rejection(line, str(error), value)
            continue
        if kind == "agentlab" and (is_error or offered):
            notes["episodes were already stored, and keep their masks and tools"] += 1
        _count(report, episode, kind, notes)
        yield episode
    if not report.episodes:
        cause = f"none of its records can be imported. {'; '.join(report.rejections)}"
        raise InputError(f"{_name(source)}: {cause if report.rejected else 'holds no records'}")


def _count(report: ImportReport, episode: Episode, kind: str, notes: Counter[str]) -> None:
    report.episodes += 1
    report.turns += len(episode.turns)
    report.tool_calls += sum(len(turn.reply.actions) for turn in episode.turns)
    report.masked_turns += sum(bool(turn.masked) for turn in episode.turns)
    report.formats[kind] += 1
    report.outcomes[episode.verdict.outcome if episode.verdict.judged else "not judged"] += 1
    report.notes.update(notes)


def _name(source: Source) -> str:
    return str(source) if isinstance(source, str | Path) else "the dataset"


def _records(source: Source) -> tuple[str, Iterator[JsonRecord]]:
    """What its records are counted in, and the records."""
    if isinstance(source, str | Path):
        path = Path(source).expanduser()
        return ("row", _rows(_parquet(path))) if _is_parquet(path) else ("line", json_records(path))
    if isinstance(source, Mapping):
        raise InputError(f"give a list of records or one split of a dataset, not all of {', '.join(map(str, source))}")
    if not isinstance(source, Iterable) or hasattr(source, "to_records"):
        raise InputError(f"give a path, a datasets.Dataset or a list of records, not a {type(source).__name__}")
    return "row", _rows(source)


def _is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _parquet(path: Path) -> Iterator[dict[str, Any]]:
    """A struct has the fields of all rows, so a null in one stands for a key that this row never had."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            for batch in file.iter_batches(PARQUET_ROWS, use_threads=False):
                for row in batch.to_pylist(maps_as_pydicts="lossy"):
                    yield {column: without_nulls(value) for column, value in row.items()}
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error})") from None


def _rows(source: Iterable[Any]) -> Iterator[JsonRecord]:
    for row, value in enumerate(source, 1):
        if isinstance(value, Episode):
            yield JsonRecord(row, value)
            continue
        try:
            text = json.dumps(_unpadded(value, getattr(source, "features", None)), ensure_ascii=False, default=_plain)
            yield JsonRecord(row, json.loads(text.encode()))
        except (TypeError, ValueError, RecursionError) as error:
            yield JsonRecord(row, None, f"cannot be written as JSON: {error}")


def _unpadded(value: Any, feature: Any, row: bool = True) -> Any:
    """Arrow gives each call the arguments of all the others, as null. Only such nulls are removed."""
    if isinstance(value, dict) and isinstance(feature, dict):
        kept = (key for key, each in value.items() if each is not None or row)
        return {key: _unpadded(value[key], feature.get(key), row=False) for key in kept}
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [_unpadded(each, feature.feature, row=False) for each in value]
    return value


def _plain(value: Any) -> Any:
    """Arrow reads text such as 2026-05-20 as a time."""
    if hasattr(value, "isoformat"):
        return value.isoformat().removesuffix("T00:00:00")
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"holds a {type(value).__name__}")


def _tools(tools: Tools) -> tuple[ToolSpec, ...]:
    if not isinstance(tools, str | Path):
        return read_tools(list(tools))
    listed: list[ToolSpec] = []
    for line, value, problem in json_records(Path(tools).expanduser()):
        try:
            if problem:
                raise InputError(problem)
            listed += read_tools(value.get("tools", value) if isinstance(value, dict) else value)
        except InputError as error:
            raise InputError(f"{tools}, line {line}: {error}") from None
    if not listed:
        raise InputError(f"{tools}: holds no function schemas")
    return tuple(listed)


def export_trajectories(source: Source, out: str | Path, *, successes_only: bool = False) -> dict[str, int]:
    """Write episodes, or anything that `read_trajectories` reads, as JSON Lines. Returns counts of what was written.

    A masked turn has weight 0. Each turn of a team, and each goal of a sub-agent, is a record of its own. Images
    are left out.
    """
    counted = ("episodes", "records", "turns", "masked_turns", "unsuccessful", "for_evaluation", "left_out")
    totals = dict.fromkeys(counted, 0)
    with creating(output_path(out, source)) as file:
        for episode in each_episode(source):
            if not episode.turns or (successes_only and not episode.success):
                totals["left_out"] += 1
                continue
            if episode.supplied.user_memory:
                Path(file.name).chmod(0o600)
            for record in _exported(episode):
                file.write(json.dumps(record) + "\n")
                totals["records"] += 1
            totals["episodes"] += 1
            totals["turns"] += len(episode.turns)
            totals["masked_turns"] += sum(bool(turn.masked) for turn in episode.turns)
            totals["unsuccessful"] += not episode.success
            totals["for_evaluation"] += bool(for_evaluation(episode))
    return totals


def _exported(episode: Episode) -> Iterator[dict[str, Any]]:
    verdict = episode.verdict
    marks: dict[str, Any] = {"outcome": verdict.outcome, "reward": verdict.progress}
    if verdict.outcome == "success" and not verdict.judged:
        marks = {}
    if episode.suite:
        marks[ORIGIN] = {field.name: getattr(episode, field.name) for field in fields(Origin)}
    if not by_team(episode):
        for messages, tools, turns in threads(episode):
            yield _chat(messages, turns, tools, complete=episode.stop != IMPORTED) | marks
        return
    for turn, (context, tools) in zip(episode.turns, prompts(episode), strict=True):
        yield _chat((*context, Message("assistant", reply=turn.reply)), [turn], tools, complete=False) | marks


def _chat(
    messages: Sequence[Message], turns: Sequence[Turn], tools: Sequence[ToolSpec], complete: bool
) -> dict[str, Any]:
    """With `complete`, the calls that a batch never reached get a result, as the API wants one for each."""
    chat: list[dict[str, Any]] = []
    waiting: list[str] = []
    ids, weights = (f"call{number:05}" for number in count()), (int(not turn.masked) for turn in turns)
    for index, message in enumerate(messages):
        text = "".join(map(str, message.parts))
        if message.role == "tool":
            chat.append({"role": "tool", "tool_call_id": waiting.pop(0), "content": text})
            continue
        chat += [{"role": "tool", "tool_call_id": each, "content": NOT_RUN} for each in waiting if complete]
        waiting = []
        if (reply := message.reply) is None:
            chat += [{"role": message.role, "content": text}] if text or index > 1 else []
        elif not reply.actions:
            said = {"role": "assistant", "content": reply.text or reply.thought, "weight": next(weights)}
            chat.append(said | {"reasoning_content": reply.reasoning} if reply.reasoning else said)
        else:
            waiting = [next(ids) for _ in reply.actions]
            functions = [
                {"name": action.name, "arguments": json.dumps(action.arguments, ensure_ascii=False)}
                for action in reply.actions
            ]
            calls = [{"id": i, "type": "function", "function": f} for i, f in zip(waiting, functions, strict=True)]
            said = {"role": "assistant", "content": reply.thought or None}
            chat.append({**said, "tool_calls": calls, "weight": next(weights)})
    schemas = [{"type": "function", "function": vars(tool)} for tool in tools]
    return {"messages": chat, "tools": schemas} if schemas else {"messages": chat}
