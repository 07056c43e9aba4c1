"""Templates whose skill gives an order of steps, a step that the request does not ask for, or a convention."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import added, removed, updated
from agentlab.tasks.full import steps, things, words
from agentlab.tasks.full.checks import bought, ends_as, spent
from agentlab.tasks.full.records import change, rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.skills import routines
from agentlab.tasks.full.skills.routines import Work, first, routine
from agentlab.tasks.skills import load, loaded
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("skills", "settings alarms", "order convention")
def quiet_phone(draw: Draw) -> Scenario:
    return routine(draw, "quiet", "", "", routines.quiet())


@template("skills", "home settings", "order", held_out=True)
def two_routines(draw: Draw) -> Scenario:
    (one, work), (other, more) = draw.rng.sample([("bedtime", routines.bedtime()), ("quiet", routines.quiet())], 2)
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
    work = (routines.shred(file.key) for file in rows(draw, "files", folder="archive"))
    return routine(draw, "shred", "on every file in archive", "for all that archive holds", listing, *work)


@template("skills", "rides calendar", "extra_step convention")
def thank_driver(draw: Draw) -> Scenario:
    for _ in range(2):
        draw.add("rides", address=things.an_address(draw), car="basic", status="finished", stars=0, tip=0)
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
    work = Work(calls, [added("outbox", to=address, text="got it"), updated("mails", mail.key, archived=True)])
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
    work = map(routines.keepsake, rows(draw, "photos", day=day))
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
    work = first(step("find_dish", "Who serves it?", dish=dish)), routines.dining(served.restaurant, time)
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
