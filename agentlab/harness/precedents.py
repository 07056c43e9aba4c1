"""Discrete memory: past successes as short texts, found by the words of their goals."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable

from agentlab.episode import Episode
from agentlab.errors import InputError

MAX_CHARACTERS = 400


class Precedents:
    """Each successful team episode as its goal and its subgoals. One with the present goal is never recalled."""

    def __init__(self, episodes: Iterable[Episode]) -> None:
        self._texts: dict[str, str] = {}
        for episode in episodes:
            if episode.split not in ("train", ""):
                raise InputError(f"precedents must come from the train split, but one is from {episode.split}")
            if episode.success and (subgoals := _subgoals(episode)):
                self._texts.setdefault(episode.goal, f"{episode.goal}: {'; '.join(subgoals)}"[:MAX_CHARACTERS])
        if not self._texts:
            raise InputError("precedents need at least one successful episode of a team")
        self.name = hashlib.sha256(repr(self._texts).encode()).hexdigest()[:16]  # tells training jobs apart
        self._words = {goal: _words(goal) for goal in self._texts}
        counts = Counter(word for words in self._words.values() for word in words)
        # A word of one goal alone is a name or a time, and says little of the kind of task.
        self._weights = {word: math.log(1 + min(count, len(self._texts) / count)) for word, count in counts.items()}

    def __call__(self, query: str, goal: str) -> str | None:
        asked = _words(query)
        fits = {past: self._fit(asked, words) for past, words in self._words.items() if past != goal and asked & words}
        return self._texts[max(fits, key=fits.__getitem__)] if fits else None

    def _fit(self, asked: set[str], words: set[str]) -> float:
        """Weighted Jaccard similarity. `fsum` keeps it independent of the sets' order."""
        shared, either = (math.fsum(self._weights.get(w, 0) for w in part) for part in (asked & words, asked | words))
        return shared / either


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _subgoals(episode: Episode) -> list[str]:
    said = [
        str(action.arguments["text"])
        for turn in episode.turns
        for action, seen in zip(turn.reply.actions, turn.observations, strict=False)
        if action.name == "subgoal" and not seen.error
    ]
    return [text for text, previous in zip(said, [None, *said], strict=False) if text != previous]
