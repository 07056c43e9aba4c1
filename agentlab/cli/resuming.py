"""Where an unfinished `agentlab eval` keeps its work, and what tells that work from the work of other inputs."""

import argparse
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from agentlab.errors import InputError

UNFINISHED = ".unfinished"
PRICES = ("input_price", "output_price")  # they change an episode's cost, and none of its replies
PACE = ("max_cost", "concurrency", "json", "run")  # these change no episode


@contextmanager
def unfinished(args: argparse.Namespace) -> Iterator[Path]:
    """A private folder that the same command finds again, until an evaluation ends. Then nothing answers from it."""
    with ExitStack() as held:
        if isinstance(args.memory, str):  # episodes and replies quote the user's records
            held.callback(os.umask, os.umask(0o077))
        folder = _within(args.out, held) if args.out else _in_the_users_cache(args, held)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        ended = False
        try:
            yield folder
            ended = True
        finally:
            if ended or not (any(folder.rglob("*.jsonl")) or any(folder.glob("responses-*/*"))):
                shutil.rmtree(folder, ignore_errors=True)


def _within(out: Path, held: ExitStack) -> Path:
    from agentlab.outputs import writing

    held.enter_context(writing(out))
    if (out / "manifest.json").exists():
        raise InputError(f"{out}: already holds results; give --out a new folder")
    return out / UNFINISHED


def _in_the_users_cache(args: argparse.Namespace, held: ExitStack) -> Path:
    """The same command may be running already, and then this one takes the next folder."""
    from agentlab.experiments.fingerprint import fingerprint
    from agentlab.outputs import numbered, writing

    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agentlab", "evaluations")
    folders = numbered(root / fingerprint([os.getcwd(), flags(args, but=PRICES)]))
    while True:
        with suppress(InputError):
            held.enter_context(writing(folder := next(folders)))
            return folder


def flags(args: argparse.Namespace, but: tuple[str, ...] = ()) -> dict[str, str]:
    return {name: repr(value) for name, value in vars(args).items() if name not in (*PACE, "out", *but)}


def weights(name: str, policy: Any) -> list[str | None]:
    """What a local model was loaded from: its folder or its revision on the hub, and those of an adapter's base."""
    if not hasattr(getattr(policy, "model", None), "config"):
        return []
    from huggingface_hub import try_to_load_from_cache

    from agentlab.experiments.fingerprint import input_fingerprint

    sources = (name, policy.model.config.name_or_path)
    return [input_fingerprint(source) or str(try_to_load_from_cache(source, "config.json")) for source in sources]
