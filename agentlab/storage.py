"""Episodes as versioned JSON Lines, as a DataFrame and as a `datasets.Dataset`.

A line holds `format_version` and the fields of `agentlab.episode.Episode`, nested as they are there. A field that has
a default may be absent. Version 2 added skills, memory and sub-agents, and version 3 images, the targets of touches,
bounded histories and the versions of weights.

An image stands in a line as its `sha256`, `width` and `height`, and its bytes are stored once,
as `images/SHA256.png` beside the file.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from agentlab.episode import AGENT, TRANSIENT, Episode
from agentlab.errors import InputError, first_problem
from agentlab.files import lines, replacing

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

__all__ = ["read_episodes", "to_dataset", "to_frame", "write_episodes"]

FORMAT_VERSION = 3
IMAGES = "images"


@cache
def _adapter() -> TypeAdapter[Episode]:
    return TypeAdapter(Episode)


def _plain(episode: Episode, keep: Callable[[str, bytes], object] = lambda name, png: None) -> dict[str, Any]:
    """As JSON can hold it. Each image goes to `keep`, under its hash."""
    record = _adapter().dump_python(episode)
    for image in _images(record):
        png = image.pop("png")
        image["sha256"] = hashlib.sha256(png).hexdigest()
        keep(image["sha256"], png)
    return record


def _images(record: Any) -> Iterator[dict[str, Any]]:
    """Of a record that may be of any shape, since it has not been validated yet."""

    def listed(holder: Any, name: str) -> list[dict[str, Any]]:
        found = holder.get(name)
        return [each for each in found if isinstance(each, dict)] if isinstance(found, list | tuple) else []

    for holder in (record, *(seen for turn in listed(record, "turns") for seen in listed(turn, "observations"))):
        yield from listed(holder, "images")


def episode_line(episode: Episode, keep: Callable[[str, bytes], object]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **_plain(episode, keep)}, separators=(",", ":"))


def write_episodes(path: str | Path, episodes: Iterable[Episode]) -> None:
    """The file is replaced only once it is complete. If it holds a user's own memory, only its owner can read it."""
    folder = Path(path).parent / IMAGES

    def keep(name: str, png: bytes) -> None:
        image = folder / f"{name}.png"
        if not (image.is_file() and image.read_bytes() == png):
            with replacing(image) as draft:
                draft.buffer.write(png)

    with replacing(Path(path)) as file:
        for number, episode in enumerate(episodes, start=1):
            if episode.supplied.user_memory:
                Path(file.name).chmod(0o600)
            try:
                line = episode_line(episode, keep)
            except TypeError as error:  # metadata and arguments can hold anything
                raise InputError(f"{path}, episode {number}: {error}") from None
            file.write(line + "\n")


def read_episodes(path: str | Path) -> list[Episode]:
    """Of any version. A line that cannot be read raises `InputError` with its number and the cause."""
    path = Path(path)
    return [parse_episode(line, f"{path}, line {number}", path.parent) for number, line in lines(path)]


def parse_episode(line: str, place: str, images: Path | Sequence[bytes] | None = None) -> Episode:
    """An episode with `images` needs them, or the folder of its file."""
    try:
        record = json.loads(line)
    except RecursionError:
        raise InputError(f"{place}: nested too deeply to be an episode") from None
    except ValueError as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{place}: not one JSON object ({cause}); each line must be one whole episode") from None
    if not isinstance(record, dict) or "format_version" not in record:
        raise InputError(f"{place}: not an agentlab episode (no format_version)")
    version, known = record.pop("format_version"), range(1, FORMAT_VERSION + 1)
    if version not in (*known, *map(str, known)):
        raise InputError(f"{place}: format version {version!r}, but this agentlab reads versions 1 to {FORMAT_VERSION}")
    for image in _images(record):
        image["png"] = _stored_image(str(image.get("sha256")), images, place)
    try:
        return _adapter().validate_python(record)
    except ValidationError as error:
        raise InputError(f"{place}: {first_problem(error)}") from None


def _stored_image(name: str, folder: Path | Sequence[bytes] | None, place: str) -> bytes:
    if not re.fullmatch("[0-9a-f]{64}", name):  # a stored file must not choose another file to open
        raise InputError(f"{place}: an image's sha256 must be 64 hexadecimal digits, not {name!r:.80}")
    if folder is None:
        raise InputError(f"{place}: it has images, so read it from its file with read_episodes")
    if not isinstance(folder, Path):
        for png in (png for png in folder if hashlib.sha256(png).hexdigest() == name):
            return png
        raise InputError(f"{place}: an image is missing, or has been changed")
    path = folder / IMAGES / f"{name}.png"
    try:
        png = path.read_bytes()
    except OSError as error:
        raise InputError(f"{place}: {path}: {error.strerror}; copy the folder {IMAGES} along with the file") from None
    if hashlib.sha256(png).hexdigest() != name:
        raise InputError(f"{place}: {path} has been changed or damaged")
    return png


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
            if role != AGENT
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
