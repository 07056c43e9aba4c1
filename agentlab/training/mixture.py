"""The batches of SFT for a model that is to read its tools, and to keep what it knew.

Three groups of data have a share of the batches each: demonstrations as they were played, demonstrations with their
tools renamed, and general tool calling. A batch has one tool list, so that the list is computed once for all its rows.
Even so a whole list costs as much as eight episodes, so most hold only the tools that their batch calls, and a few more.
"""

import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.planner.renaming import KEPT, Naming, renamed
from agentlab.training.general import general_calls
from agentlab.training.masking import interleaved

DISTRACTORS = 3
WHOLE_LISTS = 0.15  # of the batches


def mixture(
    episodes: Sequence[Episode], batches: int, size: int, *, renamed_share: float, general_share: float, seed: int = 0
) -> list[Episode]:
    """So many batches of `size` episodes, in the order to train them. The demonstrations repeat as often as needed."""
    if min(renamed_share, general_share) < 0 or renamed_share + general_share > 1:
        raise InputError(f"renamed_share ({renamed_share}) and general_share ({general_share}) must add up to 1 at most")
    by_list: defaultdict[Hashable, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_list[episode.instructions, episode.supplied.guidance, *(tool.name for tool in episode.tools)].append(episode)
    rng, lists = random.Random(f"mixture/{seed}"), list(by_list.values())
    streams = [_epochs(each, rng) for each in lists]
    places = _in_proportion([len(each) for each in lists], rng)
    groups = list(islice(_in_proportion([1 - renamed_share - general_share, renamed_share, general_share], rng), batches))
    general = iter(general_calls(groups.count(2) * size, seed))
    mixed: list[Episode] = []
    for number, group in enumerate(groups):
        batch = list(islice(general if group == 2 else streams[next(places)], size))
        called = {call.name for episode in batch for turn in episode.turns for call in turn.reply.actions}
        if group != 2 and rng.random() >= WHOLE_LISTS:
            others = [tool.name for tool in batch[0].tools if tool.name not in called]
            shown = {*called, *KEPT, *rng.sample(others, min(DISTRACTORS, len(others)))}
            batch = [replace(e, tools=tuple(tool for tool in e.tools if tool.name in shown)) for e in batch]
        if group == 1:
            naming = Naming(batch[0].tools, (seed, number), avoid=called)
            batch = [renamed(episode, naming) for episode in batch]
        mixed += batch
    return mixed


def _epochs(episodes: Sequence[Episode], rng: random.Random) -> Iterator[Episode]:
    while True:
        yield from interleaved(episodes, rng.getrandbits(32))


def _in_proportion(weights: Sequence[float], rng: random.Random) -> Iterator[int]:
    """Indices without end, each at even intervals and as often as its weight says."""
    due = {index: rng.random() / weight for index, weight in enumerate(weights) if weight > 0}
    while True:
        yield (index := min(due, key=due.__getitem__))
        due[index] += 1 / weights[index]
