"""What the call formats share: their interface, and the token ids of an episode as it grows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from agentlab.episode import Cost, Message, Recalled, Reply, Tokens, ToolSpec
from agentlab.errors import InputError
from agentlab.planner.calls import CUT_OFF
from agentlab.planner.control_tokens import broken_up, control_tokens, declared_stops

FENCE = "\ue000"  # a private-use character, around text that is to be compressed


class CallFormat(ABC):
    """How contexts and replies are written for one tokenizer. `stops` are the ids with which its model ends a turn."""

    name: str
    call_start: str  # output before this text counts as reasoning
    compress: Callable[[Sequence[int]], list[int]] | None = None  # continuous memory, from ids to its own

    def __init__(self, tokenizer: Any, list_tools: bool = True, stops: Iterable[int] = ()) -> None:
        if tokenizer.eos_token is None:
            raise InputError(f"{tokenizer.name_or_path}: the tokenizer has no end-of-sequence token")
        self.tokenizer, self.list_tools = tokenizer, list_tools
        self.end: str = tokenizer.eos_token  # closes a model's turn
        self.stop_ids = declared_stops(tokenizer).union(stops)
        self._controls = control_tokens(tokenizer)

    @abstractmethod
    def render(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        """The context, up to where the model starts to write."""

    @abstractmethod
    def write(self, reply: Reply, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        """What a model would write to give this reply in this context, with the end of its turn."""

    @abstractmethod
    def parse(self, text: str, context: str, tools: Sequence[ToolSpec]) -> Reply:
        """Read a whole turn, given without its end. Text that holds no call gives a reply without actions."""

    def in_history(self, output: Sequence[int]) -> str:
        """The text that a later context must hold for these ids to stay."""
        return self.decode(output)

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
        if not all(isinstance(part, str) for part in message.parts):
            raise InputError(f"the {self.name} call format takes text only")
        text = "".join(map(str, message.parts))
        if self.compress:
            recalled = "".join(part for part in message.parts if isinstance(part, Recalled)).replace(FENCE, "")
            rest = "".join(str(part) for part in message.parts if not isinstance(part, Recalled)).replace(FENCE, "")
            text = f"{FENCE}{recalled}{FENCE}{rest}" if recalled else rest
        return broken_up(text, self._controls)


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
            reply = Reply(text=self.format.decode(output), problem=CUT_OFF)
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
        self.ids, self._text = [*self.ids, *output], self._text + self.format.in_history(output)
        return replace(reply, tokens=Tokens(self._prompt, tuple(output), self._continues, tuple(logprobs)), cost=cost)
