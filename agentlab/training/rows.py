"""From episodes to training rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.harness.harness import prompts
from agentlab.planner.formats import CallFormat, Transcript

IGNORED = -100


@dataclass(frozen=True)
class Row:
    ids: tuple[int, ...]
    trained: tuple[int, ...]  # positions in `ids`, ascending and never 0
    logprobs: tuple[float, ...] = ()  # the sampler's, for each trained position
    masked: tuple[int, ...] = ()  # positions that a model wrote and that are left out of the loss

    @property
    def labels(self) -> list[int]:
        trained = set(self.trained)
        return [token if i in trained else IGNORED for i, token in enumerate(self.ids)]

    @classmethod
    def from_labels(cls, ids: Sequence[int], labels: Sequence[int]) -> "Row":
        return cls(tuple(ids), tuple(i for i, label in enumerate(labels) if i and label != IGNORED))


def rows(episode: Episode, without: Collection[str] = ()) -> list[Row]:
    """A turn joins the row before it only when that row is an exact prefix of its context.

    `without` names roles to leave out. No turn of a team continues another, so that breaks no row.
    """
    found: list[Row] = []
    for number, turn in enumerate(episode.turns, 1):
        if turn.role in without:
            continue
        if (tokens := turn.reply.tokens) is None:
            if turn.reply.actions:
                raise InputError(f"{episode.template}, turn {number} has no tokens; call `tokenise` on the episode")
            continue  # the model wrote nothing
        row = found.pop() if tokens.continues else Row((), ())
        ids = row.ids + tokens.prompt + tokens.output
        written = tuple(range(len(ids) - len(tokens.output), len(ids)))
        if turn.masked:
            found.append(replace(row, ids=ids, masked=row.masked + written))
        else:
            found.append(Row(ids, row.trained + written, row.logprobs + tokens.logprobs, row.masked))
    return found


def tokenise(episode: Episode, call_format: CallFormat, without: Collection[str] = ()) -> Episode:
    """Give each turn the tokens that a model would have seen and written, except for the roles in `without`."""
    transcript, turns = Transcript(call_format), []
    for turn, (messages, tools) in zip(episode.turns, prompts(episode), strict=True):
        if turn.role in without:
            turns.append(replace(turn, reply=replace(turn.reply, tokens=None)))
            continue
        transcript.open(messages, tools)
        output = call_format.encode(call_format.write(turn.reply, messages, tools))
        turns.append(replace(turn, reply=transcript.close(turn.reply, output)))
    return replace(episode, turns=tuple(turns))


def token_kinds(episode: Episode, call_format: CallFormat) -> list[tuple[str, str]]:
    """Each token of a tokenised episode's rows, as `trained`, `masked` or `context`, read from the rows' labels."""
    return [
        (call_format.decode([token]), "trained" if label != IGNORED else "masked" if i in row.masked else "context")
        for row in rows(episode)
        for i, (token, label) in enumerate(zip(row.ids, row.labels, strict=True))
    ]
