"""The tokens that end a model's turn, and text that must not be taken for a control token."""

import re
from collections.abc import Iterable
from typing import Any


def declared_stops(tokenizer: Any, model: Any = None) -> frozenset[int]:
    """A tokenizer names one end token. Gemma, Llama and others list those that end a turn only with the model."""
    listed = None if model is None else model.generation_config.eos_token_id
    return frozenset({tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None})


def any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")


def control_tokens(tokenizer: Any) -> re.Pattern[str]:
    return any_of(token for token in tokenizer.get_added_vocab() if len(token.strip()) > 2)


def broken_up(text: str, tokens: re.Pattern[str]) -> str:
    """A zero-width space breaks up each token, so that a note, a goal or a screen cannot end a turn."""
    return tokens.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)
