"""People, their numbers, and the steps and checks for reaching them."""

from agentlab.episode import Step
from agentlab.tasks.checks import Check, added
from agentlab.tasks.core.world import Contact, a_contact, look_up, new_number, send, sent  # noqa: F401
from agentlab.tasks.full import words
from agentlab.tasks.full.records import Row, some
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import step


def new_contact(draw: Draw) -> Contact:
    first, last, number = words.FIRST_NAMES.fresh(draw), words.LAST_NAMES.pick(draw), new_number(draw)
    return Contact(draw.add("contacts", name=f"{first} {last}", number=number), first, last, number)


def namesakes(draw: Draw) -> tuple[Contact, Contact]:
    """Two of the phone's contacts, given one first name."""
    first = words.FIRST_NAMES.fresh(draw)
    pair = [(last, some(draw, "contacts", name=f"{first} {last}")) for last in words.LAST_NAMES.several(draw, 2)]
    one, other = (Contact(row.key, first, last, row.number) for last, row in pair)
    return one, other


def new_address(draw: Draw, name: str) -> str:
    address = f"{name.lower()}@{words.DOMAINS.pick(draw)}"
    draw.put("addresses", name, address=address)
    return address


def new_mail(draw: Draw) -> int:
    sender = words.FIRST_NAMES.fresh(draw)
    new_address(draw, sender)
    subject, text = words.SUBJECTS.fresh(draw), words.MESSAGES.fresh(draw)
    return draw.add("mails", sender=sender, subject=subject, text=text, archived=False)


def open_mail(mail: Row) -> list[Step]:
    return [step("list_mail", "I need its id."), step("read_mail", "Read it.", id=mail.key)]


def ring(number: str) -> Step:
    return step("call", "Now call.", number=number)


def called(number: str) -> Check:
    return added("calls", kind="made", number=number)
