"""Replies that must fit a JSON schema: llguidance says which tokens may come next."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from llguidance import LLMatcher
from llguidance.hf import from_tokenizer
from torch import Tensor

from agentlab.errors import InputError

# As `json.dumps` writes it. A model that may choose its own spacing can spend a whole reply on it.
SPACING: Any = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}


class Constraints:
    """Those of one tokenizer, for a model with `size` logits."""

    def __init__(self, tokenizer: Any, size: int, stop_ids: frozenset[int]) -> None:
        try:
            self._tokens = from_tokenizer(tokenizer, max(size, len(tokenizer)), sorted(stop_ids))
        except ValueError as error:
            raise InputError(f"this model's tokenizer cannot be held to a JSON schema: {error}") from None

    def matcher(self, schema: Mapping[str, Any]) -> LLMatcher:
        matcher = LLMatcher(self._tokens, LLMatcher.grammar_from_json_schema(dict(schema), SPACING), log_level=0)
        if matcher.is_error():
            raise InputError(f"a reply cannot be held to this schema: {matcher.get_error()}")
        return matcher


def forbid(logits: Tensor, matcher: LLMatcher, output: Sequence[int]) -> None:
    """Rule out the tokens that may not follow `output`. It is called once for each token."""
    matcher.consume_tokens(list(output[-1:]))
    allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)[: len(logits)]
    logits.masked_fill_(allowed.to(logits.device) == 0, -torch.inf)
