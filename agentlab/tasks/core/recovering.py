"""Templates in which the phone gets in the way: a precondition, a permission, a fault, a write that is lost."""

from agentlab.emulator import Faults
from agentlab.tasks.checks import added, containing, may_change, updated
from agentlab.tasks.core import world
from agentlab.tasks.core.words import ITEMS, MESSAGES, NOTE_TITLES, TIMES
from agentlab.tasks.core.world import BACKGROUND_FAULTS, core
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step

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
            f"Store {name} under {number}; the phone sometimes forgets",
        ),
        [save.confirmed_by(step("find_contact", name=name), shows=f"{name} {number}"), DONE],
        [added("contacts", name=containing(name), number=number)],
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
            f"Have it ring at {time}; the phone sometimes forgets",
        ),
        [step("add_alarm", "Set the alarm.", time=time).confirmed_by(step("list_alarms"), shows=f" {time}"), DONE],
        [added("alarms", time=time, on=True)],
        faults=FLAKY,
    )
