"""When two wordings say the same, for the checks. The rules are lists of words, so that RL finds no judge to fool.

Text that the goal gives is matched by `rewords`, which allows only words that carry no content. A value that the agent
must find is matched by `states`, which allows any sentence around it that neither denies it nor names a rival.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from agentlab.emulator.tools import words

Words = tuple[str, ...]

ARTICLES = frozenset({"a", "an", "the"})
# None of these changes who does what, or whether. `will`, `you` and `to` would: "I will bring the keys".
EMPTY = """hi, hello, hey, hi there, hey there, dear, good morning, good afternoon, good evening, thanks, cheers,
    regards, best regards, please, sorry, just, now, so, very, so much, very much, really, a bit, a little, some, and,
    also, my, i, i am, it is, fyi, letting you know, to let you know, wanted to let you know, that, remember to"""
KINDS = """class, lesson, session, practice, appointment, event, visit, match, game, night, list, note, notes,
    reminder"""  # may follow a title
MAX_ADDED = 20  # words, beyond those that are wanted
NEGATIONS = frozenset({"not", "never", "neither", "nor"})
NUMERALS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
SPELLINGS = (
    (r"\b(?:can't|cannot)\b", "can not"),
    (r"\bwon't\b", "will not"),
    (r"n't\b", " not"),
    (r"'m\b", " am"),
    (r"'re\b", " are"),
    (r"'ll\b", " will"),
    (r"'s\b", " is"),
    (r"\bthank you\b", "thanks"),
    (r"\bon (?=(?:your|this|the) (?:phone|device)\b)", ""),  # "it is off on your phone" does not say `on`
    (r"\b0(?=\d:\d\d)", ""),
)
CLOCK = re.compile(r"\b(\d\d?)(:\d\d)? ?([ap])\.?m\b")
CLAUSE = re.compile(r"[.,;:!?](?:\s|$)|[\n()—]| - |\b(?=(?:but|and|so|because|though|although)\b)")
GREETING = re.compile(r"^\s*(?i:hi|hello|hey|dear) [A-Z][a-z]+[,!.:]")


def _hours(time: re.Match[str]) -> str:
    return f"{int(time[1]) % 12 + 12 * (time[3] == 'p')}{time[2] or ':00'}"


@lru_cache(maxsize=4096)
def _clauses(text: str) -> tuple[Words, ...]:
    """The words of each clause, with one spelling for contractions, small numbers and times."""
    text = CLOCK.sub(_hours, text.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
    for pattern, spelling in SPELLINGS:
        text = re.sub(pattern, spelling, text)
    return tuple(
        tuple(str(NUMERALS.index(word)) if word in NUMERALS[2:] else word for word in words(clause))
        for clause in CLAUSE.split(text)
    )


def _words(text: str) -> Words:
    return tuple(word for clause in _clauses(text) for word in clause)


def _content(text: str) -> Words:
    """Without articles. A last word is none: "vitamin A"."""
    found = _words(text)
    return (*(word for word in found[:-1] if word not in ARTICLES), *found[-1:])


def rewords(text: str, wanted: str, beside: Sequence[str] = ()) -> bool:
    """Whether the text has the wanted words in their order, and otherwise only empty phrases and those of `beside`.

    Without `beside`, an opening greeting may name anyone.
    """
    if not (needed := _content(wanted)):
        return text == wanted
    anywhere = [phrase for phrase in map(_content, (*EMPTY.split(","), *beside)) if phrase]
    after = [*anywhere, *map(_content, KINDS.split(","))]
    for given in {_content(text), _content(text if beside else GREETING.sub("", text))}:
        if len(given) > len(needed) + MAX_ADDED:
            continue
        reached: list[set[int]] = [{0}, *(set() for _ in given)]  # at each word, how many of the needed may lie behind
        for at, word in enumerate(given):
            for count in reached[at]:
                if needed[count : count + 1] == (word,):
                    reached[at + 1].add(count + 1)
                for phrase in after if count == len(needed) else anywhere:
                    if given[at : at + len(phrase)] == phrase:
                        reached[at + len(phrase)].add(count)
        if len(needed) in reached[-1]:
            return True
    return False


def states(text: str, value: str, rivals: Iterable[str] = ()) -> bool:
    """Whether the text gives the value, without `not` before it or `or` in its clause, and gives none of its rivals."""
    others = (rival for rival in rivals if not any(_mentions(value, rival)))
    return any(not denied and not hedged for denied, hedged in _mentions(text, value)) and all(
        denied for rival in others for denied, _ in _mentions(text, rival)
    )


def _mentions(text: str, value: str) -> Iterator[tuple[bool, bool]]:
    """For each place where the value stands: whether it is denied there, and whether it is one of several."""
    given, wanted = _words(text), _words(value)
    clauses = [number for number, clause in enumerate(_clauses(text)) for _ in clause]
    for start in range(len(given) if wanted else 0):
        if given[start : (end := start + len(wanted))] == wanted:
            before = [given[at] for at in range(start) if clauses[at] == clauses[start]]
            after = [given[at] for at in range(end, len(given)) if clauses[at] == clauses[end - 1]]
            denied = not NEGATIONS.isdisjoint(before) or before[-1:] == ["no"]
            yield denied, "or" in (*before, *after, *given[end : end + 1])
