"""Templates in which a result passes between sub-agents, or between one and the planner's own tools."""

from agentlab.tasks.checks import added, containing
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.checks import spent
from agentlab.tasks.full.records import some
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.sub_agent import agents
from agentlab.tasks.full.sub_agent.agents import CALENDAR, CONTACTS, MAIL, MAPS, RIDES, TRAVEL
from agentlab.tasks.sub_agents import delegate
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("sub_agent", "weather", "passed_result", sub_agents=[MAPS, RIDES])
def address_to_ride(draw: Draw) -> Scenario:
    place, car = some(draw, "places"), draw.pick(things.CARS)
    name, address = place.key, place.address
    return Scenario(
        draw.phrase(
            f"Ask the maps agent where {name} is, and have the rides agent book a {car} car there",
            f"Have the rides agent book a {car} car to {name}. The maps agent knows the address",
            f"Get me a {car} ride to {name}, using the maps agent and the rides agent",
            f"The maps agent can place {name}; the rides agent should send a {car} cab to take me",
        ),
        [
            agents.ask_where(place),
            delegate(RIDES, f"Book a {car} car to {address}", steps.ride(address, car), DONE),
            DONE,
        ],
        [added("rides", address=address, car=car, status="booked")],
    )


@template("sub_agent", "todos", "passed_result", held_out=True, sub_agents=[CALENDAR])
def event_on_the_same_day(draw: Draw) -> Scenario:
    event, title, time = some(draw, "events"), words.EVENTS.fresh(draw), things.a_time(draw)
    known, day = event.title, event.day
    add = step("add_event", "Add the event.", title=title, day=day, time=time)
    return Scenario(
        draw.phrase(
            f"Ask the calendar agent when {known} is, then have it add {title} on that day at {time}",
            f"Have the calendar agent add {title} at {time} on the day of {known}. Ask it for that day first",
            f"Using the calendar agent, find the day of {known} and schedule {title} then at {time}",
            f"The calendar agent can date {known}; it should pencil in {title} for {time} that same day",
        ),
        [agents.ask_when(event), delegate(CALENDAR, f"Add {title} on {day} at {time}", add, DONE), DONE],
        [added("events", title=title, day=day, time=time)],
    )


@template("sub_agent", "wallet", "own_and_delegated", sub_agents=[CONTACTS])
def number_to_payment(draw: Draw) -> Scenario:
    contact, amount = people.a_contact(draw), things.a_price(draw)
    name, number = contact.first, contact.number
    return Scenario(
        draw.phrase(
            f"Ask the contacts agent for the number of {name}, and pay it ${amount}",
            f"Pay {name} ${amount}. The contacts agent knows the number",
            f"Send ${amount} to {name}, using the contacts agent for the number",
            f"The contacts agent can trace {name}, who should get ${amount} from me",
        ),
        [
            delegate(CONTACTS, f"Find the number of {name}", people.look_up(contact), steps.answer(number)),
            step("pay", "Now pay.", number=number, amount=amount),
            DONE,
        ],
        [added("payments", number=number, amount=amount), *spent(draw, amount)],
    )


@template("sub_agent", "music", "own_and_delegated", sub_agents=[MAIL])
def song_to_mail(draw: Draw) -> Scenario:
    song, name = some(draw, "songs").key, some(draw, "mails").sender
    address = draw.state["addresses"][name]["address"]
    draw.put("player", "now", song=song)
    mailing = (
        step("find_address", "I need the address.", name=name),
        step("send_mail", "Send it.", to=address, text=song),
    )
    return Scenario(
        draw.phrase(
            f"See which song is playing, and have the mail agent send {name} its title",
            f"Have the mail agent tell {name} the title of the song that is playing",
            f"Mail {name} the name of this song, using the mail agent",
            f"The mail agent should let {name} know which track is on",
        ),
        [step("now_playing", "Which song is it?"), delegate(MAIL, f"Mail {name}: {song}", *mailing, DONE), DONE],
        [added("outbox", to=address, text=containing(song))],
    )


@template("sub_agent", "weather", "nested", sub_agents=[TRAVEL])
def flight_through_two_agents(draw: Draw) -> Scenario:
    flight = some(draw, "flights")
    city, event = flight.city, some(draw, "events", day=flight.day)
    title, handed = event.title, f"Book a flight to {city} on the day of {event.title}. Ask the calendar agent"
    booking = (
        step("find_flights", "See the flights.", city=city),
        step("book_flight", "Book the flight.", id=flight.key),
    )
    return Scenario(
        draw.phrase(
            f"Have the travel agent book a flight to {city} on the day of {title}. It can ask the calendar agent",
            f"I fly to {city} on the day of {title}. Tell the travel agent to book it, and to ask the calendar agent",
            f"Using the travel agent and its calendar agent, book a flight to {city} for the day of {title}",
            f"The travel agent should get me a plane to {city} on whichever day its calendar agent gives for {title}",
        ),
        [delegate(TRAVEL, handed, agents.ask_when(event), *booking, DONE), DONE],
        [added("trips", city=city, day=flight.day, seat="", checked_in=False)],
    )
