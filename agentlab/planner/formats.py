"""What the call formats share: their interface, and the token ids of an episode as it grows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from agentlab.episode import Cost, Message, Recalled, Reply, Tokens, ToolSpec
from agentlab.errors import InputError

FENCE = "\ue000"  # a private-use character, around text that is to be compressed


class CallFormat(ABC):
    """How contexts and replies are written for one tokenizer."""

    name: str
    call_start: str  # output before this text counts as reasoning
    compress: Callable[[Sequence[int]], list[int]] | None = None  # continuous memory, from ids to its own

    def __init__(self, tokenizer: Any, list_tools: bool = True) -> None:
        if tokenizer.eos_token is None:
            raise InputError(f"{tokenizer.name_or_path}: the tokenizer has no end-of-sequence token")
        self.tokenizer, self.list_tools = tokenizer, list_tools
        self.end: str = tokenizer.eos_token  # closes a model's turn
        markers = [marker for marker in tokenizer.get_added_vocab() if len(marker.strip()) > 2]
        self._markers = re.compile("|".join(map(re.escape, markers or [self.end])))

    @abstractmethod
    def render(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        """The context, up to where the model starts to write."""

    @abstractmethod
    def write(self, reply: Reply, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        """What a model would write to give this reply in this context, with the end of its turn."""

    @abstractmethod
    def parse(self, text: str, context: str, tools: Sequence[ToolSpec]) -> Reply:
        """Read a whole turn, given without its end. Text that holds no call gives a reply without actions."""

    @property
    def stop_ids(self) -> frozenset[int]:
        return frozenset({self.tokenizer.eos_token_id, *self.encode(self.end)})

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def encode_context(self, text: str) -> list[int]:
        if not self.compress or text.count(FENCE) != 2:
            return self.encode(text)
        before, recalled, after = map(self.encode, text.split(FENCE))
        return [*before, *self.compress(recalled), *after]

    def decode(self, ids: Sequence[int]) -> str:
        """The vectors of continuous memory have no text."""
        return self.tokenizer.decode([i for i in ids if i < 2**32], clean_up_tokenization_spaces=False)

    def text_of(self, message: Message) -> str:
        """A zero-width space breaks up each control token, so that a note or a goal cannot end a turn."""
        if not all(isinstance(part, str) for part in message.parts):
            raise InputError(f"the {self.name} call format takes text only")
        text = "".join(map(str, message.parts))
        if self.compress:
            recalled = "".join(part for part in message.parts if isinstance(part, Recalled)).replace(FENCE, "")
            rest = "".join(str(part) for part in message.parts if not isinstance(part, Recalled)).replace(FENCE, "")
            text = f"{FENCE}{recalled}{FENCE}{rest}" if recalled else rest
        return self._markers.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)


class Transcript:
    """One episode's ids. Earlier turns are never tokenised again unless the format has rewritten them."""

    def __init__(self, call_format: CallFormat) -> None:
        self.format = call_format
        self.ids: list[int] = []
        self._text = ""
        self._prompt: tuple[int, ...] = ()
        self._continues = False

    def open(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[int]:
        """Begin a turn, and return the ids of its whole context."""
        text = self.format.render(messages, tools)
        self._continues = bool(self._text) and text.startswith(self._text)
        self._prompt = tuple(self.format.encode_context(text[len(self._text) :] if self._continues else text))
        self.ids = [*self.ids, *self._prompt] if self._continues else list(self._prompt)
        self._text = text
        return self.ids

    def read(self, output: Sequence[int], logprobs: Sequence[float], tools: Sequence[ToolSpec]) -> Reply:
        """End the turn with sampled ids. A reply that was cut off is never executed, as its arguments may be too."""
        if output[-1] in self.format.stop_ids:
            reply = self.format.parse(self.format.decode(output[:-1]), self._text, tools)
        else:
            reply = Reply(text=self.format.decode(output), problem="reply too long")
        return self.close(reply, output, logprobs)

    def close(self, reply: Reply, output: Sequence[int], logprobs: Sequence[float] = ()) -> Reply:
        """End the turn, and return its reply with its tokens and cost."""
        text = self.format.decode(output)
        before_call, found, _ = text.partition(self.format.call_start)
        if not reply.actions:
            reasoning = len(output)
        else:
            reasoning = len(self.format.encode(before_call.rstrip() if found else reply.thought))
        cost = Cost(len(self.ids), len(output), min(reasoning, len(output)))
        self.ids, self._text = [*self.ids, *output], self._text + text
        return replace(reply, tokens=Tokens(self._prompt, tuple(output), self._continues, tuple(logprobs)), cost=cost)
