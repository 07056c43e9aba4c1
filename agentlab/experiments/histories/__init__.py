"""Long histories: a generated log, questions on it, and a model that answers them from a part of it."""

from agentlab.experiments.histories.generator import log, question, questions
from agentlab.experiments.histories.reading import (
    Design,
    Reading,
    best_records,
    latest_turns,
    remember,
    short_length,
)

__all__ = [
    "Design",
    "Reading",
    "best_records",
    "latest_turns",
    "log",
    "question",
    "questions",
    "remember",
    "short_length",
]
