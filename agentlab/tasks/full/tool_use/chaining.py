"""Templates that carry what one call says into the next, or choose from a list."""

from agentlab.tasks.checks import added, containing, updated
from agentlab.tasks.full import people, steps
from agentlab.tasks.full.checks import bought
from agentlab.tasks.full.records import change, rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "mail todos", "chain")
def forward_and_archive(draw: Draw) -> Scenario:
    mail, name = some(draw, "mails"), some(draw, "mails").sender
    subject, address = mail.subject, draw.state["addresses"][name]["address"]
    return Scenario(
        draw.phrase(
            f"Forward the {subject} mail to {name}, then archive it",
            f"Send {name} the mail about the {subject} and archive it",
            f"Archive the {subject} mail after you forward it to {name}",
            f"Pass the {subject} email along to {name} and file it in the archive",
        ),
        [
            step("list_mail", "I need its id."),
            step("find_address", "I need the address.", name=name),
            step("forward_mail", "Forward it.", id=mail.key, to=address),
            step("archive_mail", "Archive it.", id=mail.key),
            DONE,
        ],
        [added("outbox", to=address, text=containing(mail.text)), updated("mails", mail.key, archived=True)],
    )


@template("tool_use", "music contacts messages", "chain")
def share_song(draw: Draw) -> Scenario:
    song, contact = some(draw, "songs").key, people.a_contact(draw)
    name = contact.first
    draw.put("player", "now", song=song)
    return Scenario(
        draw.phrase(
            f"Text {name} the name of this song",
            f"Message {name} which song is playing",
            f"Send {name} a text with the title of the current song",
            f"Drop {name} a line naming the track that I am hearing",
        ),
        [step("now_playing", "See what is playing."), people.look_up(contact), people.send(contact, song), DONE],
        [added("messages", number=contact.number, text=containing(song), outgoing=True)],
    )


@template("tool_use", "travel calendar alarms", "chain", held_out=True)
def flight_to_calendar(draw: Draw) -> Scenario:
    trip = some(draw, "trips")
    city, day, time = trip.city, trip.day, trip.time
    return Scenario(
        draw.phrase(
            f"Add my {city} flight to the calendar as {city}, and set an alarm for when it leaves",
            f"Schedule an event {city} for my flight there, with an alarm at the same time",
            f"Look up my trip to {city}, then add an event {city} and an alarm for its time",
            f"Pencil in {city} for when my plane there takes off, and have an alarm ring then",
        ),
        [
            steps.LIST_TRIPS,
            step("add_event", "Add the event.", title=city, day=day, time=time),
            step("add_alarm", "Set the alarm.", time=time),
            DONE,
        ],
        [added("events", title=containing(city), day=day, time=time), added("alarms", time=time, on=True)],
    )


@template("tool_use", "shop wallet", "choice")
def buy_cheapest(draw: Draw) -> Scenario:
    good = some(draw, "products").good
    offers = sorted(rows(draw, "products", good=good), key=lambda product: product.price)
    if draw.pick([True, False]):
        change(draw, "products", offers.pop(0).key, stocked=False)
    return Scenario(
        draw.phrase(
            f"Buy the cheapest {good} in stock",
            f"Order one {good}, the cheapest that is not sold out",
            f"I need a new {good}. Buy the cheapest one available",
            f"Purchase whichever {good} on hand costs least",
        ),
        [
            step("find_products", "Compare the prices.", query=good),
            step("add_to_cart", "Put it in the cart.", item=offers[0].key),
            steps.CHECKOUT,
            DONE,
        ],
        bought(offers[0].key),
    )


@template("tool_use", "maps weather", "choice branch")
def nearest_open(draw: Draw) -> Scenario:
    kind, closed = some(draw, "places").kind, draw.pick([0, 1, 1, 2])
    places = sorted(rows(draw, "places", kind=kind), key=lambda place: place.minutes)[: closed + 1]
    for place in places[:-1]:
        change(draw, "places", place.key, open=False)
    return Scenario(
        draw.phrase(
            f"Navigate to the nearest {kind} that is open",
            f"Give me directions to the closest open {kind}",
            f"Find the nearest open {kind} and start the route",
            f"Guide me to whichever {kind} is closest and not shut",
        ),
        [
            step("find_places", "See what is near.", kind=kind),
            *(steps.locate(place.key) for place in places),
            steps.navigate(places[-1].address),
            DONE,
        ],
        [updated("journey", "route", address=places[-1].address)],
    )
