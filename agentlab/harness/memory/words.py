"""Text as terms. The keyword index holds these terms, so a change here needs a new format version."""

import re
import unicodedata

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
