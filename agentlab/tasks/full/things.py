"""Builders of places, products and other things, for the background and for templates that need more of them."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.full import words
from agentlab.tasks.full.people import new_number
from agentlab.tasks.suite import Draw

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
