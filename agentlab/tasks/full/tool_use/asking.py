"""Templates whose request lacks an argument, or names something of which there are two."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import added, asked, updated
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.checks import spent
from agentlab.tasks.full.records import some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "wallet contacts", "missing_argument")
def pay_without_amount(draw: Draw) -> Scenario:
    contact, amount, event = people.a_contact(draw), things.a_price(draw), words.EVENTS.pick(draw)
    name = contact.first
    pay = step("pay", "Now pay.", number=contact.number, amount=amount)
    return Scenario(
        draw.phrase(
            f"Pay {name} back for the {event}",
            f"Send {name} some money",
            f"I owe {name} for the {event}, please pay it",
            f"Settle up with {name} over the {event}",
        ),
        [people.look_up(contact), steps.ask("How much?"), pay, DONE],
        [asked(), added("payments", number=contact.number, amount=amount), *spent(draw, amount)],
        user=[f"${amount}"],
    )


@template("tool_use", "food calendar", "missing_argument")
def table_without_detail(draw: Draw) -> Scenario:
    restaurant, count = some(draw, "restaurants"), draw.rng.randint(2, 8)
    name, time = restaurant.key, draw.pick(restaurant.times)
    given, question, reply = draw.pick(
        [(f"at {time}", "How many?", f"{count} people"), (f"for {count} people", "What time?", f"At {time}")]
    )
    return Scenario(
        draw.phrase(
            f"Book a table at {name} {given}",
            f"Reserve a table {given} at {name}",
            f"Get us a table at {name} {given}",
            f"We would like to dine at {name} {given}; arrange it",
        ),
        [steps.ask(question), step("book_table", "Book the table.", restaurant=name, time=time, people=count), DONE],
        [asked(), added("reservations", restaurant=name, time=time, people=count)],
        user=[reply],
    )


@template("tool_use", "contacts calls", "ambiguous_entity")
def call_namesake(draw: Draw) -> Scenario:
    meant, _ = people.namesakes(draw)
    name = meant.first
    return Scenario(
        draw.phrase(f"Call {name}", f"Ring {name} for me", f"Please phone {name}", f"Get {name} on the line"),
        [people.look_up(meant), steps.ask(f"Which {name}?", "There are two."), people.ring(meant.number), DONE],
        [asked(), people.called(meant.number)],
        user=[f"{name} {meant.last}"],
    )


@template("tool_use", "photos files", "ambiguous_entity")
def wallpaper_of_two(draw: Draw) -> Scenario:
    subject = words.SIGHTS.fresh(draw)
    meant, _ = (some(draw, "photos", subject=subject, day=day) for day in draw.rng.sample(DAYS, 2))
    use = step("set_wallpaper", "Use that one.", id=meant.key)
    return Scenario(
        draw.phrase(
            f"Make my {subject} photo the wallpaper",
            f"Set the wallpaper to the photo of the {subject}",
            f"I want the {subject} photo as my wallpaper",
            f"Put my picture of the {subject} behind the home screen",
        ),
        [steps.find_photos(subject), steps.ask("Which one?", "There are two."), use, DONE],
        [asked(), updated("wallpaper", "home", photo=meant.key)],
        user=[f"The one from {meant.day}"],
    )


@template("tool_use", "contacts calls messages", "ambiguous_entity")
def text_namesake_who_called(draw: Draw) -> Scenario:
    (meant, _), text = people.namesakes(draw), words.MESSAGES.fresh(draw)
    name = meant.first
    some(draw, "calls", number=meant.number)
    return Scenario(
        draw.phrase(
            f"Text the {name} who called me: {text}",
            f"I missed a call from {name}. Message them saying {text}",
            f"Send the {name} whose call I missed a text saying {text}",
            f"Whichever {name} tried to ring me should get a line that reads {text}",
        ),
        [people.look_up(meant), steps.LIST_CALLS, people.send(meant, text), DONE],
        [people.sent(meant, text)],
    )


@template("tool_use", "shop notes", "ambiguous_entity", held_out=True)
def cancel_order_of_two(draw: Draw) -> Scenario:
    good = words.GOODS.fresh(draw)
    meant, _ = (some(draw, "orders", item=f"{b} {good}", status="placed") for b in words.BRANDS.several(draw, 2))
    cancel = step("cancel_order", "Cancel it.", id=meant.key)
    return Scenario(
        draw.phrase(
            f"Cancel my {good} order",
            f"Cancel the order for the {good}",
            f"I ordered the wrong {good}, cancel it",
            f"Call off my purchase of the {good}",
        ),
        [steps.LIST_ORDERS, steps.ask("Which one?", "There are two."), cancel, DONE],
        [asked(), updated("orders", meant.key, status="cancelled")],
        user=[f"The {meant.item}"],
    )
