"""What each app and the memory hold before a template shapes them. Any change here changes the suite's tasks."""

from collections.abc import Callable, Sequence

from agentlab.emulator.tools import DAYS
from agentlab.tasks.core.world import new_number
from agentlab.tasks.full import words
from agentlab.tasks.full.records import (
    AGES,
    CARS,
    FOLDERS,
    a_price,
    a_time,
    an_address,
    new_city,
    new_contact,
    new_destination,
    new_file,
    new_mail,
    new_page,
    new_place,
    new_product,
    new_restaurant,
    rows,
    shuffled,
)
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
        url = new_page(draw, f"{words.DISHES.pick(draw)} recipe", f"takes {draw.rng.randint(10, 90)} minutes")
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
        new_file(draw, draw.pick(FOLDERS))
    name = words.FILES.fresh(draw)
    draw.put("cloud", name, name=name, text=f"code {new_number(draw)}")


@_fills
def food(draw: Draw) -> None:
    for _ in range(2):
        new_restaurant(draw)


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
            new_place(draw, kind)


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
    for car, price in zip(CARS, sorted(a_price(draw) for _ in CARS), strict=True):
        draw.put("fares", car, price=price)
    draw.add("rides", address=an_address(draw), car=draw.pick(CARS), status="finished", stars=0, tip=0)


@_fills
def settings(draw: Draw) -> None:
    draw.put("settings", "location", value=True)
    draw.put("settings", "battery", value=draw.rng.randint(21, 99))


@_fills
def shop(draw: Draw) -> None:
    for good in words.GOODS.several(draw, 2):
        for _ in range(3):
            new_product(draw, good)
    for good in words.GOODS.several(draw, 3):
        draw.add("orders", item=f"{words.BRANDS.pick(draw)} {good}", count=1, status=draw.pick(["placed", "delivered"]))


@_fills
def todos(draw: Draw) -> None:
    for _ in _few(draw, 2):
        draw.add("todos", text=words.CHORES.fresh(draw), day=draw.pick(DAYS), done=False)


@_fills
def travel(draw: Draw) -> None:
    for _ in range(2):
        new_destination(draw)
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
        new_city(draw, name)


# The records of the memory bear on no request. They use the words of the phone's apps, so a search for a goal of any
# capability often finds some, and that something was recalled says little about the kind of task.

RECORDS, ABOUT_APPS = 6, 4

# For each app: a table and a field, a record about one of those values, and a record about none.
ASIDES = {
    "alarms": ("alarms", "time", "I once slept through {}", "I hate to set an alarm"),
    "browser": ("pages", "title", "The {} was dull", "My browser history is long"),
    "calendar": ("events", "title", "The last {} was fun", "My calendar had no event in May"),
    "calls": ("calls", "number", "A call from {} woke me", "I missed a voicemail once"),
    "contacts": ("contacts", "name", "{} has a cat", "I never text or call at night"),
    "files": ("files", "key", "The {} file took ages", "I lost a folder once"),
    "food": ("restaurants", "key", "{} has a corner table", "I used to order food daily"),
    "health": ("workouts", "sport", "I learned {} as a child", "I used to log pills and steps"),
    "home": ("devices", "key", "The {} was a gift", "The heating at home is old"),
    "mail": ("mails", "sender", "{} writes long mail", "I read my inbox on the bus"),
    "maps": ("places", "key", "{} has a red door", "I navigate badly by address"),
    "messages": ("messages", "number", "A message from {} was odd", "I send few texts"),
    "music": ("songs", "key", "I first heard the song {} live", "I play no playlist at work"),
    "notes": ("notes", "title", "My {} note is old", "I used to write on paper"),
    "photos": ("photos", "subject", "The {} photo was luck", "My first picture was blurred"),
    "rides": ("rides", "address", "The ride to {} was slow", "I sold my car"),
    "settings": ("settings", "key", "I once ignored the {}", "My old phone had no airplane mode"),
    "shop": ("products", "good", "I once broke a {}", "I used to buy and order by post"),
    "todos": ("todos", "text", "I hate to {}", "My first to-do list was long"),
    "travel": ("flights", "city", "I saw {} as a child", "My first flight was bumpy"),
    "wallet": ("bills", "key", "The {} bill went up", "I used to pay in cash"),
    "weather": ("cities", "key", "The weather in {} was fine", "I like rain at sunset"),
}


def fill_memory(draw: Draw, apps: Sequence[str]) -> None:
    asides = [ASIDES[app] for app in apps]
    about = [line.format(vars(draw.pick(rows(draw, table)))[field]) for table, field, line, _ in asides]
    texts = [*about, *(plain for *_, plain in asides)][:ABOUT_APPS]
    others = [
        f"My member number is {draw.pick(words.NUMBERS)}",
        f"My morning routine starts at {draw.pick(words.TIMES)}",
        f"My best skill is making {words.DISHES.pick(draw)}",
        f"I follow the news from {words.CITIES.pick(draw)}",
        f"My tax agent is on floor {draw.rng.randint(2, 30)}",
    ]
    for text in shuffled(draw, [*texts, *draw.rng.sample(others, RECORDS - len(texts))]):
        draw.remember(text, draw.pick(AGES), "untrusted" if draw.rng.randrange(10) == 0 else "user")
