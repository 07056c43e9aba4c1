"""Sentence embeddings. A model is loaded at its first use, and then shared by every store of the process."""

import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from agentlab.errors import InputError, RunError

Embed: TypeAlias = Callable[[list[str]], Any]

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
STORED = np.dtype("<f2")
MAX_TOKENS = 256  # the length at which the default model's authors cut a text
BATCH = 32

_LOCK = threading.RLock()  # a fast tokenizer must not be entered twice


class Embedder:
    """Unit vectors from a model's name, a folder or a function, and none from None."""

    def __init__(self, given: str | Path | Embed | None) -> None:
        if isinstance(given, str | Path):
            self.name = str(Path(given).resolve() if Path(given).is_dir() else given)
        elif given is None or callable(given):
            self.name = str(getattr(given, "name", getattr(given, "__qualname__", type(given).__qualname__)))
        else:
            raise InputError(f"embedder must be a model's name or folder, a function or None, not {given!r:.60}")
        self._given = given

    def __call__(self, texts: Sequence[str]) -> np.ndarray | None:
        with _LOCK:
            embed = _model(self.name) if isinstance(self._given, str | Path) else self._given
        if embed is None or not texts:
            return None
        result = embed(list(texts))
        try:
            vectors = np.asarray(result, dtype=np.float32)
        except (TypeError, ValueError):
            vectors = np.empty(0, np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise InputError(f"the embedder {self.name} must give one row of finite numbers for each text")
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)).astype(STORED)

    def space(self, width: int) -> str:
        """The key that vectors are stored under, since those of two models cannot be compared."""
        return f"{self.name}/{width}"


@cache
def _model(name: str) -> Embed | None:
    """A failure of the default is cached too, so that a process asks the hub once and gives one notice."""
    try:
        return _load(name)
    except (InputError, RunError, ImportError) as error:
        cause = str(error).removeprefix(f"{name}: ").split(". ")[0].replace("a vision model", "an encoder")
        if name != DEFAULT_MODEL:
            kind = InputError if isinstance(error, InputError) else RunError
            raise kind(f"embedder {name}: {cause}") from None
        warnings.warn(f"memory searches by keywords alone, as {name} is not available: {cause}", stacklevel=2)
        return None


def _load(name: str) -> Embed:
    import torch
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils import logging

    from agentlab.planner.models import pretrained

    logging.disable_progress_bar()
    with torch.random.fork_rng(devices=[]):  # loading in the middle of a run must not change what it samples
        model = pretrained(AutoModel, name, dtype=torch.float32, use_safetensors=True).eval()
    tokenizer = pretrained(AutoTokenizer, name)
    limit = min(MAX_TOKENS, tokenizer.model_max_length)

    def embed(texts: list[str]) -> np.ndarray:
        order = np.argsort([len(text) for text in texts], kind="stable")  # like lengths need little padding
        pooled = []
        for start in range(0, len(texts), BATCH):
            batch = [texts[index] for index in order[start : start + BATCH]]
            with _LOCK, torch.inference_mode():
                inputs = tokenizer(batch, padding=True, truncation=True, max_length=limit, return_tensors="pt")
                hidden = model(**inputs).last_hidden_state
                pooled.append((hidden * inputs["attention_mask"][..., None]).sum(1).float().numpy())
        return np.concatenate(pooled)[np.argsort(order)]

    return embed
