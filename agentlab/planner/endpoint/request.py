"""A request, and what can be told of it without the server."""

import json
import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

# For an estimate where the server counts nothing, and for a bound that its count will not pass.
BYTES_A_TOKEN, PIXELS_A_TOKEN = 4, 750
FEWEST_PIXELS_A_TOKEN, TEMPLATE_TOKENS = 50, 512


@dataclass(frozen=True)
class Request:
    body: dict[str, Any]
    seed: int  # the context's own, which tells rollouts apart
    pixels: int

    @property
    def likely_tokens(self) -> int:
        return math.ceil(self._text_bytes / BYTES_A_TOKEN + self.pixels / PIXELS_A_TOKEN)

    @property
    def most_tokens(self) -> int:
        return self._text_bytes + self.pixels // FEWEST_PIXELS_A_TOKEN + TEMPLATE_TOKENS

    @property
    def is_first(self) -> bool:
        """The model has written nothing of this prompt."""
        return all(message["role"] != "assistant" for message in self.body["messages"])

    @property
    def kind(self) -> Hashable:
        """What a server or its chat template must support to take it: tools, their results, and images."""
        results = any(message["role"] == "tool" for message in self.body["messages"])
        return "tools" in self.body, results, bool(self.pixels)

    def as_check(self, **fields: Any) -> "Request":
        """For a question about the server, which needs no more of a reply than one token."""
        return replace(self, body={**self.body, "max_tokens": 1, **fields})

    @cached_property
    def _text_bytes(self) -> int:
        return sum(len(text.encode()) for text in _texts(self.body))


def _texts(body: dict[str, Any]) -> Iterator[str]:
    """All of a request but its images."""
    yield json.dumps({**body, "messages": None}, ensure_ascii=False)
    for message in body["messages"]:
        if isinstance(content := message["content"], list):
            content = [part for part in content if part["type"] == "text"]
        yield json.dumps({**message, "content": content}, ensure_ascii=False)
