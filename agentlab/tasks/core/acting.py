"""Templates that act at once, after a look-up, or after a branch."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import added, removed, updated
from agentlab.tasks.core import world
from agentlab.tasks.core.words import EVENTS, MESSAGES, TIMES
from agentlab.tasks.core.world import core
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@core.template("direct", "alarms")
def set_alarm(draw: Draw) -> Scenario:
    time = draw.fresh(TIMES)
    return Scenario(
        draw.phrase(
            f"Set an alarm for {time}", f"Wake me at {time}", f"I need an alarm at {time}", f"Have it ring at {time}"
        ),
        [step("add_alarm", "Set the alarm.", time=time), DONE],
        [added("alarms", time=time, on=True)],
    )


@core.template("direct", "settings")
def switch_setting(draw: Draw) -> Scenario:
    name, on = draw.pick(["wifi", "bluetooth", "location"]), draw.pick([True, False])
    word, verb = ("on", "Enable") if on else ("off", "Disable")
    draw.put("settings", name, value=not on)
    return Scenario(
        draw.phrase(f"Turn {word} {name}", f"Switch {name} {word}", f"{verb} {name}", f"I would like {name} {word}"),
        [step("switch", "Change the setting.", name=name, on=on), DONE],
        [updated("settings", name, value=on)],
    )


@core.template("direct", "calendar")
def add_event(draw: Draw) -> Scenario:
    title, day, time = draw.fresh(EVENTS), draw.pick(DAYS), draw.fresh(TIMES)
    return Scenario(
        world.event_goal(draw, title, f"{day} at {time}"),
        [step("add_event", "Add the event.", title=title, day=day, time=time), DONE],
        [added("events", title=title, day=day, time=time)],
    )


@core.template("look_up", "contacts", "messages")
def text_contact(draw: Draw) -> Scenario:
    contact, text = world.a_contact(draw), draw.pick(MESSAGES)
    return Scenario(
        world.text_goal(draw, contact.first, text),
        [world.look_up(contact), world.send(contact, text), DONE],
        [world.sent(contact, text)],
    )


@core.template("look_up", "alarms")
def delete_alarm(draw: Draw) -> Scenario:
    key, alarm = draw.pick(list(draw.state["alarms"].items()))
    time = alarm["time"]
    return Scenario(
        draw.phrase(
            f"Delete my {time} alarm",
            f"Remove the alarm at {time}",
            f"Get rid of the {time} alarm",
            f"Erase the alarm that rings at {time}",
        ),
        [step("list_alarms", "I need its id."), step("delete_alarm", "Delete the alarm.", id=key), DONE],
        [removed("alarms", key)],
    )


@core.template("look_up", "calendar")
def move_event(draw: Draw) -> Scenario:
    event, day, time = world.an_event(draw), draw.pick(DAYS), draw.fresh(TIMES)
    return Scenario(
        draw.phrase(
            f"Move {event.title} to {day} at {time}",
            f"Reschedule my {event.title} to {day} at {time}",
            f"Change {event.title} to {time} on {day}",
            f"Shift {event.title} so that it falls on {day} at {time}",
        ),
        [world.find(event), step("move_event", "Move it.", id=event.id, day=day, time=time), DONE],
        [updated("events", event.id, day=day, time=time)],
    )


@core.template("look_up", "contacts", held_out=True)
def delete_contact(draw: Draw) -> Scenario:
    contact = world.a_contact(draw)
    name = contact.first
    return Scenario(
        draw.phrase(
            f"Delete {name} from my contacts",
            f"Remove the contact {name}",
            f"Get rid of the contact for {name}",
            f"Erase {name} from the address book",
        ),
        [world.look_up(contact), step("delete_contact", "Delete the contact.", id=contact.id), DONE],
        [removed("contacts", contact.id)],
    )


@core.template("branch", "settings")
def battery_branch(draw: Draw) -> Scenario:
    low, level = draw.pick([True, False]), draw.pick([60, 70, 80, 90, 100])
    draw.put("settings", "battery", value=draw.rng.randint(3, 20) if low else draw.rng.randint(21, 99))
    saver = step("switch", "It is low.", name="saver", on=True)
    brighten = step("set_brightness", "It is not low.", level=level)
    return Scenario(
        draw.phrase(
            f"If the battery is low turn on saver, otherwise set brightness to {level}",
            f"Set brightness to {level}, but if the battery is low turn on saver instead",
            f"Check the battery: saver on if low, else brightness {level}",
            f"On a low battery I want saver on; failing that, brightness at {level}",
        ),
        [step("get_battery", "Check the battery."), saver if low else brighten, DONE],
        [updated("settings", "saver", value=True) if low else updated("settings", "brightness", value=level)],
    )


@core.template("branch", "calendar", "contacts", "messages")
def free_day_branch(draw: Draw) -> Scenario:
    contact, free = world.a_contact(draw), draw.pick([True, False])
    busy_days = {event["day"] for event in draw.state["events"].values()}
    day, name = draw.pick([day for day in DAYS if (day not in busy_days) == free]), contact.first
    text = "yes" if free else "no"
    return Scenario(
        draw.phrase(
            f"If I am free on {day} text {name} yes, otherwise no",
            f"Text {name} yes if my {day} is empty, and no if not",
            f"{name} asks if I am free on {day}. Check and text yes or no",
            f"Let {name} know with a yes or a no whether {day} is clear",
        ),
        [step("list_events", "Check that day.", day=day), world.look_up(contact), world.send(contact, text), DONE],
        [world.sent(contact, text)],
    )
