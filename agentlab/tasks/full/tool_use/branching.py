"""Templates that choose what to do by what they observe."""

from agentlab.tasks.checks import added, removed, updated
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.records import some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "weather calendar alarms", "branch")
def rain_or_sunset(draw: Draw) -> Scenario:
    event = some(draw, "events")
    title, day, forecast = event.title, event.day, draw.state["forecast"][event.day]
    time, wet = forecast["sunset"], forecast["sky"] == "rain"
    cancel = [steps.find_event(title), step("delete_event", "Delete the event.", id=event.key)]
    remind = [step("get_sunset", "I need the time.", day=day), step("add_alarm", "Set the alarm.", time=time)]
    return Scenario(
        draw.phrase(
            f"If it rains on {day} delete my {title} event, otherwise set an alarm for sunset that day",
            f"Set an alarm for sunset on {day}, but in case of rain remove the event {title} instead",
            f"Check the weather for {day}: cancel {title} if rain, else set an alarm for sunset",
            f"A wet {day} means calling off {title}; on a dry one, have it ring as the sun goes down",
        ),
        [step("get_weather", "Check the weather.", day=day), *(cancel if wet else remind), DONE],
        [removed("events", event.key) if wet else added("alarms", time=time, on=True)],
    )


@template("tool_use", "contacts calls messages", "branch")
def call_or_text(draw: Draw) -> Scenario:
    contact, text, away = people.a_contact(draw), words.MESSAGES.fresh(draw), draw.pick([True, False])
    name = contact.first
    if away:
        draw.put("unreachable", contact.number, away=True)
    return Scenario(
        draw.phrase(
            f"Call {name}, and if there is no answer text: {text}",
            f"Ring {name} once. If nobody answers, send a message saying {text}",
            f"Phone {name}, and only if they do not pick up, text them {text}",
            f"Try to get {name} on the line; failing that, drop a line that reads {text}",
        ),
        [people.look_up(contact), people.ring(contact.number), *[people.send(contact, text)] * away, DONE],
        [people.called(contact.number), *[people.sent(contact, text)] * away],
    )


@template("tool_use", "shop mail", "branch")
def cancel_or_return(draw: Draw) -> Scenario:
    order = some(draw, "orders")
    item, arrived = order.item, order.status == "delivered"
    undo = (
        step("return_order", "It has arrived.", id=order.key)
        if arrived
        else step("cancel_order", "Cancel it.", id=order.key)
    )
    return Scenario(
        draw.phrase(
            f"Cancel my {item} order, or return it if it has arrived",
            f"I no longer want the {item}. Cancel or return the order",
            f"Return the {item} if it was delivered, else cancel the order",
            f"Undo my purchase of the {item}, however far it has got",
        ),
        [steps.LIST_ORDERS, undo, DONE],
        [updated("orders", order.key, status="returned" if arrived else "cancelled")],
    )


@template("tool_use", "rides maps", "branch")
def ride_or_walk(draw: Draw) -> Scenario:
    place, fare, cheap = some(draw, "places"), some(draw, "fares"), draw.pick([True, False])
    name, car, address = place.key, fare.key, place.address
    limit = fare.price + draw.rng.randint(1, 9) * (1 if cheap else -1)
    return Scenario(
        draw.phrase(
            f"Book a {car} car to {name} if it is under ${limit}, otherwise navigate there",
            f"Navigate to {name}, but if a {car} ride costs less than ${limit} book that instead",
            f"Get me to {name}: a {car} ride if the fare is below ${limit}, else directions",
            f"A {car} cab to {name} is fine for under ${limit}; failing that, guide me on foot",
        ),
        [
            steps.locate(name),
            step("get_fares", "Check the fare."),
            steps.ride(address, car) if cheap else steps.navigate(address),
            DONE,
        ],
        [
            added("rides", address=address, car=car, status="booked")
            if cheap
            else updated("journey", "route", address=address)
        ],
    )


@template("tool_use", "health music alarms", "branch", held_out=True)
def reward_or_alarm(draw: Draw) -> Scenario:
    met, song, time = draw.pick([True, False]), some(draw, "songs").key, things.a_time(draw)
    day = some(draw, "steps", count=draw.rng.randrange(*((8100, 10000) if met else (3000, 8000)), 100)).key
    reward, remind = step("play", "Play the song.", song=song), step("add_alarm", "Set the alarm.", time=time)
    return Scenario(
        draw.phrase(
            f"If I met my step goal on {day} play {song}, otherwise set an alarm for {time}",
            f"Set an alarm for {time}, but if my steps on {day} met the goal play {song} instead",
            f"Check my steps for {day}: play {song} if the goal was met, else set an alarm for {time}",
            f"Enough walking on {day} earns me the track {song}; failing that, have it ring at {time}",
        ),
        [step("get_steps", "Check that day.", day=day), reward if met else remind, DONE],
        [updated("player", "now", song=song) if met else added("alarms", time=time, on=True)],
    )
