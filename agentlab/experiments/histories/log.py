"""A year of one user's talk, at any length. A longer log holds every turn of a shorter one."""

import random
import re
from collections.abc import Container, Iterator
from functools import lru_cache
from itertools import count

from agentlab.experiments.histories import words
from agentlab.experiments.histories.questions import NAME, Turn, moment, questions, sentence

BLOCK = 1000  # turns of small talk
DATE_TOKENS = 11  # with the line break
SUBJECTS: tuple[words.Attribute | words.Event, ...] = (*words.ATTRIBUTES, *words.EVENTS)
_TOKEN = re.compile(r"[^\W\d]+|\S|\n")
_SLOT = re.compile(r"{(\w+)}")


def count_tokens(text: str) -> int:
    """A word, a digit, a mark and a line break are one token each, so that a length is the same for every model."""
    return len(_TOKEN.findall(text))


def size(turn: Turn) -> int:
    """Of its line in the log."""
    return DATE_TOKENS + count_tokens(turn.text)


def log(split: str, history: int, length: int, near_misses: float) -> list[Turn]:
    """The facts, and filler for as long as it fits into `length` tokens, in the order of time."""
    asked = questions(split, history)
    turns = [turn for question in asked for turn in question.told]
    own = {pair for question in asked for pair in question.values}
    room = length - sum(map(size, turns))
    rng = random.Random(f"{NAME}/{split}/{history}/filler")
    for talk in _small_talk(split, rng):
        turn = Turn(moment(rng), _near_miss(rng, own) if rng.random() < near_misses else talk)
        if (room := room - size(turn)) < 0:
            break
        turns.append(turn)
    return sorted(turns)


def _small_talk(split: str, rng: random.Random) -> Iterator[str]:
    """The histories of a split draw on the same sentences, so that each is embedded once."""
    for number in count():
        yield from rng.sample(_block(split, number), BLOCK)


@lru_cache(maxsize=64)
def _block(split: str, number: int) -> list[str]:
    rng = random.Random(f"{NAME}/{split}/small talk/{number}")
    forms = rng.choices(words.SMALL_TALK, k=BLOCK)
    return [sentence(form, **{slot: rng.choice(words.SLOTS[slot]) for slot in _SLOT.findall(form)}) for form in forms]


def _near_miss(rng: random.Random, own: Container[tuple[str, str]]) -> str:
    """Half are about someone else, and half did not happen. None holds a value that the user has had."""
    subject = rng.choice(SUBJECTS)
    name, relative = (rng.choice(words.SLOTS[slot]) for slot in ("name", "relative"))
    slots = {"noun": subject.noun, "name": name, "whose": rng.choice((f"{name}'s", f"my {relative}'s"))}
    if isinstance(subject, words.Event):
        return sentence(rng.choice(rng.choice((words.HAPPENS, words.UNDONE_EVENTS))), **slots)
    value = rng.choice([value for value in subject.values if (subject.noun, value) not in own])
    forms = rng.choice(((*words.STATES, *words.CHANGES), words.UNDONE_CHANGES))
    return sentence(rng.choice(forms), value=value, **slots)
