"""Episodes as versioned JSON Lines, as a DataFrame and as a `datasets.Dataset`."""

import codecs
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from agentlab.episode import TRANSIENT, Episode, Supplied
from agentlab.errors import InputError, first_problem
from agentlab.files import replacing

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

__all__ = ["read_episodes", "to_dataset", "to_frame", "write_episodes"]

FORMAT_VERSION = 2  # adds skills, memory and sub-agents, whose contexts a reader of version 1 would get wrong
MAX_LINE = 64 * 2**20


@cache
def _adapter() -> TypeAdapter[Episode]:
    return TypeAdapter(Episode)


def _plain(episode: Episode) -> dict[str, Any]:
    return _adapter().dump_python(episode)


def _version(episode: Episode) -> int:
    """The oldest that holds it, so that an older agentlab reads all that it can and refuses the rest."""
    assisted = any(t.handoff or any(seen.gives or seen.reminder for seen in t.observations) for t in episode.turns)
    return 2 if assisted or episode.supplied != Supplied() or episode.verdict.ungated is not None else 1


def write_episodes(path: str | Path, episodes: Iterable[Episode]) -> None:
    """A file that holds records of a user's own memory is readable by its owner alone."""
    with replacing(Path(path)) as file:
        for number, episode in enumerate(episodes, start=1):
            if episode.supplied.user_memory:
                Path(file.name).chmod(0o600)
            try:
                line = json.dumps({"format_version": _version(episode), **_plain(episode)}, separators=(",", ":"))
            except TypeError as error:  # metadata and arguments can hold anything
                raise InputError(f"{path}, episode {number}: {error}") from None
            file.write(line + "\n")


def read_episodes(path: str | Path) -> list[Episode]:
    return [parse_episode(line, f"{path}, line {number}") for number, line in _lines(Path(path)) if line.strip()]


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    number = 0
    try:
        with path.open("rb") as raw:
            utf16 = raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with path.open(encoding="utf-16" if utf16 else "utf-8-sig") as file:
            while line := file.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE // 2**20} MB")
                yield number, line.lstrip("\ufeff")
    except UnicodeDecodeError:
        raise InputError(f"{path}, after line {number}: not UTF-8 text; save the file as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def parse_episode(line: str, place: str) -> Episode:
    try:
        record = json.loads(line)
    except RecursionError:
        raise InputError(f"{place}: nested too deeply to be an episode") from None
    except ValueError as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{place}: not one JSON object ({cause}); each line must be one whole episode") from None
    if not isinstance(record, dict) or "format_version" not in record:
        raise InputError(f"{place}: not an agentlab episode (no format_version)")
    if (version := record.pop("format_version")) not in (1, "1", FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError(f"{place}: format version {version!r}, but this agentlab reads versions 1 to {FORMAT_VERSION}")
    try:
        return _adapter().validate_python(record)
    except ValidationError as error:
        raise InputError(f"{place}: {first_problem(error)}") from None


def _summaries(episodes: Sequence[Episode]) -> list[dict[str, Any]]:
    """The columns `capability` and `ungated_success` are there for every episode or for none."""
    named, gated = any(e.capability for e in episodes), any(e.verdict.ungated is not None for e in episodes)
    rows = []
    for episode in episodes:
        row, ungated = _summary(episode), episode.verdict.ungated
        row |= {"capability": episode.capability} if named else {}
        row |= {"ungated_success": row["success"] if ungated is None else int(ungated)} if gated else {}
        rows.append(row)
    return rows


def _summary(episode: Episode) -> dict[str, Any]:
    cost = episode.cost
    return {
        "template": episode.template,
        "task_seed": episode.task_seed,
        "success": None if episode.success is None else int(episode.success),
        "output_tokens": cost.output_tokens,
        "invalid_calls": episode.invalid_calls,
        "split": episode.split,
        "held_out": int(episode.held_out),
        "progress": round(episode.verdict.progress, 4),
        "faults": sum(turn.error == TRANSIENT for turn in episode.turns),
        "turns": len(episode.turns),
        "stop": episode.stop,
        "reasoning_tokens": cost.reasoning_tokens,
        "call_tokens": cost.output_tokens - cost.reasoning_tokens,
        **({"input_tokens": cost.input_tokens, "money": round(cost.money, 10)} if cost.money else {}),
        **{
            f"{role}_{kind}": getattr(spent, kind)
            for role, spent in episode.costs.items()
            if role != "agent"
            for kind in ("input_tokens", "output_tokens")
        },
    }


def to_frame(episodes: Iterable[Episode]) -> "DataFrame":
    """One row an episode. `success` is missing after an environment error."""
    from pandas import DataFrame

    frame = DataFrame(_summaries(list(episodes)))
    by_role = [column for column in frame if column.endswith("put_tokens")]  # a role may have had no turn
    frame = frame.fillna(dict.fromkeys(by_role, 0)).astype(dict.fromkeys(by_role, int))
    frame = frame.fillna({"money": 0.0})
    return frame.astype({name: "Int64" for name in ("success", "ungated_success") if name in frame})


def to_dataset(episodes: Iterable[Episode]) -> "Dataset":
    """The columns of `to_frame`, with the goal, the verdict's reason and every turn.

    Arguments and handoffs are JSON text, since Arrow would give every call the arguments of all the others.
    """
    from datasets import Dataset

    rows, episodes = [], list(episodes)
    for episode, summary in zip(episodes, _summaries(episodes), strict=True):
        history = _plain(episode)["turns"]
        for turn in history:
            turn["handoff"] = turn["handoff"] and json.dumps(turn["handoff"])
        for action in (action for turn in history for action in turn["reply"]["actions"]):
            action["arguments"] = json.dumps(action["arguments"])
        rows.append({**summary, "goal": episode.goal, "reason": episode.verdict.reason, "history": history})
    columns = dict.fromkeys((column for row in rows for column in row), 0)  # a role may have had no turn
    return Dataset.from_list([columns | row for row in rows])
