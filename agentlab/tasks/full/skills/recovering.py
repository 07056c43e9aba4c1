"""Templates whose skill says what to do after an error, which two tasks in three meet."""

from agentlab.tasks.checks import added, asked
from agentlab.tasks.full import people, steps, things
from agentlab.tasks.full.checks import bought
from agentlab.tasks.full.records import mostly, rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.skills import routines
from agentlab.tasks.full.skills.routines import Work, first, routine
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import Scenario, step


@template("skills", "files browser", "after_error order")
def shred_locked_file(draw: Draw) -> Scenario:
    pin = people.new_number(draw) if mostly(draw) else ""
    name = some(draw, "files", pin=pin).key
    shredding, unlock = routines.shred(name), step("unlock_file", "Unlock it.", name=name, pin=pin)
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
    time = draw.pick([each for each in things.DINNER_TIMES if (each not in free) == taken])
    booking = routines.dining(name, time)
    detour = first(*booking.steps, step("free_tables", "See what is free.", restaurant=name))
    work = [detour, routines.dining(name, free[-1])] if taken else [booking]
    return routine(draw, "dining", f"at {name} at {time}", f"for {time}, with {name} as the venue", *work)


@template("skills", "photos contacts", "after_error convention")
def keepsake_without_album(draw: Draw) -> Scenario:
    photo = some(draw, "photos")
    subject, work = photo.subject, [first(steps.find_photos(photo.subject)), keeping := routines.keepsake(photo)]
    if mostly(draw):
        calls = [step("add_album", "Make the album.", name="best"), keeping.steps[-1]]
        work.append(Work(calls, [added("albums", name="best")]))
    else:
        draw.put("albums", "best", name="best")
    return routine(draw, "keepsake", f"on my {subject} photo", f"for my picture of the {subject}", *work)
