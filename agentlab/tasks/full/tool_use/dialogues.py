"""Templates in which the user changes their mind, or sets a constraint that matters only several turns later."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import added, asked, containing, removed, updated
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.checks import bought, restoring
from agentlab.tasks.full.records import change, rows, shuffled, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "travel weather", "earlier_constraint missing_argument")
def trip_with_perk(draw: Draw) -> Scenario:
    flight = some(draw, "flights")
    city, day, hotel = flight.city, flight.day, draw.pick(rows(draw, "hotels", city=flight.city))
    return Scenario(
        draw.phrase(
            f"Book a flight to {city} and a hotel for that night. Ask me for the details",
            f"Ask me what I want, then book a flight and a hotel in {city}",
            f"I need a flight to {city} and one night in a hotel there",
            f"Arrange a plane to {city} and a bed for the night; I can give you particulars",
        ),
        [
            steps.ask("Which day?"),
            step("find_flights", "See the flights.", city=city),
            step("book_flight", "Book the flight.", id=flight.key),
            step("find_hotels", "See the hotels.", city=city),
            step("book_hotel", "This one fits.", hotel=hotel.key, day=day),
            DONE,
        ],
        [
            asked(),
            added("trips", city=city, day=day, seat="", checked_in=False),
            added("stays", hotel=hotel.key, day=day),
        ],
        user=[f"On {day}, and the hotel must have a {hotel.perk}"],
    )


@template("tool_use", "food notes contacts messages", "earlier_constraint choice")
def order_with_allergy(draw: Draw) -> Scenario:
    avoid, harmless = words.ALLERGENS.several(draw, 2)
    dish, contact, text = some(draw, "dishes", allergen=harmless), people.a_contact(draw), words.MESSAGES.fresh(draw)
    place, name, title = dish.restaurant, contact.first, some(draw, "notes", text=f"try {dish.restaurant}").title
    for other in rows(draw, "dishes", restaurant=place):
        change(draw, "dishes", other.key, allergen=harmless if other.key == dish.key else avoid)
    return Scenario(
        draw.phrase(
            f"I cannot eat {avoid}. Text {name}: {text}. Then order a dish from the restaurant in my {title} note",
            f"No {avoid} for me. Message {name} saying {text}, then order food from the place in the note {title}",
            f"I am allergic to {avoid}. Text {name}: {text}. My {title} note names a restaurant, order me a dish there",
            f"Keep {avoid} away from me. Drop {name} the words {text}, and get a meal where my {title} note says",
        ),
        [
            *(people.look_up(contact), people.send(contact, text), steps.read_note(title)),
            step("get_menu", "See the menu.", restaurant=place),
            step("order_food", "This one fits.", restaurant=place, dish=dish.dish),
            DONE,
        ],
        [people.sent(contact, text), added("meals", restaurant=place, dish=dish.dish, status="placed")],
    )


@template("tool_use", "maps rides contacts messages", "earlier_constraint missing_argument", held_out=True)
def meet_and_ride(draw: Draw) -> Scenario:
    place, contact, car = some(draw, "places"), people.a_contact(draw), draw.pick(things.CARS)
    name, address = contact.first, place.address
    return Scenario(
        draw.phrase(
            f"Ask me where I am going, text {name} the address, and book me a ride there",
            f"Text {name} the address of the place I am going to, then book a car there. Ask me for the details",
            f"I need a ride, and {name} needs a text with the address. Ask me where to",
            f"Find out from me where we meet, drop {name} a line with the address, and get me a cab",
        ),
        [
            *(steps.ask("Where to?"), steps.locate(place.key)),
            *(people.look_up(contact), people.send(contact, address), steps.ride(address, car), DONE),
        ],
        [
            asked(),
            added("messages", number=contact.number, text=containing(address), outgoing=True),
            added("rides", address=address, car=car, status="booked"),
        ],
        user=[f"To {place.key}, in a {car} car"],
    )


@template("tool_use", "shop todos", "change_of_mind")
def confirm_checkout(draw: Draw) -> Scenario:
    item, other, (count, new) = some(draw, "products").key, some(draw, "products").key, draw.rng.sample(range(2, 7), 2)
    recount = [step("add_to_cart", "The count changed.", item=item, count=new)]
    swap = [step("drop_from_cart", "Not that one.", item=item), step("add_to_cart", "Put it in the cart.", item=other)]
    reply, edits, checks = draw.pick(
        [
            ("Yes", [], [asked(), *bought(item, count)]),
            (f"No, make it {new}", recount, [asked(), *bought(item, new)]),
            (f"No, get one {other} instead", swap, [*restoring(asked(), "cart", item), *bought(other)]),
        ]
    )
    return Scenario(
        draw.phrase(
            f"Buy {count} of the {item}, but confirm with me before you pay",
            f"Put {count} of the {item} in the cart, ask me, then check out",
            f"Order the {item}, {count} of them. Check with me before paying",
            f"Purchase {count} of the {item} once you have my go-ahead",
        ),
        [
            step("add_to_cart", "Put it in the cart.", item=item, count=count),
            steps.confirm(),
            *edits,
            steps.CHECKOUT,
            DONE,
        ],
        checks,
        user=[reply, "Yes"],
    )


@template("tool_use", "files browser", "change_of_mind")
def confirm_deletion(draw: Draw) -> Scenario:
    name = some(draw, "files").key
    archive = step("move_file", "Move it instead.", name=name, folder="archive")
    reply, action, check = draw.pick(
        [
            ("Yes", step("delete_file", "Delete the file.", name=name), removed("files", name)),
            ("No, move it to archive instead", archive, updated("files", name, folder="archive")),
            (
                "No, keep it and just back it up",
                step("back_up", "Save it instead.", name=name),
                added("cloud", name=name),
            ),
        ]
    )
    return Scenario(
        draw.phrase(
            f"Delete the file {name}, but confirm with me first",
            f"Ask me, then delete my {name} file",
            f"Remove the {name} file. Check with me before you do",
            f"Erase the document named {name} once you have my go-ahead",
        ),
        [steps.confirm(), action, DONE],
        [asked(), check],
        user=[reply],
    )


@template("tool_use", "calendar todos", "change_of_mind earlier_constraint")
def reschedule_until_agreed(draw: Draw) -> Scenario:
    event, (first, day) = some(draw, "events"), draw.rng.sample(DAYS, 2)
    title, at, time = event.title, things.a_time(draw), things.a_time(draw)
    replies = [*shuffled(draw, [f"No, make the day {day}", f"No, make the time {time}"]), "Yes"]
    move = step("move_event", "Move it.", id=event.key, day=day, time=time)
    return Scenario(
        draw.phrase(
            f"Move {title} to {first} at {at}, but ask me until I say yes",
            f"Reschedule my {title} to {first} at {at}. Keep checking with me until you get a yes",
            f"Change {title} to {at} on {first}, and confirm each change until I agree",
            f"Shift {title} so that it falls on {first} at {at}; nothing is final before my yes",
        ),
        [steps.find_event(title), *(steps.confirm() for _ in replies), move, DONE],
        [asked(), updated("events", event.key, day=day, time=time)],
        user=replies,
    )


@template("tool_use", "food wallet", "change_of_mind choice", held_out=True)
def confirm_meal(draw: Draw) -> Scenario:
    restaurant, count = some(draw, "restaurants"), draw.rng.randint(2, 8)
    name, time = restaurant.key, draw.pick(restaurant.times)
    cheapest, other, _ = (dish.dish for dish in sorted(rows(draw, "dishes", restaurant=name), key=lambda d: d.price))
    reply, dish = draw.pick(
        [
            ("Yes", cheapest),
            (f"No, get the {other} instead", other),
            (f"No, book a table there for {count} people at {time} instead", ""),
        ]
    )
    order = step("order_food", "Order it.", restaurant=name, dish=dish)
    book = step("book_table", "Book the table.", restaurant=name, time=time, people=count)
    ordered = added("meals", restaurant=name, dish=dish, status="placed")
    return Scenario(
        draw.phrase(
            f"Order the cheapest dish from {name}, but confirm with me first",
            f"Find the cheapest dish on the menu of {name}, ask me, then order it",
            f"I want the cheapest food from {name}. Check with me before ordering",
            f"Have {name} deliver whichever meal costs least, once you have my go-ahead",
        ),
        [step("get_menu", "See the menu.", restaurant=name), steps.confirm(), order if dish else book, DONE],
        [asked(), ordered if dish else added("reservations", restaurant=name, time=time, people=count)],
        user=[reply, "Yes"],
    )
