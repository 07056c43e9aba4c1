"""Text as terms and dates. The keyword index holds these terms, so a change to them needs a new format version."""

import re
import unicodedata
from calendar import monthrange
from datetime import date
from itertools import islice
from typing import NamedTuple

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul, where a space does not mark each word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134f"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # `\w` leaves out their vowel signs
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_TERM = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_INDIC}])+|[{_EMOJI}])")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_LABEL = re.compile(r"\s*([^\W\d][^:\n]{0,39}):(?![/\d])")

_COMMON = """
a about after all also am an and any are as at be been before being both but by can could d did do does doing for from
had has have he her hers him his how i if in into is it its ll m me my of on or our re s she should so some t than that
the their them then there these they this those to us ve was we were what when where which who whom whose why will with
would you your 的 了 吗 呢 是 在 我 你
"""
COMMON = frozenset(_COMMON.split())


def folded(text: str) -> str:
    """Without differences of case, accent or width."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))


def terms(text: str) -> list[str]:
    """Words, and for an unspaced script each character and each pair. No term holds a character of FTS5's syntax."""
    found = []
    for run, word in _TERM.findall(folded(text)):
        if word:
            found.append(word)
        for start in range(len(run)):
            found += [run[start], run[start : start + 2]] if start + 1 < len(run) else [run[start]]
    return found


def units(text: str) -> list[str]:
    """Words and unspaced characters in their order, for matching a phrase."""
    return [unit for run, word in _TERM.findall(folded(text)) for unit in run or [word]]


def query_terms(query: str) -> list[str]:
    """Each term once. Function words count only in a query that has nothing else."""
    distinct = list(dict.fromkeys(terms(query)))
    return [term for term in distinct if term not in COMMON] or distinct


def label_terms(text: str) -> list[str]:
    """The terms of a short opening label, such as the speaker in `Ana Silva: see you at six`."""
    label = _LABEL.match(folded(text[:80]))
    if not label or len(label[1].split()) > 3:
        return []
    return [term for term in terms(label[1]) if len(term) > 1 and term not in COMMON]


# What a query or a record says about time, in English, as an ISO date or as a Chinese date.

MAX_PERIODS = 4
MAX_CHOICE = 300  # characters of a query in which alternatives are looked for
_OR = re.compile(r" (?:or|versus|vs) |还是", re.IGNORECASE)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)(?!\d)"
# The most exact come first. A month alone needs a preposition, since May, June and Jan are also people and verbs.
_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?<!\d){_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)",
        rf"(?<!\d)(?:{_YEAR}年)?(?P<month>\d\d?)月(?:(?P<day>\d\d?)[日号])?",
        rf"\b{_DAY} (?:of )?{_MONTH}(?:[.,]? ?{_YEAR})?",
        rf"\b{_MONTH}\.? {_DAY}(?:,? ?{_YEAR})?",
        rf"\b{_MONTH}[.,]? (?:of )?{_YEAR}",
        rf"\b(?:in|during|of|last|this|early|late|mid)[ -]{_MONTH}",
        rf"\b(?:in|during|of) {_YEAR}",
        rf"(?<!\d){_YEAR}年",
    )
]
_DAYS_BACK = {  # the first and the last day
    re.compile(r"\btoday\b|今天"): (0, 0),
    re.compile(r"\byesterday\b|\blast night\b|昨天"): (1, 1),
    re.compile(r"\b(?:last|past) week\b|上周"): (14, 1),
    re.compile(r"\b(?:last|past) month\b|上个月"): (61, 1),
}
_AGO = re.compile(r"\b(\d{1,3}|a) (day|week|month|year)s? ago\b")
_ASKS_WHEN = re.compile(r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:day|date|month|year)\b|什么时候|哪天")
_ASKS_LATEST = re.compile(r"\b(?:now|nowadays|current(?:ly)?|latest|newest|recent(?:ly)?|last time)\b|现在|最近|目前")
_TELLS_WHEN = re.compile(
    r"\b(?:yesterday|today|tomorrow|tonight|ago|last|next|recently|(?:weekend|week|month|year)s?"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b|[今昨明前][天年]|[上下]周"
)


class Period(NamedTuple):
    """A year, a month or a day. Without a year it is that part of every year."""

    year: int | None
    month: int | None
    day: int | None

    def days(self, year: int) -> tuple[int, int]:
        """The ordinals of its first and last day, as seen from a record of `year`."""
        year, first, last = self.year or year, self.month or 1, self.month or 12
        length = monthrange(year, last)[1]
        return (
            date(year, first, min(self.day or 1, length)).toordinal(),
            date(year, last, min(self.day or length, length)).toordinal(),
        )


def undated(query: str) -> str:
    """Without its dates, which would draw an embedding towards any talk of time."""
    text = " ".join(folded(query).split())
    for pattern in _DATES:
        text = pattern.sub("", text)
    return text if named_periods(query) and set(terms(text)) - COMMON else query


def alternatives(query: str) -> list[str]:
    """The things that a query sets side by side with "or", each from the mark before it to the mark after it."""
    found = (_OR.split(clause) for clause in re.split(r"[,;:.?!\n]\s", query[:MAX_CHOICE]) if _OR.search(clause))
    return [part for parts in found for part in parts if set(terms(part)) - COMMON][:MAX_PERIODS]


def named_periods(query: str) -> list[Period]:
    text, periods = " ".join(folded(query).split()), []
    for pattern in _DATES:
        for match in pattern.finditer(text):
            parts = match.groupdict()
            period = Period(*(_number(parts.get(name)) for name in Period._fields))
            if period.month in (None, *range(1, 13)) and period.day in (None, *range(1, 32)):
                periods.append(period)
        text = pattern.sub("|", text)
    return periods[:MAX_PERIODS]


def _number(part: str | None) -> int | None:
    return None if part is None else int(part) if part.isdecimal() else MONTHS.index(part[:3]) + 1


def relative_days(query: str, today: date) -> list[tuple[int, int]]:
    """The first and last ordinal of each span that the query counts back from today."""
    text = folded(query)
    spans = [span for pattern, span in _DAYS_BACK.items() if pattern.search(text)]
    for match in islice(_AGO.finditer(text), MAX_PERIODS):
        unit = DAYS_IN[match[2]]
        back = unit * (1 if match[1] == "a" else int(match[1]))
        spans.append((back + unit // 2, back - unit // 2))
    return [(today.toordinal() - first, today.toordinal() - last) for first, last in spans[:MAX_PERIODS]]


def asks_when(query: str) -> bool:
    return bool(_ASKS_WHEN.search(folded(query)))


def asks_latest(query: str) -> bool:
    return bool(_ASKS_LATEST.search(folded(query)))


def tells_when(text: str) -> bool:
    return bool(_TELLS_WHEN.search(folded(text)))
