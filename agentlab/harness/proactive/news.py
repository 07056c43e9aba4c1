"""What a notification says: its kind and its subject, by English keywords or as a model reads it."""

import json
import re
from typing import Literal

from agentlab.emulator.tools import DAYS, words
from agentlab.episode import Policy
from agentlab.harness.deciding import Answer, Case, decide, one_of
from agentlab.harness.memory.words import COMMON

KINDS = (
    *("appointment: scheduled", "appointment: cancelled"),
    *("parcel: shipped", "parcel: ready for pickup", "parcel: delivered"),
    *("bill: due", "bill: paid"),
    *("trip: scheduled", "trip: cancelled"),
    *("friend: request", "friend: never mind", "friend: phone number", "friend: small talk"),
    *("shop: advert", "system: notice"),
)
INSTRUCTIONS = "Read a phone's notification. Name its subject, and then say what the news is."
LONGEST_SUBJECT, MAX_SUBJECTS = 3, 100  # in words, and to choose from


class News(Answer):
    subject: str = ""  # first, since a model that has named it picks the kind better
    kind: Literal[KINDS]  # type: ignore[valid-type]


EXAMPLES = (
    ("mail", "You are booked for piano lesson on Friday at 16:00", "appointment: scheduled", "piano lesson"),
    ("post", "Your order 5521 has shipped", "parcel: shipped", "order"),
    ("mail", "Please pay your rent invoice ($700) by Monday", "bill: due", "rent"),
    ("messages", "That was a lovely evening", "friend: small talk", "evening"),
    ("travel", "We are sorry, coach BB12 is cancelled", "trip: cancelled", "coach bb12"),
    ("shop", "Invitation: our big sale starts on Tuesday at 9:00", "shop: advert", "big sale"),
    ("messages", "Can you bring the kettle?", "friend: request", "kettle"),
    ("mail", "We have called off staff lunch on Tuesday at 12:00", "appointment: cancelled", "staff lunch"),
    ("post", "Pick up package 7310 between Monday 9:00 and Tuesday 17:00", "parcel: ready for pickup", "package"),
    ("mail", "We will take your heating invoice by direct debit on Friday", "bill: paid", "heating"),
    ("messages", "I have changed my number to 4410", "friend: phone number", "number"),
    ("travel", "Schedule change: coach CD77 leaves Friday at 8:15", "trip: scheduled", "coach cd77"),
    ("messages", "No need to answer, I have the kettle", "friend: never mind", "kettle"),
    ("post", "Parcel 9054 was delivered to your door", "parcel: delivered", "parcel"),
    ("mail", "Sorry, checkup is rescheduled to Thursday at 10:30", "appointment: scheduled", "checkup"),
    ("system", "Backup finished at 3:00", "system: notice", "backup"),
)


def by_model(policy: Policy, app: str, text: str, seed: int) -> News:
    """The subject is three words of the text at most, which is all that the model can bring into a goal."""
    case = Case(_shown(app, text), lambda: by_keywords(text), narrowed={"subject": one_of(_subjects(text) or [""])})
    examples = [(_shown(app, text), News(kind=kind, subject=subject)) for app, text, kind, subject in EXAMPLES]
    return decide("news", policy, INSTRUCTIONS, News, [case], seed=seed, max_tokens=64, examples=examples)[0].answer


def _shown(app: str, text: str) -> str:
    return f"From the app {json.dumps(app)}: {json.dumps(text)}"


def _subjects(text: str) -> list[str]:
    plain = COMMON | {day.lower() for day in DAYS}
    marked = " ".join("|" if w in plain or not re.fullmatch(r"[^\W\d]\w{1,17}", w) else w for w in _tokens(text))
    runs = [run.split() for run in marked.split("|")]
    spans = (run[i : i + n] for run in runs for i in range(len(run)) for n in range(1, LONGEST_SUBJECT + 1))
    return [" ".join(span) for span in spans][:MAX_SUBJECTS]


PROMOTION = r"\d ?% off|\b(sale|offers?|deals?|discount|coupon|unsubscribe|win|free)\b"
CANCELLED = r"\b(cancell?ed|called off|is off|never mind|no need)\b"
MEETING = r"\b(invit\w+|booked|appointment|meeting|see you|reminder|moved|rescheduled|postponed|new time)\b"
TRIP, CODE = r"\b(flight|train|coach|ferry) [a-z]{0,3}[0-9]{1,5}\b", r"\b[0-9]{4,20}\b"
FILLERS = frozenset(
    words(
        """a an the your you our we i is are was has have been will be for to on at of in and with new time now sorry
        invitation invited invite booked appointment reminder see moved rescheduled postponed cancelled canceled called
        off please confirmed don't forget"""
    )
) | {day.lower() for day in DAYS}


def by_keywords(text: str) -> News:
    def said(pattern: str) -> str:
        return find(pattern, text)

    if said(PROMOTION):
        return News(kind="shop: advert")
    if said(r"\b(parcel|package|order)\b") and said(CODE):
        if said(r"\b(was|been) (delivered|collected|picked up|returned)\b"):
            return News(kind="parcel: delivered")
        return News(
            kind="parcel: ready for pickup" if said(r"\b(collect\w*|pick ?up|pick it up)\b") else "parcel: shipped"
        )
    if bill := said(r"\b[a-z]{1,20}(?= (bill|invoice)\b)"):
        paid = said(r"\b(is paid|been paid|received|thank you|thanks|automatically|direct debit)\b")
        return News(kind="bill: paid" if paid else "bill: due", subject=bill.lower())
    if trip := said(TRIP):
        return News(kind="trip: cancelled" if said(CANCELLED) else "trip: scheduled", subject=trip)
    if (said(MEETING) or said(CANCELLED)) and said(rf"\b({'|'.join(DAYS)})\b") and (title := _title(text)):
        return News(kind="appointment: cancelled" if said(CANCELLED) else "appointment: scheduled", subject=title)
    if said(r"\bnumber\b") and said(r"\b(new|changed)\b") and said(CODE):
        return News(kind="friend: phone number")
    return News(
        kind="friend: never mind" if said(CANCELLED) else "friend: request" if "?" in text else "friend: small talk"
    )


def _title(text: str) -> str:
    """The first run of up to three words that are not fillers."""
    marked = " ".join("|" if w in FILLERS or not w.isalpha() else w for w in _tokens(text))
    return find(r"\b\w{2,18}\b( \w{2,18}\b){0,2}", marked)


def _tokens(text: str) -> list[str]:
    return re.findall(r"[\w']+|\S", text.lower())


def find(pattern: str, text: str) -> str:
    return found[0] if (found := re.search(pattern, text, re.IGNORECASE)) else ""
