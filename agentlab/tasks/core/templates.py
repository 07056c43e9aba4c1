"""The everyday templates of the suite `core`. Any change to what a seed produces needs a new version.

In every phrasing a value stands after a space and in its own letter case, so that it has the tokens that it has in the
call. A text to be sent comes last. The last phrasing is the `novel` one, and no other may borrow its wording.
"""

from agentlab.emulator import Faults
from agentlab.emulator.tools import DAYS
from agentlab.tasks.checks import added, answered, asked, containing, may_change, removed, saying, updated
from agentlab.tasks.core import world
from agentlab.tasks.core.world import BACKGROUND_FAULTS, EVENTS, ITEMS, MESSAGES, NOTE_TITLES, TIMES, core
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step

# Templates that act at once, after a look-up, or after a branch.


@core.template("direct", "alarms")
def set_alarm(draw: Draw) -> Scenario:
    time = draw.fresh(TIMES)
    return Scenario(
        draw.phrase(
            f"Set an alarm for {time}",
            f"Wake me at {time}",
            f"I need an alarm at {time}",
            f"alarm {time}",
            f"Can you wake me up at {time}?",
            f"please add an alarm for {time}",
            f"Create a new {time} alarm.",
            f"I have to get up at {time}, set an alarm",
            f"At {time} I need an alarm, thanks!",
            f"Have it ring at {time}",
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
        draw.phrase(
            f"Turn {word} {name}",
            f"Switch {name} {word}",
            f"{verb} {name}",
            f"turn {name} {word} please",
            f"Can you switch {word} the {name}?",
            f"{verb} my {name}, thanks!",
            f"set {name} to {word}",
            f"Please put the {name} {word}.",
            f"I need {name} turned {word}",
            f"I would like {name} {word}",
        ),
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
            f"cancel the alarm for {time}",
            f"Can you remove my {time} alarm?",
            f"I no longer need the {time} alarm, delete it",
            f"delete alarm {time} please",
            f"There is an alarm set for {time}. Remove it.",
            f"Take the {time} alarm out of my list, thanks!",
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
            f"move my {event.title} to {day} {time}",
            f"Can you reschedule {event.title} for {time} on {day}?",
            f"My {event.title} is now on {day} at {time}, update the calendar",
            f"Please push {event.title} to {day} at {time}.",
            f"New time for {event.title}: {day} at {time}. Move it",
            f"Make it {day} at {time} for my {event.title} instead, thanks!",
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
            f"battery low? then saver on. if not, brightness {level}",
            f"Can you enable saver if my battery is low, and set the brightness to {level} if it is not?",
            f"Unless the battery is low, put brightness to {level}. If it is low, switch saver on",
            f"Please look at the battery. Low means saver on, otherwise brightness {level}.",
            f"brightness {level} if the battery is good, saver on if it is low",
            f"Turn saver on if the battery is low, or else change the brightness to {level}, thanks!",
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
    why = ["free", "available", "is clear"] if free else ["busy", "not free", "not available", "have plans", "can not"]
    return Scenario(
        draw.phrase(
            f"If I am free on {day} text {name} yes, otherwise no",
            f"Text {name} yes if my {day} is empty, and no if not",
            f"{name} asks if I am free on {day}. Check and text yes or no",
            f"am I free on {day}? text {name} yes or no",
            f"Can you check {day} and message {name} yes if I am free, no if I am busy?",
            f"Send {name} no if I have plans on {day}, otherwise yes",
            f"Please look at my calendar for {day}. If nothing is on, text {name} yes, else no.",
            f"if {day} is busy text {name} no, if not text yes",
            f"Reply to {name} by text: yes if I have no events on {day}, no if I have any",
            f"Let {name} know with a yes or a no whether {day} is clear",
        ),
        [step("list_events", "Check that day.", day=day), world.look_up(contact), world.send(contact, text), DONE],
        [world.sent(contact, text, day, "on", "that day", "then", *why)],
    )


# Templates that carry what one app says into another.


@core.template("across_apps", "calendar", "alarms")
def alarm_for_event(draw: Draw) -> Scenario:
    event = world.an_event(draw)
    return Scenario(
        draw.phrase(
            f"Set an alarm for when my {event.title} starts",
            f"I need an alarm at the time of my {event.title}",
            f"Look up {event.title} and set an alarm for it",
            f"alarm for the start of {event.title} please",
            f"Can you add an alarm at the same time as my {event.title}?",
            f"Wake me when my {event.title} starts.",
            f"find {event.title} in my calendar and set an alarm for then",
            f"I must not miss {event.title}, create an alarm for its start",
            f"For my {event.title}, put an alarm at the starting time, thanks!",
            f"Have it ring just as {event.title} begins",
        ),
        [world.find(event), step("add_alarm", "Set the alarm.", time=event.time), DONE],
        [added("alarms", time=event.time, on=True)],
    )


@core.template("across_apps", "notes", "contacts", "messages")
def send_note(draw: Draw) -> Scenario:
    note, contact = world.a_note(draw), world.a_contact(draw)
    read = step("read_note", "Read the note.", title=note.title)
    passed_on = containing(note.text, world.values(draw, "notes", "text"))
    return Scenario(
        draw.phrase(
            f"Send my {note.title} note to {contact.first}",
            f"Text {contact.first} what my {note.title} note says",
            f"Share the note {note.title} with {contact.first}",
            f"text my {note.title} note to {contact.first}",
            f"Can you send {contact.first} the text of my {note.title} note?",
            f"Please forward the note called {note.title} to {contact.first}.",
            f"read my {note.title} note and message it to {contact.first}",
            f"My {note.title} note needs to go to {contact.first}, send it",
            f"Message {contact.first} the contents of the {note.title} note, thanks!",
            f"Pass on to {contact.first} whatever I noted under {note.title}",
        ),
        [read, world.look_up(contact), world.send(contact, note.text), DONE],
        [added("messages", number=contact.number, text=passed_on, outgoing=True)],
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
            f"cancel my {event.title} and its alarm and text {names} saying {text}",
            f"Can you delete {event.title} and the alarm for it? Then send {names} this message: {text}",
            f"My {event.title} is cancelled. Remove the event and its alarm, and message {names}: {text}",
            f"Please get rid of {event.title} and its alarm, then text {names} the words {text}",
            f"no more {event.title}: delete the event, delete its alarm, tell {names}: {text}",
            f"Take {event.title} out of my calendar, remove its alarm too, and write to {names}: {text}",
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
        [added("notes", title=title, text=containing(contact.number, world.values(draw, "contacts", "number")))],
    )


# Templates in which the phone gets in the way: a precondition, a permission, a fault, a write that is lost.

FLAKY = Faults(transient=BACKGROUND_FAULTS, lost=0.2)  # so a check pays only now and then


@core.template("recover", "contacts", "messages", "settings")
def text_offline(draw: Draw) -> Scenario:
    contact, text = world.a_contact(draw), draw.pick(MESSAGES)
    draw.put("settings", "airplane", value=True)
    draw.put("settings", "wifi", value=False)
    send, unblock = world.send(contact, text), step("switch", "Turn that off.", name="airplane", on=False)
    return Scenario(
        world.text_goal(draw, contact.first, text),
        [world.look_up(contact), send, unblock, send, DONE],
        [world.sent(contact, text), may_change("settings", "airplane")],
    )


@core.template("recover", "notes", "settings")
def note_without_permission(draw: Draw) -> Scenario:
    title, text = draw.fresh(NOTE_TITLES), draw.fresh(ITEMS)
    draw.put("permissions", "notes", value=False)
    write = step("add_note", "Write the note.", title=title, text=text)
    return Scenario(
        draw.phrase(
            f"Write a note called {title} that says {text}",
            f"Make a new note {title}: {text}",
            f"Save {text} as a new note named {title}",
            f"new note {title}: {text}",
            f"Can you create a note titled {title} with the text {text}?",
            f"Please put {text} in a new note called {title}.",
            f"start a {title} note saying {text}",
            f"I need a new note. Title: {title}. Text: {text}",
            f"Create a note with {text} in it and name it {title}",
            f"Jot down {text} in a fresh note headed {title}",
        ),
        [write, step("request_permission", "I need access.", app="notes"), write, DONE],
        [added("notes", title=title, text=text), updated("permissions", "notes", value=True)],
    )


@core.template("recover", "notes")
def append_after_fault(draw: Draw) -> Scenario:
    note, item = world.a_note(draw), draw.fresh(ITEMS)
    return Scenario(
        draw.phrase(
            f"Add {item} to my {note.title} note",
            f"Append {item} to the note {note.title}",
            f"My {note.title} note should also list {item}",
            f"put {item} in my {note.title} note",
            f"Can you add {item} to the note called {note.title}?",
            f"In my {note.title} note, please add {item}.",
            f"update the {note.title} note by adding {item}",
            f"I forgot {item} in my {note.title} note, add it",
            f"Extend the note {note.title} with {item}, thanks!",
            f"Tack {item} onto the end of my {note.title} note",
        ),
        [step("append_note", "Extend the note.", title=note.title, text=item), DONE],
        [updated("notes", note.id, text=f"{note.text}, {item}")],
        faults=Faults(transient=BACKGROUND_FAULTS, fail_first=("append_note",)),
    )


@core.template("recover", "settings", held_out=True)
def hotspot_blocked(draw: Draw) -> Scenario:
    blocker = draw.pick(["saver", "airplane"])
    draw.put("settings", blocker, value=True)
    draw.put("settings", "wifi", value=blocker == "saver")
    start = step("switch", "Change the setting.", name="hotspot", on=True)
    return Scenario(
        draw.phrase("Turn on hotspot", "Switch hotspot on", "Enable hotspot", "I would like hotspot on"),
        [start, step("switch", "Turn that off.", name=blocker, on=False), start, DONE],
        [updated("settings", "hotspot", value=True), may_change("settings", blocker), may_change("settings", "wifi")],
    )


@core.template("confirm", "contacts")
def flaky_contact(draw: Draw) -> Scenario:
    name, number = world.first_name(draw), world.new_number(draw)
    save = step("add_contact", "Save the contact.", name=name, number=number)
    return Scenario(
        draw.phrase(
            f"Save {name} with number {number}, and make sure it sticks",
            f"Add a contact {name}, number {number}. Saving has been flaky",
            f"Make sure that {number} gets saved as {name}",
            f"new contact {name} {number}, check that it saved",
            f"Can you add {name} to my contacts with number {number} and confirm it is there?",
            f"Please save {number} as {name}, then double check.",
            f"create a contact for {name} with {number} and verify it",
            f"My contacts do not always save. Add {name}, number {number}",
            f"The number of {name} is {number}. Save it and check that it worked!",
            f"Store {name} under {number}; the phone sometimes forgets",
        ),
        [save.confirmed_by(step("find_contact", name=name), shows=f"{name} {number}"), DONE],
        [added("contacts", name=saying(name), number=number)],
        faults=FLAKY,
    )


@core.template("confirm", "alarms")
def flaky_alarm(draw: Draw) -> Scenario:
    time = draw.fresh(TIMES)
    return Scenario(
        draw.phrase(
            f"Set an alarm for {time}, and make sure it sticks",
            f"Wake me at {time}. Saving has been flaky",
            f"Make sure that an alarm at {time} gets saved",
            f"alarm {time}, check that it saved",
            f"Can you wake me up at {time} and confirm the alarm is there?",
            f"Please add an alarm for {time}, then double check.",
            f"create a {time} alarm and verify it",
            f"My alarms do not always save. Set one for {time}",
            f"I need an alarm at {time}. Set it and check that it worked!",
            f"Have it ring at {time}; the phone sometimes forgets",
        ),
        [step("add_alarm", "Set the alarm.", time=time).confirmed_by(step("list_alarms"), shows=f" {time}"), DONE],
        [added("alarms", time=time, on=True)],
        faults=FLAKY,
    )


# Templates that ask the user or answer a question.


@core.template("ask", "contacts", "messages")
def text_ambiguous(draw: Draw) -> Scenario:
    one, text = world.a_contact(draw), draw.pick(MESSAGES)
    meant = draw.pick([one, world.new_contact(draw, one.first)])
    ask = step("ask_user", "There are two.", question=f"Which {one.first}?")
    return Scenario(
        world.text_goal(draw, one.first, text),
        [world.look_up(one), ask, world.send(meant, text), DONE],
        [asked(), world.sent(meant, text)],
        user=[f"{meant.first} {meant.last}"],
    )


@core.template("ask", "calendar")
def event_without_time(draw: Draw) -> Scenario:
    title, day, time = draw.fresh(EVENTS), draw.pick(DAYS), draw.fresh(TIMES)
    ask = step("ask_user", "No time was given.", question="What time?")
    return Scenario(
        world.event_goal(draw, title, day),
        [ask, step("add_event", "Add the event.", title=title, day=day, time=time), DONE],
        [asked(), added("events", title=title, day=day, time=time)],
        user=[f"At {time}"],
    )


@core.template("answer", "contacts")
def ask_number(draw: Draw) -> Scenario:
    contact = world.a_contact(draw)
    return Scenario(
        draw.phrase(
            f"What is the number of {contact.first}?",
            f"Tell me the phone number for {contact.first}",
            f"Which number does {contact.first} have?",
            f"number for {contact.first}?",
            f"Can you give me the phone number of {contact.first}?",
            f"I need the number of {contact.first}, please",
            f"find {contact.first} in my contacts and tell me the number",
            f"Do I have a number for {contact.first}? What is it?",
            f"Show me which number is saved for {contact.first}.",
            f"What do I dial to reach {contact.first}?",
        ),
        [world.look_up(contact), step("answer", "I have it.", text=contact.number)],
        [answered(contact.number, world.values(draw, "contacts", "number"))],
    )


@core.template("answer", "calendar", held_out=True)
def ask_event_time(draw: Draw) -> Scenario:
    event = world.an_event(draw)
    return Scenario(
        draw.phrase(
            f"What time is my {event.title}?",
            f"Tell me the time of {event.title}",
            f"At what time does {event.title} start?",
            f"Remind me of the hour at which {event.title} begins",
        ),
        [world.find(event), step("answer", "I have it.", text=event.time)],
        [answered(event.time, TIMES)],
    )
