"""The batches of SFT for a model that is to read its tools, and to keep what it knew.

Three groups of data have a share of the batches each: demonstrations as they were played, demonstrations with their
tools renamed, and general tool calling. A batch has one tool list, so that the list is computed once for all its rows.
Even so a whole list costs as much as eight episodes, so most hold only the tools that are called, and a few more.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.planner.renaming import KEPT, Naming, renamed
from agentlab.training.general import general_calls
from agentlab.training.masking import interleaved

T = TypeVar("T")

DISTRACTORS = 3
WHOLE_LISTS = 0.15  # of the batches


def mixture(
    episodes: Sequence[Episode], batches: int, size: int, *, renamed_share: float, general_share: float, seed: int = 0
) -> list[Episode]:
    """So many batches of `size` episodes, in the order to train them. The demonstrations repeat as often as needed."""
    if min(renamed_share, general_share) < 0 or renamed_share + general_share > 1:
        raise InputError(
            f"renamed_share ({renamed_share}) and general_share ({general_share}) must add up to 1 at most"
        )
    rng, lists = random.Random(f"mixture/{seed}"), _by_list(episodes)
    rare = [episode for each in lists if len(each) < size for episode in each]  # such as imported ones
    pools = [*(each for each in lists if len(each) >= size), rare]
    streams = _in_proportion({_epochs(each, rng): len(each) for each in pools}, rng)
    shares = {"played": 1 - renamed_share - general_share, "renamed": renamed_share, "general": general_share}
    groups = list(islice(_in_proportion(shares, rng), batches))
    general = iter(general_calls(groups.count("general") * size, seed))
    mixed: list[Episode] = []
    for group in groups:
        if group == "general":
            mixed += islice(general, size)
            continue
        for alike in _by_list(islice(next(streams), size)):
            mixed += _varied(alike, rng, rename=group == "renamed")
    return mixed


def _by_list(episodes: Iterable[Episode]) -> list[list[Episode]]:
    found: defaultdict[str, list[Episode]] = defaultdict(list)
    for episode in episodes:
        found[repr((episode.instructions, episode.supplied.guidance, episode.tools))].append(episode)
    return list(found.values())


def _varied(episodes: list[Episode], rng: random.Random, rename: bool) -> list[Episode]:
    tools = episodes[0].tools
    called = {call.name for episode in episodes for turn in episode.turns for call in turn.reply.actions}
    if rng.random() >= WHOLE_LISTS:
        others = [tool.name for tool in tools if tool.name not in {*called, *KEPT}]
        left_out = rng.sample(others, max(len(others) - DISTRACTORS, 0))
        tools = tuple(tool for tool in tools if tool.name not in left_out)
    if not rename:
        return [replace(episode, tools=tools) for episode in episodes]
    naming = Naming(tools, rng.random(), avoid=called)  # a tool that was called by mistake must stay unknown
    return [renamed(episode, naming) for episode in episodes]


def _epochs(episodes: Sequence[Episode], rng: random.Random) -> Iterator[Episode]:
    while True:
        yield from interleaved(episodes, rng.getrandbits(32))


def _in_proportion(weights: Mapping[T, float], rng: random.Random) -> Iterator[T]:
    """The keys without end, each at even intervals and as often as its weight says."""
    due = {key: rng.random() / weight for key, weight in weights.items() if weight > 0}
    while True:
        yield (key := min(due, key=due.__getitem__))
        due[key] += 1 / weights[key]
