"""From episodes to training rows: sequences of tokens, with the positions that enter the loss.

Sampled tokens are never tokenised again. Where a chat template rewrites earlier turns, as Qwen3's thinking template
does, a turn no longer continues the row before it, and starts a new one.
"""

import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from jinja2 import TemplateError

from agentlab.episode import IMPORTED, Context, Episode, Turn
from agentlab.errors import InputError
from agentlab.harness.threads import by_team, contexts
from agentlab.planner.formats import FIRST_VECTOR, CallFormat, Completion, Transcript

IGNORED = -100
TOGETHER = 8
COMMON = 50  # rows with one reply, beyond which `thinned` drops some


@dataclass(frozen=True)
class Row:
    ids: tuple[int, ...]
    trained: tuple[int, ...]  # positions in `ids`, ascending and never 0
    logprobs: tuple[float, ...] = ()  # the sampler's, for each trained position
    masked: tuple[int, ...] = ()  # positions that a model wrote and that are left out of the loss
    turns: tuple[int, ...] = field(default=(), compare=False, repr=False)  # the episode's, for each trained position

    @property
    def labels(self) -> list[int]:
        trained = set(self.trained)
        return [token if i in trained else IGNORED for i, token in enumerate(self.ids)]

    @classmethod
    def from_labels(cls, ids: Sequence[int], labels: Sequence[int]) -> "Row":
        return cls(tuple(ids), tuple(i for i, label in enumerate(labels) if i and label != IGNORED))


def rows(episode: Episode, without: Collection[str] = ()) -> list[Row]:
    """A turn joins the latest row of its agent only when that row is an exact prefix of its context.

    `without` names roles to leave out. That breaks no row: no turn of a team continues another, and a planner and each
    goal of a sub-agent have their own.
    """
    found: list[Row] = []
    latest: dict[int | None, int] = {}  # by the turn that delegated
    for number, turn in enumerate(episode.turns, 1):
        if turn.role in without:
            continue
        if (tokens := turn.reply.tokens) is None:
            if turn.reply.actions and not turn.masked:
                raise InputError(f"{episode.template}, turn {number} has no tokens; call `tokenise` on the episode")
            continue  # the model wrote nothing, or the turn was taken before it came
        if not tokens.continues:
            latest[turn.parent] = len(found)
            found.append(Row((), ()))
        row = found[at := latest[turn.parent]]
        ids = row.ids + tokens.prompt + tokens.output
        written = tuple(range(len(ids) - len(tokens.output), len(ids)))
        if turn.masked:
            found[at] = replace(row, ids=ids, masked=row.masked + written)
        else:
            turns = row.turns + (number - 1,) * len(written)
            found[at] = Row(ids, row.trained + written, row.logprobs + tokens.logprobs, row.masked, turns)
    return found


def thinned(data: Sequence[Row], seed: int) -> list[Row]:
    """Of n rows with one reply, about COMMON * (n / COMMON) ** 0.25 stay, in their order.

    Most turns of a team are routine, such as `keep`, and would leave few steps for the replies that are hard to learn.
    """
    replies = [tuple(row.ids[position] for position in row.trained) for row in data]
    counts, rng = Counter(replies), random.Random(seed)
    return [row for row, reply in zip(data, replies, strict=True) if rng.random() < (COMMON / counts[reply]) ** 0.75]


def by_image(data: Sequence[Row], count: int, seed: int) -> list[Row]:
    """So many rows or more, in shuffled epochs. Up to TOGETHER rows that are alike to their last image are adjacent."""
    alike = defaultdict(list)
    for number, row in enumerate(data):
        end = max((place for place, token in enumerate(row.ids) if token >= FIRST_VECTOR), default=None)
        alike[number if end is None else row.ids[:end]].append(row)
    rng, order = random.Random(seed), list[Row]()
    while data and len(order) < count:
        shuffled = [rng.sample(own, len(own)) for own in alike.values()]
        runs = [own[i : i + TOGETHER] for own in shuffled for i in range(0, len(own), TOGETHER)]
        order += [row for run in rng.sample(runs, len(runs)) for row in run]
    return order


def within_window(data: Sequence[Row], window: int | None) -> list[Row]:
    """End each row after its last trained turn that fits, with a warning. No turn or context is ever cut in two."""
    if window is None or not (long := [row for row in data if len(row.ids) > window]):
        return list(data)
    kept = [row for row in (_shortened(row, window) for row in data) if row.trained]
    before, after = (sum(len(row.trained) for row in each) for each in (data, kept))
    advice = "choose a model with a longer window, shorter instructions, or list_tools off"
    if not kept:
        need = min(_turn_ends(row)[0] for row in long if row.trained)
        raise InputError(f"the model reads {window:,} tokens, but the first turn to train on needs {need:,}; {advice}")
    if after < before:
        warnings.warn(
            f"{len(long):,} of {len(data):,} rows are longer than the model's window of {window:,} tokens, up to "
            f"{max(len(row.ids) for row in long):,}. Their turns that do not fit are left out: {before - after:,} of "
            f"{before:,} trained tokens, and {len(data) - len(kept):,} whole rows. To keep them, {advice}",
            stacklevel=2,
        )
    return kept


def _turn_ends(row: Row) -> list[int]:
    return [here + 1 for here, following in pairwise((*row.trained, 0)) if following != here + 1]


def _shortened(row: Row, window: int) -> Row:
    if len(row.ids) <= window:
        return row
    end = max((end for end in _turn_ends(row) if end <= window), default=0)
    trained = tuple(position for position in row.trained if position < end)
    return Row(row.ids[:end], trained, row.logprobs[: len(trained)], tuple(p for p in row.masked if p < end))


def tokenise(episode: Episode, call_format: CallFormat, without: Collection[str] = ()) -> Episode:
    """Give each turn the tokens that a model would have seen and written, except for the roles in `without`.

    An imported episode must read back as it was written. It brings its own tools, so no other episode can vouch for it.
    """
    transcripts: defaultdict[int | None, Transcript] = defaultdict(lambda: Transcript(call_format))
    team, turns = by_team(episode), []
    if call_format.points:
        episode = replace(episode, turns=tuple(turn.pointed for turn in episode.turns))
    for turn, context in zip(episode.turns, contexts(episode), strict=True):
        if call_format.sees and not turn.masked and turn.role not in without:
            _check_pictured(episode, turn, context, call_format)
        if turn.role in without or (call_format.sees and turn.masked):  # with images, each turn is a row of its own
            turns.append(replace(turn, reply=replace(turn.reply, tokens=None)))
            continue
        transcript = transcripts[None if team else turn.parent]  # as a policy has one for each handle
        try:
            transcript.open(context)
            turns.append(replace(turn, reply=transcript.write(turn.reply)))
        except TemplateError as error:  # some allow one call a turn, or need user and assistant to take turns
            raise InputError(
                f"{place_of(episode)}, turn {len(turns) + 1}: the chat template refuses "
                f"it ({error}); leave the episode out, or use the call format 'compact'"
            ) from None
    episode = replace(episode, turns=tuple(turns))
    if episode.stop == IMPORTED:
        check_round_trip(call_format, episode)
    return episode


def _check_pictured(episode: Episode, turn: Turn, context: Context, call_format: CallFormat) -> None:
    if episode.interface != "tools" and context.screen is None:
        raise InputError(
            f"{place_of(episode)} has no screenshots for a vision model to learn from; "
            'record it with Harness.for_screens(screenshots="plain")'
        )
    for action in turn.reply.actions if call_format.points and context.screen else ():
        if "element" in action.arguments and action.name != "select":
            raise InputError(f"{place_of(episode)}: {action} touched nothing, so it has no point; mask that turn")


def check_round_trip(call_format: CallFormat, episode: Episode) -> None:
    """Each trained turn's tokens must end the turn and parse back to its calls, or on a screenshot to as many.

    Points are rounded there, and the actions have other names.
    """
    for turn, context in zip(episode.turns, contexts(episode), strict=True):
        if turn.masked or not turn.reply.actions or turn.error or turn.reply.tokens is None:
            continue
        *body, last = turn.reply.tokens.output
        read = call_format.prompt(context).reply(Completion(content=call_format.decode(body)))
        rounded = call_format.sees and context.screen and len(read.actions) == len(turn.reply.actions)
        if last not in call_format.stop_ids or not (rounded or read.actions == turn.reply.actions):
            advice = "; leave the episode out, or use the other call format" * (episode.stop == IMPORTED)
            raise InputError(
                f"the {call_format.name} format does not round-trip with this tokenizer and template: in "
                f"{place_of(episode)}, {turn.reply.actions[0]} is written as {call_format.decode([*body, last])!r} "
                f"and read as {', '.join(map(str, read.actions)) or 'no call'}{advice}"
            )


def place_of(episode: Episode) -> str:
    return episode.metadata.get("source", episode.template)


def token_kinds(episode: Episode, call_format: CallFormat) -> list[tuple[str, str]]:
    """Each token of a tokenised episode's rows, as `trained`, `masked` or `context`, read from the rows' labels."""
    return [
        (call_format.decode([token]), "trained" if label != IGNORED else "masked" if i in row.masked else "context")
        for row in rows(episode)
        for i, (token, label) in enumerate(zip(row.ids, row.labels, strict=True))
    ]
