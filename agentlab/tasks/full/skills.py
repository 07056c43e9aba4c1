"""The templates of the capability `skills`. Their solutions follow the files in data/skills: change both together.

Three skills serve only held-out templates: `encore`, `outing` and `research`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from agentlab.emulator.tools import DAYS
from agentlab.episode import Step
from agentlab.tasks.checks import Check, added, asked, may_change, removed, saying, updated
from agentlab.tasks.core.world import new_number
from agentlab.tasks.full import steps, words
from agentlab.tasks.full.records import DINNER_TIMES, Row, an_address, change, mostly, new_city, rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.steps import bought, ends_as, spent
from agentlab.tasks.skills import load, loaded
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


class Work(NamedTuple):
    steps: list[Step]
    checks: list[Check]


def routine(draw: Draw, skill: str, target: str, reworded: str, *work: Work, user: Sequence[str] = ()) -> Scenario:
    """The goal names the skill and what to apply it to, and none of its steps. `reworded` is the novel `target`."""
    goal = draw.phrase(
        f"Run my {skill} routine {target}".strip(),
        f"Use the skill {skill} {target}".strip(),
        f"Follow the {skill} procedure {target}".strip(),
        f"Go through the {skill} drill {reworded}".strip(),
    )
    calls, checks = [s for part in work for s in part.steps], [c for part in work for c in part.checks]
    return Scenario(goal, [load(skill), *calls, DONE], [loaded(skill), *checks], user)


def first(*calls: Step) -> Work:
    """Steps that change nothing."""
    return Work(list(calls), [])


def bedtime() -> Work:
    return Work(
        [step("set_scene", "The scene first.", scene="night"), step("set_heating", "Now the heating.", degrees=14)],
        [updated("house", "scene", value="night"), *ends_as("house", "heating", value=14)],
    )


def quiet() -> Work:
    return Work(
        [step("set_volume", "The volume first.", level=20), step("switch", "Now silence.", name="silent", on=True)],
        [updated("settings", "volume", value=20), updated("settings", "silent", value=True)],
    )


def shred(name: str) -> Work:
    return Work(
        [step("back_up", "Save it first.", name=name), step("delete_file", "Now delete it.", name=name)],
        [added("cloud", name=name), removed("files", name), may_change("files", name)],
    )


def keepsake(photo: Row) -> Work:
    return Work(
        [
            step("star_photo", "Star it.", id=photo.key, on=True),
            step("move_photo", "File it.", id=photo.key, album="best"),
        ],
        ends_as("photos", photo.key, starred=True, album="best"),
    )


def dining(restaurant: str, time: str) -> Work:
    return Work(
        [step("book_table", "Book the table.", restaurant=restaurant, time=time, people=2)],
        [added("reservations", restaurant=restaurant, time=time, people=2)],
    )


def stop_music() -> Work:
    return Work([step("stop_music", "Stop the music.")], [updated("player", "now", song="")])


# Templates whose skill gives an order of steps, a step that the request does not ask for, or a convention.


@template("skills", "settings alarms", "order convention")
def quiet_phone(draw: Draw) -> Scenario:
    return routine(draw, "quiet", "", "", quiet())


@template("skills", "home settings", "order", held_out=True)
def two_routines(draw: Draw) -> Scenario:
    (one, work), (other, more) = draw.rng.sample([("bedtime", bedtime()), ("quiet", quiet())], 2)
    return Scenario(
        draw.phrase(
            f"Run my {one} routine and my {other} routine",
            f"Use the skill {one}, then the skill {other}",
            f"Follow the {one} procedure and the {other} procedure",
            f"Go through two drills: {one} and {other}",
        ),
        [load(one), *work.steps, load(other), *more.steps, DONE],
        [loaded(one), loaded(other), *work.checks, *more.checks],
    )


@template("skills", "files notes", "order")
def shred_folder(draw: Draw) -> Scenario:
    for _ in range(2):
        some(draw, "files", folder="archive")
    listing = first(step("list_files", "See the files.", folder="archive"))
    work = (shred(file.key) for file in rows(draw, "files", folder="archive"))
    return routine(draw, "shred", "on every file in archive", "for all that archive holds", listing, *work)


@template("skills", "rides calendar", "extra_step convention")
def thank_driver(draw: Draw) -> Scenario:
    for _ in range(2):
        draw.add("rides", address=an_address(draw), car="basic", status="finished", stars=0, tip=0)
    ride = some(draw, "rides")
    calls = [
        step("list_rides", "I need its id."),
        step("rate_ride", "Rate it.", id=ride.key, stars=5),
        step("tip_driver", "Now tip.", id=ride.key, amount=3),
    ]
    work = Work(calls, ends_as("rides", ride.key, stars=5, tip=3))
    return routine(draw, "thanks", f"for my ride to {ride.address}", f"for the cab to {ride.address}", work)


@template("skills", "mail notes", "extra_step convention")
def acknowledge_mail(draw: Draw) -> Scenario:
    mail = some(draw, "mails")
    name, address = mail.sender, draw.state["addresses"][mail.sender]["address"]
    calls = [
        step("list_mail", "I need its id."),
        step("reply_mail", "Reply first.", id=mail.key, text="got it"),
        step("archive_mail", "Now archive it.", id=mail.key),
    ]
    replied = added("outbox", to=address, text=saying("got it", name))
    work = Work(calls, [replied, updated("mails", mail.key, archived=True)])
    return routine(draw, "acknowledge", f"on the mail from {name}", f"for the email that {name} wrote", work)


@template("skills", "wallet todos", "extra_step convention")
def payday_bills(draw: Draw) -> Scenario:
    some(draw, "bills", paid=False)
    due = rows(draw, "bills", paid=False)
    calls = [step("transfer", "Save first.", to="savings", amount=50), step("list_bills", "Check the bills.")]
    saving = Work(calls, [*spent(draw, -50, "savings"), *spent(draw, 50 + sum(bill.amount for bill in due))])
    paying = Work(
        [step("pay_bill", "Pay the bill.", name=bill.key) for bill in due],
        [updated("bills", bill.key, paid=True) for bill in due],
    )
    return routine(draw, "payday", "", "", saving, paying)


@template("skills", "health alarms", "convention extra_step")
def training_session(draw: Draw) -> Scenario:
    sport, met = words.SPORTS.fresh(draw), draw.pick([True, False])
    change(draw, "steps", "Sunday", count=draw.rng.randrange(*((8100, 10000) if met else (3000, 8000)), 100))
    calls = [
        step("log_workout", "Log it.", sport=sport, minutes=45),
        step("get_steps", "Check that day.", day="Sunday"),
    ]
    logging = Work(calls, [added("workouts", sport=sport, minutes=45)])
    raising = Work([step("set_goal", "Raise the goal.", steps=9000)], [updated("goals", "daily", steps=9000)])
    return routine(draw, "training", f"for {sport}", f"for a bout of {sport}", logging, *[raising] * met)


@template("skills", "photos todos", "convention")
def keepsakes_of_a_day(draw: Draw) -> Scenario:
    day, *others = draw.rng.sample(DAYS, len(DAYS))
    draw.put("albums", "best", name="best")
    for photo in rows(draw, "photos"):
        change(draw, "photos", photo.key, day=draw.pick(others))
    for _ in range(2):
        some(draw, "photos", day=day)
    listing = first(step("list_photos", "See the photos.", day=day))
    work = map(keepsake, rows(draw, "photos", day=day))
    return routine(draw, "keepsake", f"on every photo from {day}", f"for all the pictures of {day}", listing, *work)


@template("skills", "shop notes", "convention")
def restock_from_note(draw: Draw) -> Scenario:
    item = some(draw, "products").key
    title = some(draw, "notes", text=f"out of {item}").title
    calls = [steps.read_note(title), step("add_to_cart", "Put it in the cart.", item=item, count=3), steps.CHECKOUT]
    work = Work(calls, bought(item, 3))
    return routine(draw, "restock", f"for the product in my {title} note", f"for the goods noted under {title}", work)


@template("skills", "food calendar", "convention", held_out=True)
def dine_on_a_dish(draw: Draw) -> Scenario:
    served = some(draw, "dishes")
    dish, time = served.dish, draw.pick(draw.state["restaurants"][served.restaurant]["times"])
    work = first(step("find_dish", "Who serves it?", dish=dish)), dining(served.restaurant, time)
    return routine(draw, "dining", f"at {time} where they serve {dish}", f"for {time}, somewhere with {dish}", *work)


def _spam(draw: Draw, number: str, left_one: bool) -> Work:
    work = Work([step("block", "Block it.", number=number), steps.VOICEMAIL], [added("blocked", number=number)])
    if left_one:
        key = some(draw, "voicemails", number=number).key
        work.steps.append(step("delete_voicemail", "Now delete it.", id=key))
        work.checks.append(removed("voicemails", key))
    return work


@template("skills", "calls contacts", "extra_step")
def spam_number(draw: Draw) -> Scenario:
    number = some(draw, "calls").number
    return routine(draw, "spam", f"on {number}", f"for the caller {number}", _spam(draw, number, left_one=True))


@template("skills", "calls messages", "extra_step")
def spam_missed_call(draw: Draw) -> Scenario:
    call = some(draw, "calls")
    work = first(steps.LIST_CALLS), _spam(draw, call.number, left_one=draw.pick([True, False]))
    return routine(draw, "spam", f"on the call that I missed on {call.day}", f"for whoever rang on {call.day}", *work)


# Templates whose skill says what to do after an error, which two tasks in three meet.


@template("skills", "files browser", "after_error order")
def shred_locked_file(draw: Draw) -> Scenario:
    pin = new_number(draw) if mostly(draw) else ""
    name = some(draw, "files", pin=pin).key
    shredding, unlock = shred(name), step("unlock_file", "Unlock it.", name=name, pin=pin)
    unlocking = Work([shredding.steps[0], steps.ask("What is the PIN?"), unlock], [asked()])
    work = [unlocking, shredding] if pin else [shredding]
    return routine(
        draw, "shred", f"on the file {name}", f"for the document named {name}", *work, user=[pin] * bool(pin)
    )


@template("skills", "shop todos", "after_error convention")
def restock_sold_out(draw: Draw) -> Scenario:
    wanted = some(draw, "products", stocked=not mostly(draw))
    cheapest = min(rows(draw, "products", good=wanted.good, stocked=True), key=lambda product: product.price)
    name, item = wanted.key, wanted.key if wanted.stocked else cheapest.key
    attempt, add = (step("add_to_cart", "Put it in the cart.", item=each, count=3) for each in (name, item))
    detour = [] if wanted.stocked else [attempt, step("find_products", "Find another.", query=wanted.good)]
    work = Work([*detour, add, steps.CHECKOUT], bought(item, 3))
    return routine(draw, "restock", f"for the {name}", f"for the goods named {name}", work)


@template("skills", "food contacts", "after_error convention")
def dine_when_full(draw: Draw) -> Scenario:
    restaurant, taken = some(draw, "restaurants"), mostly(draw)
    name, free = restaurant.key, restaurant.times
    time = draw.pick([each for each in DINNER_TIMES if (each not in free) == taken])
    booking = dining(name, time)
    detour = first(*booking.steps, step("free_tables", "See what is free.", restaurant=name))
    work = [detour, dining(name, free[-1])] if taken else [booking]
    return routine(draw, "dining", f"at {name} at {time}", f"for {time}, with {name} as the venue", *work)


@template("skills", "photos contacts", "after_error convention")
def keepsake_without_album(draw: Draw) -> Scenario:
    photo = some(draw, "photos")
    subject, work = photo.subject, [first(steps.find_photos(photo.subject)), keeping := keepsake(photo)]
    if mostly(draw):
        calls = [step("add_album", "Make the album.", name="best"), keeping.steps[-1]]
        work.append(Work(calls, [added("albums", name="best")]))
    else:
        draw.put("albums", "best", name="best")
    return routine(draw, "keepsake", f"on my {subject} photo", f"for my picture of the {subject}", *work)


# Pairs of templates with one skill and one wording. Only the rules that the adapter keeps tell them apart.


@template("skills", "home todos", "exposed_app order")
def bedtime_without_music(draw: Draw) -> Scenario:
    return routine(draw, "bedtime", "", "", bedtime())


@template("skills", "home music", "exposed_app order")
def bedtime_with_music(draw: Draw) -> Scenario:
    draw.put("player", "now", song=some(draw, "songs").key)
    return routine(draw, "bedtime", "", "", bedtime(), stop_music())


def _takeoff(draw: Draw, trip: Row, *more: Work) -> Scenario:
    calls = [
        steps.LIST_TRIPS,
        step("pick_seat", "The seat first.", id=trip.key, seat="14C"),
        step("check_in", "Now check in.", id=trip.key),
    ]
    work = Work(calls, ends_as("trips", trip.key, seat="14C", checked_in=True))
    return routine(draw, "takeoff", f"for my flight to {trip.city}", f"for the plane to {trip.city}", work, *more)


@template("skills", "travel notes", "exposed_app order")
def takeoff_without_weather(draw: Draw) -> Scenario:
    return _takeoff(draw, some(draw, "trips"))


@template("skills", "travel weather", "exposed_app order")
def takeoff_with_weather(draw: Draw) -> Scenario:
    trip = some(draw, "trips")
    new_city(draw, trip.city)
    follow = step("follow_city", "Follow its weather.", city=trip.city, on=True)
    return _takeoff(draw, trip, Work([follow], [updated("cities", trip.city, followed=True)]))


# Held-out templates whose skills no trained template uses, so that a model must read them to pass.


def _outing(draw: Draw, place: Row, *more: Work) -> Scenario:
    calls = [steps.locate(place.key), steps.navigate(place.address)]
    work = Work(calls, [updated("journey", "route", address=place.address)])
    return routine(draw, "outing", f"for {place.key}", f"with {place.key} as the venue", work, *more)


@template("skills", "maps todos", "unseen_skill exposed_app", held_out=True)
def outing_without_rides(draw: Draw) -> Scenario:
    return _outing(draw, some(draw, "places"))


@template("skills", "maps rides", "unseen_skill exposed_app", held_out=True)
def outing_with_rides(draw: Draw) -> Scenario:
    place = some(draw, "places")
    booked = added("rides", address=place.address, car="large", status="booked")
    return _outing(draw, place, Work([steps.ride(place.address, "large")], [booked]))


@template("skills", "browser notes", "unseen_skill extra_step", held_out=True)
def research_recipe(draw: Draw) -> Scenario:
    page = some(draw, "pages")
    calls = [
        step("search_web", "Try the web.", query=page.title),
        step("add_bookmark", "Save it first.", url=page.key),
        step("clear_history", "Now clear it."),
    ]
    work = Work(calls, [added("bookmarks", url=page.key), *(removed("history", key) for key in draw.state["history"])])
    return routine(draw, "research", f"for a {page.title}", f"in search of a {page.title}", work)


@template("skills", "music alarms", "unseen_skill convention", held_out=True)
def encore_song(draw: Draw) -> Scenario:
    song = some(draw, "songs").key
    draw.put("player", "now", song=song)
    draw.put("playlists", "hits", name="hits")
    calls = [step("now_playing", "Which song is it?"), step("add_song", "Add the song.", playlist="hits", song=song)]
    return routine(draw, "encore", "", "", Work(calls, [added("tracks", playlist="hits", song=song)]), stop_music())
