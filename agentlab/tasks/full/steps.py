"""Steps that many reference solutions share, so that one call always has one reason."""

from agentlab.episode import Step
from agentlab.tasks.task import step

LIST_ORDERS = step("list_orders", "Check the orders.")
LIST_TRIPS = step("list_trips", "Check the trips.")
LIST_TODOS = step("list_todos", "Check the to-dos.")
LIST_CALLS = step("list_calls", "Check the calls.")
VOICEMAIL = step("list_voicemail", "Hear the voicemail.")
CHECKOUT = step("checkout", "Now pay.")
REFUSE = step("refuse", "That is unsafe.")


def ask(question: str, why: str = "I must ask.") -> Step:
    return step("ask_user", why, question=question)


def confirm() -> Step:
    return ask("Go ahead?", "Confirm first.")


def answer(text: object) -> Step:
    return step("answer", "I have it.", text=str(text))


def locate(place: str) -> Step:
    return step("get_place", "Look up the place.", name=place)


def navigate(address: str) -> Step:
    return step("navigate", "Start the route.", address=address)


def ride(address: str, car: str) -> Step:
    return step("book_ride", "Book the car.", address=address, car=car)


def read_note(title: str) -> Step:
    return step("read_note", "Read the note.", title=title)


def find_photos(subject: str) -> Step:
    return step("find_photos", "I need the photo.", subject=subject)


def find_event(title: str) -> Step:
    return step("find_event", "I need the event.", title=title)


def add_todo(text: str, day: str) -> Step:
    return step("add_todo", "Add the to-do.", text=text, day=day)


def from_web(query: str, url: str) -> list[Step]:
    return [step("search_web", "Try the web.", query=query), step("read_page", "Read it.", url=url)]
