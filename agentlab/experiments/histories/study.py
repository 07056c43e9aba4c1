"""Truncation against memory as a history grows, with one reader and the same questions throughout."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from agentlab.episode import Episode, Policy
from agentlab.errors import InputError
from agentlab.experiments.config import listed
from agentlab.experiments.evaluation import with_columns
from agentlab.experiments.fingerprint import input_fingerprint
from agentlab.experiments.histories import contexts
from agentlab.experiments.histories.contexts import Shown
from agentlab.experiments.histories.log import count_tokens, log
from agentlab.experiments.histories.questions import MAX_HISTORIES, NAME, PLAN, VERSION, Question, questions
from agentlab.experiments.histories.reading import read
from agentlab.experiments.results import Results
from agentlab.experiments.run import Run
from agentlab.harness.loop import episode_seeds
from agentlab.harness.memory.embedding import DEFAULT_MODEL
from agentlab.planner import load_policy
from agentlab.planner.endpoint.naming import is_endpoint
from agentlab.progress import Progress
from agentlab.tasks import Suite

TRUNCATED, MEMORY, CONTROL = "truncated", "memory", "no_history"
PER_SEED = 1000  # history numbers
UNITS = {"M": 10**6, "k": 10**3, "": 1}

Length = Annotated[int, Field(ge=1000, le=10**7)]  # the facts alone can take 700 tokens


class Design(BaseModel):
    """The study's own parameters. The defaults are the `laptop` profile."""

    model_config = ConfigDict(frozen=True)

    lengths: Annotated[tuple[Length, ...], Field(min_length=1)] = (10**3, 10**4, 10**5, 10**6)
    histories: Annotated[int, Field(ge=1, le=PER_SEED)] = 2
    window: Length = 1024
    recalled: Annotated[int, Field(ge=1)] = 5
    embedder: Annotated[str, Field(min_length=1)] = DEFAULT_MODEL
    near_misses: Annotated[float, Field(ge=0, le=1)] = 0.02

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


PROFILES: dict[str, dict[str, Any]] = {
    "smoke": {"lengths": "1k,4k", "histories": 1, "recalled": 2, "embedder": "none"},
    "tiny": {"histories": 1, "embedder": "none"},
    "laptop": {},
    "gpu": {"histories": 10, "window": 8192, "recalled": 40},
}


def record_histories(
    run: Run,
    lengths: Sequence[int | str] | str | None = None,
    histories: int | None = None,
    window: int | None = None,
    recalled: int | None = None,
    embedder: str | None = None,
    near_misses: float | None = None,
) -> Results:
    """The run's `model` answers from the latest `window` tokens, from `recalled` records, and from nothing.

    Arms are named as in `truncated_10k`, `memory_1M` and `no_history`. Each seed has `histories` of its own.
    `embedder` is a model, or `none` for keywords alone. `None` takes the profile's value.
    """
    given = dict(zip(Design.model_fields, (lengths, histories, window, recalled, embedder, near_misses), strict=True))
    design, seed = _design(run.config.profile, given), run.config.seed
    if seed >= MAX_HISTORIES // PER_SEED:
        raise InputError(f"seed must be below {MAX_HISTORIES // PER_SEED:,} in this study, not {seed}")
    study = _Study(run, design)
    arms = [(CONTROL, 0), *((context, length) for length in design.lengths for context in (TRUNCATED, MEMORY))]
    progress = Progress("Reading histories", len(arms) * design.histories)
    played: dict[str, list[Episode]] = {}
    for context, length in arms:
        for index in range(design.histories):
            played.setdefault(arm_name(context, length), []).extend(study.episodes(context, length, index))
            progress.advance()
    parameters = {"compute": True, **dict(design), "lengths": ",".join(map(short, design.lengths))}
    return run.write(played, {}, parameters, Suite(NAME, VERSION).id)


def short(length: int) -> str:
    return next(f"{length // size}{unit}" for unit, size in UNITS.items() if length % size == 0)


def arm_name(context: str, length: int) -> str:
    return f"{context}_{short(length)}" if length else context


def _design(profile: str, given: dict[str, Any]) -> Design:
    try:
        return Design(**PROFILES[profile] | {name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        place = f"parameter {first['loc'][0]} = {first['input']!r:.60}: " if first["loc"] else ""
        raise InputError(place + first["msg"].removeprefix("Value error, ")) from None


class _Study:
    """One stage for each arm and history. A model is loaded only when a stage needs it."""

    def __init__(self, run: Run, design: Design) -> None:
        self.run, self.design = run, design
        self.vectors = None if design.embedder.lower() == "none" else contexts.KeptVectors(design.embedder, run.cache)

    @cached_property
    def policy(self) -> Policy:
        name, c = self.run.checkpoint("base"), self.run.config
        options = {"cache": self.run.cache / "responses"} if is_endpoint(name) else {"precision": c.precision}
        return load_policy(name, temperature=c.temperature, **options)

    def episodes(self, context: str, length: int, index: int) -> list[Episode]:
        c, d = self.run.config, self.design
        history = c.seed * PER_SEED + index
        asked = questions(c.split, history)
        seeds = episode_seeds(c.seed, (index + 1) * len(PLAN))[-len(PLAN) :]

        def play(_: Path) -> list[Episode]:
            shown, widest = zip(*self._shown(context, length, history, asked), strict=True)
            tasks, texts = [question.task for question in asked], [each.text for each in shown]
            played = read(self.policy, tasks, texts, seeds, c.max_reply_tokens, c.batch_episodes)
            return list(map(_described, played, asked, shown, widest))

        key: dict[str, Any] = {"context": context, "length": length, "history": history}
        key |= {"window": d.window, "near_misses": d.near_misses}
        if context == MEMORY:
            key |= {"recalled": d.recalled, "embedder": d.embedder, "embedder_files": input_fingerprint(d.embedder)}
        columns = {"context": context, "length": length, "history": history, "window": d.window}
        columns |= {"recalled": d.recalled, "near_misses": d.near_misses}
        columns |= {"embedder": Path(d.embedder).name if self.vectors else "keywords"}
        return [with_columns(episode, columns) for episode in self.run.played(context, key, play)]

    def _shown(self, context: str, length: int, history: int, asked: list[Question]) -> Iterator[tuple[Shown, Shown]]:
        """For each question, the reader's context and the one that would fill the window."""
        d = self.design
        turns = log(self.run.config.split, history, length, d.near_misses) if length else []
        if context != MEMORY:
            yield from [(contexts.truncated(turns, d.window),) * 2] * len(asked)
            return
        with contexts.remember(turns, self.vectors) as memory:
            for query in (question.task.goal for question in asked):
                yield contexts.recalled(memory, query, d.window, d.recalled), contexts.recalled(memory, query, d.window)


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
