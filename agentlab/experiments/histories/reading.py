"""What a model is shown of a log, and its answers as episodes of one turn.

Nothing that chooses a context is given an answer, or told which turns are facts. The results name the suite
`histories@2`, have the kind of question as `capability`, and add these columns to those of the `Design`:

    context, length, history   the arm's two parts, and the history's number
    evidence                   whether all the evidence was in the context, which needs no reader
    evidence_in_window         the same, if the context had filled the window
    paraphrased                whether the question avoids the log's name for its subject
    context_tokens, cut_off    the size of the context, and whether the reply reached its limit
"""

import re
import sqlite3
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from agentlab.credentials import is_endpoint
from agentlab.digest import digest
from agentlab.episode import Action, Context, Episode, Policy, Reply
from agentlab.errors import InputError, RunError
from agentlab.experiments.config import listed
from agentlab.experiments.evaluation import with_columns
from agentlab.experiments.fingerprint import fingerprint, input_fingerprint
from agentlab.experiments.histories.generator import (
    MAX_HISTORIES,
    PLAN,
    SUITE,
    Question,
    Turn,
    count_tokens,
    log,
    questions,
    size,
)
from agentlab.experiments.run import Run
from agentlab.harness import Harness, Memory, run_episodes
from agentlab.harness.loop import episode_seeds
from agentlab.harness.memory.embedding import STORED, Embed, Embedder
from agentlab.planner import ScriptedPolicy, load_policy
from agentlab.progress import Progress

FORMAT_VERSION = 1  # of the vectors' file, whose name holds it
CHUNK = 1024  # texts that are embedded between two writes
SHORTEST_RECORD = 15  # tokens
PER_SEED = 1000  # history numbers
UNITS = {"M": 10**6, "k": 10**3, "": 1}
INSTRUCTIONS = (
    "You answer questions about the user from their dated notes. A note's date is the day it was written. "
    "A later note replaces an earlier one."
)

Length = Annotated[int, Field(ge=1000, le=10**7)]  # the facts alone can take 700 tokens


class Shown(NamedTuple):
    text: str = ""
    turns: frozenset[Turn] = frozenset()


Show = Callable[[Sequence[Turn], Sequence[str]], Sequence[tuple[Shown, Shown]]]


def latest_turns(turns: Sequence[Turn], window: int) -> Shown:
    """The latest whole turns that fit."""
    start = len(turns)
    while start and (window := window - size(turns[start - 1])) >= 0:
        start -= 1
    return Shown("\n".join(map(str, turns[start:])), frozenset(turns[start:]))


def remember(turns: Sequence[Turn], embed: Embed | None) -> Memory:
    """A memory of every turn with its time, all of one trust and importance, and none marked as superseded."""
    memory = Memory(embedder=embed)
    memory.add_many({"text": turn.text, "time": turn.time, "trust": "user"} for turn in turns)
    return memory


def best_records(memory: Memory, query: str, window: int, k: int | None = None) -> Shown:
    """The best `k` records, or as many as fit, in the order of time and written as the log has them."""
    found = memory.search(query, min(k or window, window // SHORTEST_RECORD))
    turns = [Turn(record.time, record.text) for record in found]
    fitting = [turn for turn, used in zip(turns, accumulate(map(size, turns)), strict=True) if used <= window]
    return latest_turns(sorted(fitting), window)


@dataclass(init=False)
class KeptVectors:
    """An embedder that embeds no text twice, whatever the length, the history or the process."""

    identity: str  # its only field, and so all that a cache key sees of it

    def __init__(self, model: str | Embed, cache: Path) -> None:
        self._embedder = Embedder(model)
        self.name = self._embedder.name
        self.identity = fingerprint([FORMAT_VERSION, self.name, input_fingerprint(self.name)])
        self._path = cache / f"vectors-{self.identity}.db"

    def __call__(self, texts: list[str]) -> np.ndarray:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")), closing(sqlite3.connect(self._path)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (text TEXT PRIMARY KEY, vector BLOB NOT NULL)")
            select = "SELECT text, vector FROM vectors WHERE text = ?"
            known = dict(row for text in set(texts) for row in db.execute(select, (text,)))
            missing = sorted(set(texts) - known.keys(), key=lambda text: (len(text), text))
            chunks = [missing[start : start + CHUNK] for start in range(0, len(missing), CHUNK)]
            progress = Progress(f"Embedding {len(missing):,} turns", len(chunks))
            for chunk in chunks:
                if (vectors := self._embedder(chunk)) is None:  # a memory would go on by keywords, under a false label
                    raise RunError(f"the embedder {self.name} is not available; set embedder to none for keywords")
                made = {text: vector.tobytes() for text, vector in zip(chunk, vectors, strict=True)}
                if 2 * len(set(made.values())) < len(made):  # kept, they would spoil every later run too
                    raise RunError(f"the embedder {self.name} gives different texts one vector; check its tokenizer")
                with db:
                    db.executemany("INSERT INTO vectors VALUES (?, ?)", made.items())
                known |= made
                if len(chunks) > 1:
                    progress.advance()
        return np.frombuffer(b"".join(known[text] for text in texts), STORED).reshape(len(texts), -1)


class Reader:
    """A model that is shown no tools. All that it writes is its answer, also when it is cut off."""

    def __init__(self, policy: Policy) -> None:
        self.name, self._policy = policy.name, policy

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        replies = self._policy.act([replace(context, tools=()) for context in contexts])
        return [reply and self._as_answer(reply) for reply in replies]

    def release(self, handle: Hashable) -> None:
        self._policy.release(handle)

    def _as_answer(self, reply: Reply) -> Reply:
        if reply.problem == "the model's context is full":
            raise InputError(f"{self.name}: its context is shorter than the window; set a smaller window")
        text = "" if reply.failure else (reply.text or "").strip()
        # Nothing trains on these episodes, and the ids of a window would be most of a stored one.
        return replace(reply, actions=(Action("answer", {"text": text}),) if text else (), thought="", tokens=None)


class Design(BaseModel):
    """The sizes of a study on long histories."""

    model_config = ConfigDict(frozen=True)

    lengths: Annotated[tuple[Length, ...], Field(min_length=1)]
    histories: Annotated[int, Field(ge=1, le=PER_SEED)]
    window: Length
    recalled: Annotated[int, Field(ge=1)]
    embedder: Annotated[str, Field(min_length=1)]  # a model, or `none` for keywords alone
    near_misses: Annotated[float, Field(ge=0, le=1)]

    @classmethod
    def checked(cls, **parameters: Any) -> Self:
        """From a notebook's parameters. A length may be written as `10k` or `1M`."""
        try:
            return cls(**parameters)
        except ValidationError as error:
            first = error.errors()[0]
            place = f"parameter {first['loc'][0]} = {first['input']!r:.60}: " if first["loc"] else ""
            raise InputError(place + first["msg"].removeprefix("Value error, ")) from None

    @field_validator("lengths", mode="before")
    @classmethod
    def _with_units(cls, value: Any) -> list[Any]:
        found = [(each, re.fullmatch(r"(\d{1,9}) ?([km])", str(each).strip().lower())) for each in listed(value)]
        return [int(match[1]) * (10**3 if match[2] == "k" else 10**6) if match else each for each, match in found]

    @model_validator(mode="after")
    def _shortest_fits(self) -> Self:
        if list(self.lengths) != sorted(set(self.lengths)):
            raise ValueError(f"lengths must go from fewer tokens to more, not {list(self.lengths)}")
        if self.window < self.lengths[0]:
            raise ValueError(f"window ({self.window}) must hold the shortest of the lengths ({self.lengths[0]}) whole")
        return self


def short_length(length: int) -> str:
    """`10k` or `1M`."""
    return next(f"{length // size}{unit}" for unit, size in UNITS.items() if length % size == 0)


class Reading:
    """A run's `model`, untrained, answers the questions on the histories of the run's seed. Seeds share none."""

    suite = SUITE

    def __init__(self, run: Run, design: Design) -> None:
        if (seed := run.config.seed) >= MAX_HISTORIES // PER_SEED:
            raise InputError(f"seed must be below {MAX_HISTORIES // PER_SEED:,} in this study, not {seed}")
        self.run, self.design = run, design
        self.vectors = None if design.embedder.lower() == "none" else KeptVectors(design.embedder, run.cache)

    def episodes(self, context: str, length: int, show: Show) -> list[Episode]:
        """Under the name `context`, from what `show(turns, goals)` picks out of logs of `length` tokens.

        For each goal it gives the reader's context and the one that would fill the window. Each history is a cached
        stage, with the function in its key.
        """
        d = self.design
        columns = {"context": context, "length": length, "window": d.window, "recalled": d.recalled}
        columns |= {"near_misses": d.near_misses, "embedder": Path(d.embedder).name if self.vectors else "keywords"}
        found = []
        for index in range(d.histories):
            history = self.run.config.seed * PER_SEED + index
            key = {"show": digest(show), "length": length, "history": history, "near_misses": d.near_misses}
            played = self.run.played(context, key, partial(self._play, show, length, history))
            found += [with_columns(episode, columns | {"history": history}) for episode in played]
        return found

    @cached_property
    def _policy(self) -> Policy:
        name, c = self.run.checkpoint("base"), self.run.config
        options = {"cache": self.run.responses} if is_endpoint(name) else {"precision": c.precision}
        policy = load_policy(name, temperature=c.temperature, **options)
        return policy if isinstance(policy, ScriptedPolicy) else Reader(policy)

    def _play(self, show: Show, length: int, history: int, _: Path) -> list[Episode]:
        c = self.run.config
        asked = questions(c.split, history)
        turns = log(c.split, history, length, self.design.near_misses) if length else []
        shown, widest = zip(*show(turns, [question.task.goal for question in asked]), strict=True)
        tasks = [replace(q.task, goal=_prompt(each.text, q.task.goal)) for q, each in zip(asked, shown, strict=True)]
        budget = c.max_reply_tokens
        harness = Harness(INSTRUCTIONS, max_turns=1, max_reply_tokens=budget, max_episode_tokens=budget)
        seeds = episode_seeds(c.seed, (history % PER_SEED + 1) * len(PLAN))[-len(PLAN) :]
        played = run_episodes(self._policy, tasks, harness, seed=seeds, batch=c.batch_episodes)
        return list(map(_described, played, asked, shown, widest))


def _prompt(context: str, question: str) -> str:
    """The question comes last, so that those on one window share a prefix in the sampler."""
    return f"My notes:\n{context or '(none)'}\n\nQuestion: {question}\nAnswer in a few words."


def _described(episode: Episode, question: Question, shown: Shown, widest: Shown) -> Episode:
    columns = {
        "evidence": int(shown.turns.issuperset(question.needed)),
        "evidence_in_window": int(widest.turns.issuperset(question.needed)),
        "paraphrased": int(question.paraphrased),
        "context_tokens": count_tokens(shown.text),
        "cut_off": int(any(turn.reply.problem == "reply too long" for turn in episode.turns)),
    }
    told = [str(turn) for turn in question.told]
    return replace(episode, metadata={"question": question.task.goal, "told": told, "columns": columns})
