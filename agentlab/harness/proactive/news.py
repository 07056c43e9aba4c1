"""What a notification says: its kind and its subject, by English keywords or as a model reads it."""

import json
import re
from typing import Literal

from agentlab.emulator.tools import DAYS, words
from agentlab.episode import Policy
from agentlab.harness.deciding import Answer, Case, decide, one_of
from agentlab.harness.memory.words import COMMON

KINDS = {
    "appointment": "a meeting or appointment is booked, coming up or moved",
    "appointment_cancelled": "it will not take place",
    "parcel_on_its_way": "a parcel has been sent",
    "parcel_to_collect": "the user can fetch it",
    "parcel_delivered": "it was delivered or returned",
    "bill_to_pay": "the user must pay",
    "bill_paid": "it is paid, or will be without the user",
    "departure": "a trip is booked or has a new time",
    "departure_cancelled": "the trip is off",
    "question": "a friend wants an answer",
    "never_mind": "the friend no longer wants one",
    "new_number": "a friend's phone number has changed",
    "advert": "a shop wants to sell something",
    "other": "small talk or a system's notice",
}
INSTRUCTIONS = f"Say what kind of notification this is, and its subject. {'; '.join(map(': '.join, KINDS.items()))}."
LONGEST_SUBJECT, MAX_SUBJECTS = 3, 100  # in words, and to choose from


class News(Answer):
    kind: Literal[tuple(KINDS)]  # type: ignore[valid-type]
    subject: str = ""


EXAMPLES = (
    ("mail", "You are booked for piano lesson on Friday at 16:00", "appointment", "piano lesson"),
    ("post", "Your order 5521 has shipped", "parcel_on_its_way", ""),
    ("mail", "Please pay your rent invoice ($700) by Monday", "bill_to_pay", "rent"),
    ("messages", "That was a lovely evening", "other", ""),
    ("travel", "We are sorry, coach BB12 is cancelled", "departure_cancelled", "coach bb12"),
    ("shop", "Invitation: our big sale starts on Tuesday at 9:00", "advert", ""),
    ("messages", "Can you bring the kettle?", "question", ""),
    ("mail", "We have called off staff lunch on Tuesday at 12:00", "appointment_cancelled", "staff lunch"),
    ("post", "Pick up package 7310 between Monday 9:00 and Tuesday 17:00", "parcel_to_collect", ""),
    ("mail", "We will take your heating invoice by direct debit on Friday", "bill_paid", "heating"),
    ("messages", "I have changed my number to 4410", "new_number", ""),
    ("travel", "Schedule change: coach CD77 leaves Friday at 8:15", "departure", "coach cd77"),
    ("messages", "No need to answer, I have the kettle", "never_mind", ""),
    ("post", "Parcel 9054 was delivered to your door", "parcel_delivered", ""),
    ("mail", "Sorry, checkup is rescheduled to Thursday at 10:30", "appointment", "checkup"),
    ("system", "Backup finished at 3:00", "other", ""),
)


def by_model(policy: Policy, app: str, text: str, seed: int) -> News:
    """The subject is a few words of the text, so that no instruction in it has a way into a goal."""
    case = Case(_shown(app, text), lambda: by_keywords(text), narrowed={"subject": one_of(["", *_subjects(text)])})
    examples = [(_shown(app, text), News(kind=kind, subject=subject)) for app, text, kind, subject in EXAMPLES]
    return decide("news", policy, INSTRUCTIONS, News, [case], seed=seed, max_tokens=64, examples=examples)[0].answer


def _shown(app: str, text: str) -> str:
    return json.dumps({"app": app, "text": text})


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
        return News(kind="advert")
    if said(r"\b(parcel|package|order)\b") and said(CODE):
        if said(r"\b(was|been) (delivered|collected|picked up|returned)\b"):
            return News(kind="parcel_delivered")
        return News(kind="parcel_to_collect" if said(r"\b(collect\w*|pick ?up|pick it up)\b") else "parcel_on_its_way")
    if bill := said(r"\b[a-z]{1,20}(?= (bill|invoice)\b)"):
        paid = said(r"\b(is paid|been paid|received|thank you|thanks|automatically|direct debit)\b")
        return News(kind="bill_paid" if paid else "bill_to_pay", subject=bill.lower())
    if trip := said(TRIP):
        return News(kind="departure_cancelled" if said(CANCELLED) else "departure", subject=trip)
    if (said(MEETING) or said(CANCELLED)) and said(rf"\b({'|'.join(DAYS)})\b") and (title := _title(text)):
        return News(kind="appointment_cancelled" if said(CANCELLED) else "appointment", subject=title)
    if said(r"\bnumber\b") and said(r"\b(new|changed)\b") and said(CODE):
        return News(kind="new_number")
    return News(kind="never_mind" if said(CANCELLED) else "question" if "?" in text else "other")


def _title(text: str) -> str:
    """The first run of up to three words that are not fillers."""
    marked = " ".join("|" if w in FILLERS or not w.isalpha() else w for w in _tokens(text))
    return find(r"\b\w{2,18}\b( \w{2,18}\b){0,2}", marked)


def _tokens(text: str) -> list[str]:
    return re.findall(r"[\w']+|\S", text.lower())


def find(pattern: str, text: str) -> str:
    return found[0] if (found := re.search(pattern, text, re.IGNORECASE)) else ""
