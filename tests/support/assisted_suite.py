"""Templates of each of the benchmark's four capabilities, on the core apps."""

from agentlab.emulator import Faults
from agentlab.emulator.tools import DAYS
from agentlab.tasks import (
    DONE,
    Scenario,
    Skill,
    Skills,
    SubAgent,
    Suite,
    added,
    answered,
    containing,
    delegate,
    forgotten,
    load,
    loaded,
    recall,
    remembered,
    retrieved,
    step,
    updated,
)
from agentlab.tasks.core import world
from agentlab.tasks.core.world import EVENTS, MESSAGES, TIMES

SKILLS = Skills(
    [
        Skill(
            "focus",
            "1",
            "Quiet the phone",
            ("switch", "add_alarm"),
            "- `switch` silent on.\n- `add_alarm` for the end.",
        ),
        Skill(
            "late",
            "1",
            "Say that you are late",
            ("send_message", "add_note"),
            "- `send_message`: running late\n- `add_note` Late.",
        ),
    ]
)
DIARY = SubAgent("calendar_agent", "calendar")
PEOPLE = SubAgent("contacts_agent", "contacts")
CLOCK = SubAgent("screen_agent", "alarms", screen=True)


def background(draw):
    world.background(draw)
    draw.remember(f"My locker code is {world.new_number(draw)}", days_ago=40)


suite = Suite("assisted", background=background, faults=Faults(transient=0.03), memory=True, skills=SKILLS)


@suite.template("tool_use", "alarms", only=True)
def changed_mind(draw):
    first, second, key = draw.fresh(TIMES), draw.fresh(TIMES), len(draw.state["alarms"]) + 1
    return Scenario(
        f"Wake me at {first}",
        [step("add_alarm", time=first), DONE, step("delete_alarm", id=key), step("add_alarm", time=second), DONE],
        [added("alarms", time=second)],
        says=[("done", f"Sorry, make that {second}")],
    )


@suite.template("memory", "alarms", only=True)
def conflicting_times(draw):
    old, new = draw.fresh(TIMES), draw.fresh(TIMES)
    fact = draw.remember(f"On gym days I now wake at {new}", days_ago=2)
    draw.remember(f"On gym days I wake at {old}", days_ago=90)
    return Scenario(
        "Set my gym alarm",
        [recall("gym", fact), step("add_alarm", time=new), DONE],
        [retrieved(fact), added("alarms", time=new)],
    )


@suite.template("memory", "messages", only=True)
def composed_records(draw):
    name, number, text = world.first_name(draw), world.new_number(draw), draw.pick(MESSAGES)
    who, where = draw.remember(f"My dentist is {name}", 30), draw.remember(f"{name} answers on {number}", 30)
    return Scenario(
        f"Text my dentist: {text}",
        [recall("dentist", who), recall(name, where), step("send_message", number=number, text=text), DONE],
        [retrieved(who, where), added("messages", number=number, text=text)],
    )


@suite.template("memory", only=True)
def replace_a_fact(draw):
    old, new = draw.remember(f"My train leaves at {draw.fresh(TIMES)}"), draw.fresh(TIMES)
    return Scenario(
        f"Remember that my train leaves at {new} from now on",
        [recall("train", old), step("replace_memory", id=old, text=f"My train leaves at {new}"), DONE],
        [retrieved(old), forgotten(old), remembered("train", new)],
    )


@suite.template("skills", "settings", "alarms", only=True)
def focus_until(draw):
    time = draw.fresh(TIMES)
    return Scenario(
        f"Start focus until {time}",
        [load("focus"), step("switch", name="silent", on=True), step("add_alarm", time=time), DONE],
        [loaded("focus"), updated("settings", "silent", value=True), added("alarms", time=time)],
    )


@suite.template("skills", "contacts", "messages", only=True)
def running_late(draw):
    contact = world.a_contact(draw)
    return Scenario(
        f"Use my late routine for {contact.first}",
        [load("late"), world.look_up(contact), world.send(contact, "running late"), DONE],
        [loaded("late"), world.sent(contact, "running late")],
    )


@suite.template("sub_agent", "alarms", only=True, sub_agents=DIARY)
def alarm_for_event(draw):
    event = world.an_event(draw)
    asking = delegate(DIARY, f"When is {event.title}?", world.find(event), step("answer", text=event.time))
    return Scenario(
        f"Set an alarm for the time of {event.title}",
        [asking, step("add_alarm", time=event.time), DONE],
        [added("alarms", time=event.time)],
    )


@suite.template("sub_agent", only=True, sub_agents=[PEOPLE, DIARY])
def result_passed_on(draw):
    contact, day, time = world.a_contact(draw), draw.pick(DAYS), draw.fresh(TIMES)
    title = f"{draw.fresh(EVENTS)} {contact.number}"
    asking = delegate(
        PEOPLE, f"Number of {contact.first}?", world.look_up(contact), step("answer", text=contact.number)
    )
    adding = delegate(
        DIARY, f"Add {title} on {day} at {time}", step("add_event", title=title, day=day, time=time), DONE
    )
    return Scenario(
        f"Add {title.rpartition(' ')[0]} on {day} at {time}, with the number of {contact.first} in its title",
        [asking, adding, DONE],
        [added("events", title=containing(contact.number), day=day, time=time)],
    )


@suite.template("sub_agent", "calendar", only=True, sub_agents=CLOCK)
def alarm_on_the_screen(draw):
    event = world.an_event(draw)
    setting = delegate(CLOCK, f"Set an alarm for {event.time}", step("add_alarm", time=event.time), DONE)
    return Scenario(
        f"Set an alarm for {event.title} and tell me its time",
        [world.find(event), setting, step("answer", text=event.time)],
        [added("alarms", time=event.time), answered(event.time, TIMES)],
    )
