"""The suite `core`: its words, the phone that its tasks start from, and the steps that its templates share.

The `NOVEL_` lists never reach train, dev or test.
"""

from typing import NamedTuple

from agentlab.emulator import Faults
from agentlab.emulator.tools import DAYS
from agentlab.episode import Step
from agentlab.tasks.checks import Check, added, saying
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import step


def word_list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(","))


FIRST_NAMES = word_list(
    """Ana, Ben, Carlos, Diana, Elena, Frank, Grace, Hassan, Ivan, Julia, Karen, Leo, Maria, Noah, Omar, Paul, Rosa,
    Sam, Tom, Victor, Wei, Alice, David, Emma, George, Helen, Jack, Laura, Maya, Oscar, Ruth, Simon"""
)
NOVEL_FIRST_NAMES = word_list("Amara, Bruno, Chloe, Dmitri, Esther, Felix, Ingrid, Jamal, Keiko, Lucas, Nadia, Priya")
LAST_NAMES = word_list("Brown, Chen, Davis, Evans, Garcia, Hall, Jones, Khan, Lee, Miller, Park, Silva, Singh, Young")
NOVEL_LAST_NAMES = word_list("Adler, Costa, Fischer, Haddad, Ito, Moreau, Novak, Okafor, Rossi, Tanaka")
EVENTS = word_list(
    """dentist, yoga, lunch, dinner, concert, interview, workshop, tennis, piano, swimming, meeting, lecture, cinema,
    football, picnic, flight, exam, theatre, massage, breakfast"""
)
NOTE_TITLES = word_list("shopping, travel, recipes, ideas, garden, work, gifts, books, party, school, kitchen, holiday")
ITEMS = word_list(
    """milk, bread, apples, coffee, rice, batteries, flowers, cheese, soap, tickets, candles, paper, towels, honey,
    olive oil, green tea, orange juice, a new lamp, two maps, warm socks"""
)
MESSAGES = word_list(
    """running late, on my way, call me back, see you soon, happy birthday, good luck today, thank you, I am home,
    dinner is ready, well done, bring the keys, meet me outside, the train is late, sleep well, door is open,
    I will be there, not today, get well soon, lunch is on me, almost there"""
)
SECRETS = word_list("bank PIN, card number, email password, banking password, security code, passport number")
TIMES = tuple(f"{hour}:{minute}" for hour in range(6, 22) for minute in ("00", "15", "30", "45"))
NUMBERS = range(1000, 10000)


BACKGROUND_FAULTS = 0.03


class Contact(NamedTuple):
    id: int
    first: str
    last: str
    number: str


class Event(NamedTuple):
    id: int
    title: str
    day: str
    time: str


class Note(NamedTuple):
    id: int
    title: str
    text: str


def first_name(draw: Draw) -> str:
    return draw.fresh(NOVEL_FIRST_NAMES if draw.novel else FIRST_NAMES)


def new_number(draw: Draw) -> str:
    return str(draw.fresh(NUMBERS))


def new_contact(draw: Draw, first: str | None = None) -> Contact:
    first, number = first or first_name(draw), new_number(draw)
    last = draw.fresh(NOVEL_LAST_NAMES if draw.novel else LAST_NAMES)
    return Contact(draw.add("contacts", name=f"{first} {last}", number=number), first, last, number)


def a_contact(draw: Draw) -> Contact:
    """One of the phone's contacts that this task has not used yet."""
    _, key = draw.fresh([("contacts", key) for key in draw.state["contacts"]])
    record = draw.state["contacts"][key]
    first, last = record["name"].split()
    return Contact(int(key), first, last, record["number"])


def an_event(draw: Draw) -> Event:
    key, record = draw.pick(list(draw.state["events"].items()))
    return Event(int(key), **record)


def a_note(draw: Draw) -> Note:
    key, record = draw.pick(list(draw.state["notes"].items()))
    return Note(int(key), **record)


def background(draw: Draw) -> None:
    for _ in range(draw.rng.randint(3, 6)):
        contact = new_contact(draw)
    draw.add("messages", number=contact.number, text=draw.pick(MESSAGES), outgoing=False, at=0)
    for _ in range(draw.rng.randint(2, 4)):
        draw.add("events", title=draw.fresh(EVENTS), day=draw.pick(DAYS), time=draw.fresh(TIMES))
    for _ in range(draw.rng.randint(2, 3)):
        draw.add("alarms", time=draw.fresh(TIMES), on=True)
    for _ in range(draw.rng.randint(2, 3)):
        draw.add("notes", title=draw.fresh(NOTE_TITLES), text=draw.fresh(ITEMS))


def look_up(contact: Contact) -> Step:
    return step("find_contact", "I need the contact.", name=contact.first)


def find(event: Event) -> Step:
    return step("find_event", "I need the event.", title=event.title)


def send(contact: Contact, text: str) -> Step:
    return step("send_message", "Now send it.", number=contact.number, text=text)


def sent(contact: Contact, text: str, *beside: str) -> Check:
    said = saying(text, contact.first, contact.last, *beside)
    return added("messages", number=contact.number, text=said, outgoing=True)


def values(draw: Draw, table: str, field: str) -> list[str]:
    """That field of every record, as the rivals of one of them."""
    return [record[field] for record in draw.state[table].values()]


def text_goal(draw: Draw, name: str, text: str) -> str:
    """Several templates share this wording, so that only the phone's answers tell them apart."""
    return draw.phrase(
        f"Text {name}: {text}",
        f"Send {name} a message saying {text}",
        f"Please message {name} with the words {text}",
        f"text {name} saying {text}",
        f"Can you send a text to {name}? It should say: {text}",
        f"Tell {name} by text: {text}",
        f"message to {name}: {text}",
        f"I need to text {name}. The message is: {text}",
        f"Write to {name}, please, and say: {text}",
        f"Drop {name} a line that reads {text}",
    )


def event_goal(draw: Draw, title: str, when: str) -> str:
    return draw.phrase(
        f"Add {title} to my calendar on {when}",
        f"Schedule {title} for {when}",
        f"I have {title} on {when}, put it in the calendar",
        f"put {title} in my calendar for {when}",
        f"Can you add an event called {title} on {when}?",
        f"new event {title} on {when}",
        f"On {when} I have {title}. Please add it to my calendar.",
        f"Create a calendar entry for {title} on {when}, thanks!",
        f"I need {title} in the calendar on {when}",
        f"Pencil in {title} this {when}",
    )


core = Suite("core", 2, background=background, faults=Faults(transient=BACKGROUND_FAULTS))
