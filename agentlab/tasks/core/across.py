"""Templates that carry what one app says into another."""

from agentlab.tasks.checks import added, containing, removed
from agentlab.tasks.core import world
from agentlab.tasks.core.words import MESSAGES, NOTE_TITLES
from agentlab.tasks.core.world import core
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@core.template("across_apps", "calendar", "alarms")
def alarm_for_event(draw: Draw) -> Scenario:
    event = world.an_event(draw)
    return Scenario(
        draw.phrase(
            f"Set an alarm for when my {event.title} starts",
            f"I need an alarm at the time of my {event.title}",
            f"Look up {event.title} and set an alarm for it",
            f"Have it ring just as {event.title} begins",
        ),
        [world.find(event), step("add_alarm", "Set the alarm.", time=event.time), DONE],
        [added("alarms", time=event.time, on=True)],
    )


@core.template("across_apps", "notes", "contacts", "messages")
def send_note(draw: Draw) -> Scenario:
    note, contact = world.a_note(draw), world.a_contact(draw)
    read = step("read_note", "Read the note.", title=note.title)
    return Scenario(
        draw.phrase(
            f"Send my {note.title} note to {contact.first}",
            f"Text {contact.first} what my {note.title} note says",
            f"Share the note {note.title} with {contact.first}",
            f"Pass on to {contact.first} whatever I noted under {note.title}",
        ),
        [read, world.look_up(contact), world.send(contact, note.text), DONE],
        [added("messages", number=contact.number, text=containing(note.text), outgoing=True)],
    )


@core.template("across_apps", "calendar", "alarms", "contacts", "messages")
def cancel_plans(draw: Draw) -> Scenario:
    event, one, two, text = world.an_event(draw), world.a_contact(draw), world.a_contact(draw), draw.pick(MESSAGES)
    alarm, names = draw.pick(list(draw.state["alarms"])), f"{one.first} and {two.first}"
    draw.put("alarms", alarm, time=event.time, on=True)
    return Scenario(
        draw.phrase(
            f"Cancel {event.title}, delete its alarm, and text {names}: {text}",
            f"Delete my {event.title} and its alarm, then message {names} saying {text}",
            f"Remove {event.title} and the alarm for it. Also text {names}: {text}",
            f"Call off {event.title}, alarm included, and drop {names} a line that reads {text}",
        ),
        [
            *(world.find(event), step("delete_event", "Delete the event.", id=event.id)),
            *(step("list_alarms", "I need its id."), step("delete_alarm", "Delete the alarm.", id=alarm)),
            *(world.look_up(one), world.send(one, text), world.look_up(two), world.send(two, text), DONE),
        ],
        [removed("events", event.id), removed("alarms", alarm), world.sent(one, text), world.sent(two, text)],
    )


@core.template("across_apps", "contacts", "notes", held_out=True)
def note_number(draw: Draw) -> Scenario:
    contact, title = world.a_contact(draw), draw.fresh(NOTE_TITLES)
    return Scenario(
        draw.phrase(
            f"Write the number of {contact.first} in a new note called {title}",
            f"Make a note {title} with the number of {contact.first}",
            f"Look up {contact.first} and save the number as a note named {title}",
            f"Jot down how to reach {contact.first} in a fresh note headed {title}",
        ),
        [world.look_up(contact), step("add_note", "Write the note.", title=title, text=contact.number), DONE],
        [added("notes", title=title, text=containing(contact.number))],
    )
