"""What each app holds before a template shapes it. Any change here changes the tasks of every template on that app."""

from collections.abc import Callable

from agentlab.emulator.values import DAYS
from agentlab.tasks.full import things, words
from agentlab.tasks.full.people import new_contact, new_mail, new_number
from agentlab.tasks.full.things import a_price, a_time
from agentlab.tasks.suite import Draw

FILLERS: dict[str, Callable[[Draw], None]] = {}


def _fills(function: Callable[[Draw], None]) -> Callable[[Draw], None]:
    FILLERS[function.__name__] = function
    return function


def _few(draw: Draw, least: int) -> range:
    return range(draw.rng.randint(least, least + 1))


@_fills
def alarms(draw: Draw) -> None:
    for _ in _few(draw, 1):
        draw.add("alarms", time=a_time(draw), on=True)


@_fills
def browser(draw: Draw) -> None:
    for day in sorted(draw.rng.sample(DAYS, 3), key=DAYS.index):
        url = things.new_page(draw, f"{words.DISHES.pick(draw)} recipe", f"takes {draw.rng.randint(10, 90)} minutes")
        draw.add("history", url=url, day=day)


@_fills
def calendar(draw: Draw) -> None:
    for _ in _few(draw, 2):
        draw.add("events", title=words.EVENTS.fresh(draw), day=draw.pick(DAYS), time=a_time(draw))


@_fills
def calls(draw: Draw) -> None:
    for day in sorted(draw.rng.sample(DAYS, 3), key=DAYS.index):
        draw.add("calls", kind="missed", number=new_number(draw), day=day)
    for _ in range(2):
        draw.add("voicemails", number=new_number(draw), text=words.MESSAGES.fresh(draw))


@_fills
def contacts(draw: Draw) -> None:
    for _ in _few(draw, 3):
        new_contact(draw)


@_fills
def files(draw: Draw) -> None:
    for _ in _few(draw, 3):
        things.new_file(draw, draw.pick(things.FOLDERS))
    name = words.FILES.fresh(draw)
    draw.put("cloud", name, name=name, text=f"code {new_number(draw)}")


@_fills
def food(draw: Draw) -> None:
    for _ in range(2):
        things.new_restaurant(draw)


@_fills
def health(draw: Draw) -> None:
    for day in DAYS:
        draw.put("steps", day, count=draw.fresh(range(3000, 10000, 100)))
    for _ in _few(draw, 1):
        draw.add("workouts", sport=words.SPORTS.fresh(draw), day=draw.pick(DAYS), minutes=draw.rng.randrange(15, 95, 5))
    for name in words.PILLS.several(draw, 4):
        draw.put("pills", name, doses=draw.rng.randint(0, 1))


@_fills
def home(draw: Draw) -> None:
    for name in words.DEVICES.several(draw, 4):
        draw.put("devices", name, on=draw.pick([True, False]), hung=False)
    draw.put("house", "heating", value=draw.rng.randint(17, 25))


@_fills
def mail(draw: Draw) -> None:
    for _ in _few(draw, 3):
        new_mail(draw)


@_fills
def maps(draw: Draw) -> None:
    for kind in words.PLACE_KINDS.several(draw, 2):
        for _ in range(3):
            things.new_place(draw, kind)


@_fills
def messages(draw: Draw) -> None:
    for _ in range(2):
        draw.add("messages", number=new_number(draw), text=words.MESSAGES.fresh(draw), outgoing=False, at=0)


@_fills
def music(draw: Draw) -> None:
    artists, songs = words.LAST_NAMES.several(draw, 2), words.SONGS.several(draw, 7)
    for index, song in enumerate(songs):
        draw.put("songs", song, artist=artists[index % 2])
    for name in words.PLAYLISTS.several(draw, 2):
        draw.put("playlists", name, name=name)
        for song in draw.rng.sample(songs, 2):
            draw.add("tracks", playlist=name, song=song)


@_fills
def notes(draw: Draw) -> None:
    for _ in _few(draw, 2):
        draw.add("notes", title=words.TITLES.fresh(draw), text=words.CHORES.pick(draw))


@_fills
def photos(draw: Draw) -> None:
    for _ in _few(draw, 5):
        draw.add("photos", subject=words.SIGHTS.fresh(draw), day=draw.pick(DAYS), starred=False, album="")


@_fills
def rides(draw: Draw) -> None:
    for car, price in zip(things.CARS, sorted(a_price(draw) for _ in things.CARS), strict=True):
        draw.put("fares", car, price=price)
    draw.add("rides", address=things.an_address(draw), car=draw.pick(things.CARS), status="finished", stars=0, tip=0)


@_fills
def settings(draw: Draw) -> None:
    draw.put("settings", "location", value=True)
    draw.put("settings", "battery", value=draw.rng.randint(21, 99))


@_fills
def shop(draw: Draw) -> None:
    for good in words.GOODS.several(draw, 2):
        for _ in range(3):
            things.new_product(draw, good)
    for good in words.GOODS.several(draw, 3):
        draw.add("orders", item=f"{words.BRANDS.pick(draw)} {good}", count=1, status=draw.pick(["placed", "delivered"]))


@_fills
def todos(draw: Draw) -> None:
    for _ in _few(draw, 2):
        draw.add("todos", text=words.CHORES.fresh(draw), day=draw.pick(DAYS), done=False)


@_fills
def travel(draw: Draw) -> None:
    for _ in range(2):
        things.new_destination(draw)
    for day in sorted(draw.rng.sample(DAYS, 2), key=DAYS.index):
        draw.add("trips", city=words.CITIES.fresh(draw), day=day, time=a_time(draw), seat="", checked_in=False)


@_fills
def wallet(draw: Draw) -> None:
    for account in ("checking", "savings"):
        draw.put("accounts", account, balance=draw.rng.randrange(400, 1000, 10))
    for name in words.BILLS.several(draw, 3):
        draw.put("bills", name, amount=a_price(draw), paid=draw.pick([True, False]))
    for _ in range(2):
        draw.add("payments", number=new_number(draw), amount=a_price(draw))


@_fills
def weather(draw: Draw) -> None:
    for day in DAYS:
        sky, sunset = (
            draw.pick(["rain", words.SKIES.pick(draw)]),
            f"{draw.rng.randint(17, 20)}:{draw.rng.randint(10, 59)}",
        )
        draw.put("forecast", day, sky=sky, degrees=draw.rng.randint(5, 30), sunset=sunset)
    for name in words.CITIES.several(draw, 2):
        things.new_city(draw, name)
