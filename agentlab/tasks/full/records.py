"""Choosing, changing and building the records of a task's initial state."""

from types import SimpleNamespace
from typing import Any

from agentlab.emulator.tools import DAYS
from agentlab.tasks.core.world import Contact, new_number
from agentlab.tasks.full import words
from agentlab.tasks.memories import TABLE
from agentlab.tasks.suite import Draw


class Row(SimpleNamespace):
    """A record's fields as attributes, and its `key`: an id, or a name in a table that is keyed by names."""


def rows(draw: Draw, table: str, /, **fields: Any) -> list[Row]:
    """The records that have these fields."""
    records = draw.state.get(table, {}).items()
    return [Row(key=key, **record) for key, record in records if fields.items() <= record.items()]


def change(draw: Draw, table: str, key: int | str, /, **fields: Any) -> Row:
    draw.put(table, key, **{**draw.state[table][key], **fields})
    return Row(key=key, **draw.state[table][key])


def some(draw: Draw, table: str, /, **fields: Any) -> Row:
    """A record that this task has not chosen yet, changed to have these fields.

    A template that reshapes a background record, and adds none, leaves no clue in its target's id or position.
    """
    _, key = draw.fresh([(table, key) for key in draw.state[table]])
    return change(draw, table, key, **fields)


def shuffled(draw: Draw, values: list[Any]) -> list[Any]:
    return draw.rng.sample(values, len(values))


def mostly(draw: Draw) -> bool:
    """True two times in three: an obstacle that is sometimes absent has to be observed, and cannot be assumed."""
    return draw.rng.randrange(3) > 0


# People.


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


# Places, products and other things.

FOLDERS = ("downloads", "documents", "desktop")
CARS = ("basic", "large", "luxury")
SCENES = ("night", "away", "eco")  # each sets the heating lower than the background ever does
DINNER_TIMES = ("18:00", "18:30", "19:00", "19:30", "20:00", "20:30", "21:00")


def a_time(draw: Draw) -> str:
    return draw.fresh(words.TIMES)


def a_price(draw: Draw) -> int:
    """No two of a task are equal, so the cheapest of anything is one thing."""
    return draw.fresh(range(10, 100))


def an_address(draw: Draw) -> str:
    return f"{draw.fresh(range(2, 100))} {words.STREETS.pick(draw)}"


def new_place(draw: Draw, kind: str) -> str:
    name, minutes = words.VENUES.fresh(draw), draw.fresh(range(2, 40))
    draw.put("places", name, kind=kind, address=an_address(draw), minutes=minutes, open=True, starred=False)
    return name


def new_product(draw: Draw, good: str) -> str:
    name = f"{words.BRANDS.fresh(draw)} {good}"
    draw.put("products", name, good=good, price=a_price(draw), stocked=True)
    return name


def new_restaurant(draw: Draw) -> str:
    name = words.VENUES.fresh(draw)
    draw.put("restaurants", name, times=tuple(sorted(draw.rng.sample(DINNER_TIMES, 3))))
    for dish, price in zip(words.DISHES.several(draw, 3), draw.rng.sample(range(6, 26), 3), strict=True):
        draw.add("dishes", restaurant=name, dish=dish, price=price, allergen=words.ALLERGENS.pick(draw))
    return name


def new_destination(draw: Draw) -> str:
    """A city with three flights on different days, and three hotels with different perks."""
    city = words.CITIES.fresh(draw)
    for day in sorted(draw.rng.sample(DAYS, 3), key=DAYS.index):
        draw.add("flights", city=city, day=day, time=a_time(draw), price=a_price(draw))
    for perk in draw.rng.sample(words.PERKS.novel if draw.novel else words.PERKS.usual, 3):
        draw.put("hotels", words.VENUES.fresh(draw), city=city, price=a_price(draw), perk=perk)
    return city


def new_city(draw: Draw, name: str) -> None:
    """Weather for a city, at a temperature that no other has."""
    draw.put("cities", name, sky=words.SKIES.pick(draw), degrees=draw.fresh(range(1, 40)), followed=False)


def new_file(draw: Draw, folder: str) -> str:
    name = words.FILES.fresh(draw)
    draw.put("files", name, folder=folder, text=f"code {new_number(draw)}", pin="")
    return name


def new_page(draw: Draw, title: str, text: str) -> str:
    url = words.SITES.fresh(draw)
    draw.put("pages", url, title=title, text=text)
    return url


# The memory.

AGES = range(1, 100)  # in days


def fact(draw: Draw, text: str, days_ago: int | None = None, trust: str = "user") -> int:
    """A record in place of one from the background, so that its id is no clue."""
    return some(draw, TABLE, text=text, days_ago=days_ago or draw.pick(AGES), trust=trust).key


def ages(draw: Draw, count: int) -> list[int]:
    """Different ones, the oldest first."""
    return sorted(draw.rng.sample(AGES, count), reverse=True)


def history(draw: Draw, *texts: str) -> list[int]:
    """Records in the order in which they were made. Only their ages say so."""
    return [fact(draw, text, age) for text, age in zip(texts, ages(draw, len(texts)), strict=True)]
