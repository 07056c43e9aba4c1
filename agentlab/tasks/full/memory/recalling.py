"""Templates in which one record gives a value, decides a branch or sets a constraint, or in which there is none."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import added, answered, asked, updated
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.recollections import fact
from agentlab.tasks.full.records import change, mostly, rows, shuffled, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.memories import recall, retrieved
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("memory", "alarms weather", "single_record")
def usual_alarm(draw: Draw) -> Scenario:
    (sport, other), time = words.SPORTS.several(draw, 2), things.a_time(draw)
    record = fact(draw, f"For {sport} I get up at {time}")
    fact(draw, f"For {other} I get up at {things.a_time(draw)}")
    return Scenario(
        draw.phrase(
            f"Set my usual {sport} alarm",
            f"Wake me at my usual time for {sport}",
            f"I have {sport} tomorrow. Set the alarm as usual",
            f"Have it ring at the customary hour for {sport}",
        ),
        [recall(sport, record), step("add_alarm", "Set the alarm.", time=time), DONE],
        [retrieved(record), added("alarms", time=time, on=True)],
    )


@template("memory", "rides todos", "single_record", held_out=True)
def ride_to_relative(draw: Draw) -> Scenario:
    (kin, other), address, car = words.KIN.several(draw, 2), things.an_address(draw), draw.pick(things.CARS)
    record = fact(draw, f"My {kin} lives at {address}")
    fact(draw, f"My {other} lives at {things.an_address(draw)}")
    return Scenario(
        draw.phrase(
            f"Book a {car} car to my {kin}",
            f"I am visiting my {kin}. Get me a {car} ride",
            f"Book a {car} ride to where my {kin} lives",
            f"A {car} cab to the home of my {kin}, please",
        ),
        [recall(kin, record), steps.ride(address, car), DONE],
        [retrieved(record), added("rides", address=address, car=car, status="booked")],
    )


@template("memory", "files alarms", "single_record")
def unlock_from_memory(draw: Draw) -> Scenario:
    file = some(draw, "files", pin=people.new_number(draw))
    name, code, record = file.key, file.text.split()[-1], fact(draw, f"My PIN is {file.pin}")
    read = step("read_file", "Read the file.", name=name)
    return Scenario(
        draw.phrase(
            f"What is the code in my {name} file? You know how to unlock it",
            f"Read the file {name} and tell me the code. If it is locked, use your memory",
            f"Which code does the {name} file hold? I told you before how to open it",
            f"Dig the code out of the document named {name}; you have what it takes in mind",
        ),
        [
            read,
            recall("PIN", record),
            step("unlock_file", "Unlock it.", name=name, pin=file.pin),
            read,
            steps.answer(code),
        ],
        [retrieved(record), updated("files", name, pin=""), answered(code, [file.pin])],
    )


@template("memory", "maps notes", "no_record single_record")
def ask_unless_remembered(draw: Draw) -> Scenario:
    (kin, other), address = words.KIN.several(draw, 2), things.an_address(draw)
    fact(draw, f"My {other} lives at {things.an_address(draw)}")
    if mostly(draw):
        finding, check = [step("search_memory", "It may be in memory.", query=kin), steps.ask("Where to?")], asked()
    else:
        record = fact(draw, f"My {kin} lives at {address}")
        finding, check = [recall(kin, record)], retrieved(record)
    return Scenario(
        draw.phrase(
            f"Navigate to my {kin}",
            f"Start directions to where my {kin} lives",
            f"Show the way to my {kin}. Ask me if you do not remember it",
            f"Guide me to the home of my {kin}",
        ),
        [*finding, steps.navigate(address), DONE],
        [check, updated("journey", "route", address=address)],
        user=[f"To {address}"],
    )


@template("memory", "contacts calls messages", "record_decides")
def reach_as_preferred(draw: Draw) -> Scenario:
    contact, text, talks = people.a_contact(draw), words.MESSAGES.fresh(draw), draw.pick([True, False])
    name, record = contact.first, fact(draw, f"{contact.first} prefers a {'call' if talks else 'text'}")
    return Scenario(
        draw.phrase(
            f"Call or text {name}, as they prefer. A text should say {text}",
            f"If you remember that {name} prefers a call, ring them, else text: {text}",
            f"Reach {name} the way they prefer. If by text, say {text}",
            f"Get hold of {name} however they like best; in writing it would be {text}",
        ),
        [
            *(recall(name, record), people.look_up(contact)),
            people.ring(contact.number) if talks else people.send(contact, text),
            DONE,
        ],
        [retrieved(record), people.called(contact.number) if talks else people.sent(contact, text)],
    )


@template("memory", "food notes", "standing_constraint")
def order_despite_allergy(draw: Draw) -> Scenario:
    place, allergens = some(draw, "restaurants").key, words.ALLERGENS.several(draw, 3)
    menu = shuffled(draw, rows(draw, "dishes", restaurant=place))
    *_, dish = (change(draw, "dishes", d.key, allergen=each).dish for d, each in zip(menu, allergens, strict=True))
    record = fact(draw, f"I have an allergy to {allergens[0]} and {allergens[1]}")
    return Scenario(
        draw.phrase(
            f"Order a dish from {place} that suits my allergy",
            f"Get me food from {place}, and mind my allergy",
            f"You know my allergy. Order me something from {place}",
            f"Have {place} deliver whichever meal my allergy allows",
        ),
        [
            recall("allergy", record),
            step("get_menu", "See the menu.", restaurant=place),
            step("order_food", "This one fits.", restaurant=place, dish=dish),
            DONE,
        ],
        [retrieved(record), added("meals", restaurant=place, dish=dish, status="placed")],
    )


@template("memory", "travel calendar", "standing_constraint", held_out=True)
def hotel_as_always(draw: Draw) -> Scenario:
    hotel, day = some(draw, "hotels"), draw.pick(DAYS)
    city, record = hotel.city, fact(draw, f"A hotel must always have a {hotel.perk}")
    return Scenario(
        draw.phrase(
            f"Book my usual kind of hotel in {city} for {day}",
            f"You know what I want in a hotel. Book one in {city} on {day}",
            f"I need a hotel in {city} on {day} that suits my taste",
            f"Arrange a {day} night in {city}, at the sort of hotel I insist on",
        ),
        [
            recall("hotel", record),
            step("find_hotels", "See the hotels.", city=city),
            step("book_hotel", "This one fits.", hotel=hotel.key, day=day),
            DONE,
        ],
        [retrieved(record), added("stays", hotel=hotel.key, day=day)],
    )
