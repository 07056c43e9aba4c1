"""A year of one user's dated turns, at any length, and questions on it as tasks.

A history is generated from its split and its number. Its facts and questions do not depend on its length, and a longer
log holds every turn of a shorter one, so lengths can be paired. Each turn's time is uniform over the year.

The filler is small talk and near misses. These are spread over 40 subjects, so at 2% of the filler a subject has about
2 in 100,000 tokens and 20 in a million.
"""

import random
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from agentlab.emulator import ASSISTANT_APP
from agentlab.episode import Evidence
from agentlab.errors import InputError
from agentlab.experiments.histories import words
from agentlab.experiments.histories.words import ATTRIBUTES, CHANGES, EVENTS, HAPPENS, STATES, Attribute, Event
from agentlab.harness.memory.words import named_periods
from agentlab.tasks import Check, Task, answered, step
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS

NAME, VERSION = "histories", 2
SUITE = f"{NAME}@{VERSION}"
START, DAYS = datetime(2025, 1, 1), 365
KINDS = {"plain": "plain", "when": "time", "changed": "changed", "first": "time", "earlier": "time"}
PLAN = (*KINDS, "plain", "changed", "plain", "changed") * 2  # six questions of each kind
SLOTS = 100  # a task's seed holds its split, its history and its place among these
MAX_HISTORIES = SPLIT_SIZE // SLOTS
SAME_WORDS = 0.25  # the share of questions that name their subject as the log does
BLOCK = 1000  # turns of small talk
DATE_TOKENS = 11  # with the line break
SUBJECTS: tuple[Attribute | Event, ...] = (*ATTRIBUTES, *EVENTS)
_TOKEN = re.compile(r"[^\W\d]+|\S|\n")
_SLOT = re.compile(r"{(\w+)}")


class Turn(NamedTuple):
    time: datetime
    text: str

    def __str__(self) -> str:
        return f"{self.time:%Y-%m-%d} {self.text}"


@dataclass(frozen=True)
class Question:
    task: Task
    told: tuple[Turn, ...]  # all that the user says on its subject
    needed: tuple[Turn, ...]  # the part that gives the answer
    paraphrased: bool
    values: frozenset[tuple[str, str]]  # the user's attribute, with each value that it has had


class _Asked(NamedTuple):
    text: str
    answer: str
    check: Check
    told: Sequence[Turn]
    needed: Sequence[Turn]
    values: frozenset[tuple[str, str]] = frozenset()


def sentence(form: str, **slots: str) -> str:
    text = form.format(**slots)
    return text[0].upper() + text[1:]


def questions(split: str, history: int) -> list[Question]:
    """The 18 of a history, six of each kind. Each has a subject of its own."""
    if split not in ("dev", "test"):
        raise InputError(f"histories have the splits dev and test, not {split!r}")
    if not 0 <= history < MAX_HISTORIES:
        raise InputError(f"a history's number must be from 0 to {MAX_HISTORIES - 1:,}, not {history:,}")
    rng = random.Random(f"{NAME}/{split}/{history}")
    attributes, events = rng.sample(ATTRIBUTES, len(ATTRIBUTES)), rng.sample(EVENTS, len(EVENTS))
    found = []
    for slot, template in enumerate(PLAN):
        paraphrased = rng.random() >= SAME_WORDS
        if template == "when":
            asked = _when(rng, events.pop(), paraphrased)
        elif template == "first":
            asked = _first(rng, events.pop(), events.pop(), paraphrased)
        else:
            asked = _value(rng, attributes.pop(), template, paraphrased)
        task = Task(
            asked.text,
            (ASSISTANT_APP,),
            solution=(step("answer", text=asked.answer),),
            checks=(asked.check,),
            suite=SUITE,
            template=template,
            seed=SPLITS.index(split) * SPLIT_SIZE + history * SLOTS + slot,
            split=split,
            capability=KINDS[template],
        )
        found.append(Question(task, tuple(asked.told), tuple(asked.needed), paraphrased, asked.values))
    return found


def question(task_seed: int) -> Question:
    """The one that an episode's `task_seed` names, for a replay."""
    split, rest = divmod(task_seed, SPLIT_SIZE)
    history, slot = divmod(rest, SLOTS)
    if not 0 <= split < len(SPLITS) or slot >= len(PLAN):
        raise InputError(f"task seed {task_seed} names no question on a history")
    return questions(SPLITS[split], history)[slot]


def moment(rng: random.Random) -> datetime:
    return START + timedelta(seconds=rng.randrange(DAYS * 86400))


def _moments(rng: random.Random, count: int) -> list[datetime]:
    """Uniform over the year, in order, and with a whole day between any two."""
    while True:
        times = sorted(moment(rng) for _ in range(count))
        if all((times[i].date() - times[i - 1].date()).days > 1 for i in range(1, count)):
            return times


def _value(rng: random.Random, attribute: Attribute, template: str, paraphrased: bool) -> _Asked:
    values = rng.sample(attribute.values, {"plain": 1, "earlier": 2, "changed": rng.choice((2, 3))}[template])
    told = [
        Turn(time, sentence(rng.choice(CHANGES if i else STATES), whose="my", noun=attribute.noun, value=value))
        for i, (time, value) in enumerate(zip(_moments(rng, len(values)), values, strict=True))
    ]
    if template == "earlier":
        first, second = (turn.time.date() for turn in told)
        day = first + timedelta(rng.randrange(1, (second - first).days))
        text, place = f"{attribute.asked if paraphrased else f'What was my {attribute.noun}'} on {day}?", 0
    else:
        ending = " now?" if template == "changed" else "?"
        text, place = (attribute.asks if paraphrased else f"What is my {attribute.noun}") + ending, -1
    own = frozenset((attribute.noun, value) for value in values)
    return _Asked(text, values[place], answered(values[place], attribute.values), told, [told[place]], own)


def _happened(rng: random.Random, event: Event, time: datetime) -> Turn:
    return Turn(time, sentence(rng.choice(HAPPENS), whose="my", noun=event.noun))


def _when(rng: random.Random, event: Event, paraphrased: bool) -> _Asked:
    turn = _happened(rng, event, moment(rng))
    day = turn.time.date()
    return _Asked(f"On what date (YYYY-MM-DD) was my {event[paraphrased]}?", str(day), _dated(day), [turn], [turn])


def _first(rng: random.Random, earlier: Event, later: Event, paraphrased: bool) -> _Asked:
    told = [_happened(rng, event, time) for event, time in zip((earlier, later), _moments(rng, 2), strict=True)]
    one, other = (event[paraphrased] for event in rng.sample((earlier, later), 2))
    either = [answered(name, later).holds for name in earlier]
    check = Check(f"answer {earlier.noun}", holds=lambda evidence: any(holds and holds(evidence) for holds in either))
    return _Asked(f"Which came first, my {one} or my {other}?", earlier.noun, check, told, told)


def _dated(day: date) -> Check:
    """As `answered`, for a date in any usual spelling. Every other date is a rival, and the year may be left out."""

    def holds(evidence: Evidence) -> bool:
        texts = [c.action.arguments["text"] for c in evidence.calls if c.action.name == "answer" and c.observation.ends]
        named = {(p.year or day.year, p.month, p.day) for text in texts for p in named_periods(text) if p.day}
        return named == {(day.year, day.month, day.day)}

    return Check(f"answer {day}", holds=holds)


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
    if isinstance(subject, Event):
        return sentence(rng.choice(rng.choice((HAPPENS, words.UNDONE_EVENTS))), **slots)
    value = rng.choice([value for value in subject.values if (subject.noun, value) not in own])
    forms = rng.choice(((*STATES, *CHANGES), words.UNDONE_CHANGES))
    return sentence(rng.choice(forms), value=value, **slots)
