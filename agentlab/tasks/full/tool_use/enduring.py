"""Templates whose reference solutions have 30 steps or more."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import added, containing, removed, updated
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.records import change, rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "notes contacts messages calendar", "long bulk")
def invite_guests(draw: Draw) -> Scenario:
    while len(draw.state["contacts"]) < 16:
        people.new_contact(draw)
    guests, text = [people.a_contact(draw) for _ in range(14)], words.MESSAGES.fresh(draw)
    note = some(draw, "notes", text=", ".join(guest.first for guest in guests)).title
    title, day, time = words.EVENTS.fresh(draw), draw.pick(DAYS), things.a_time(draw)
    when = f"{day} at {time}"
    return Scenario(
        draw.phrase(
            f"Text everyone in my {note} note: {text}. Then add {title} to my calendar on {when}",
            f"Message each person in the note {note} saying {text}, and schedule {title} for {when}",
            f"My {note} note lists the guests. Text each: {text}. Then put {title} in the calendar on {when}",
            f"Drop all whom I noted under {note} a line that reads {text}, and pencil in {title} this {when}",
        ),
        [
            steps.read_note(note),
            *(call for guest in guests for call in (people.look_up(guest), people.send(guest, text))),
            step("add_event", "Add the event.", title=title, day=day, time=time),
            DONE,
        ],
        [*(people.sent(guest, text) for guest in guests), added("events", title=title, day=day, time=time)],
    )


@template("tool_use", "files notes", "long bulk save_first")
def empty_folder(draw: Draw) -> Scenario:
    folder, other = draw.rng.sample(things.FOLDERS, 2)
    some(draw, "files", folder=other)
    while len(names := [file.key for file in rows(draw, "files", folder=folder)]) < 14:
        things.new_file(draw, folder)
    return Scenario(
        draw.phrase(
            f"Delete every file in {folder}, but back each one up first",
            f"Back up all files in {folder}, then delete them",
            f"Empty my {folder} folder after you back up its files",
            f"Nothing should be left in the {folder} folder, and the cloud should have it all",
        ),
        [
            step("list_files", "See the folder.", folder=folder),
            *(step("back_up", "Save it first.", name=name) for name in names),
            step("list_cloud", "Check the backup."),
            *(step("delete_file", "Delete the file.", name=name) for name in names),
            DONE,
        ],
        [check for name in names for check in (added("cloud", name=name), removed("files", name))],
    )


@template("tool_use", "mail todos", "long bulk", held_out=True)
def inbox_to_todos(draw: Draw) -> Scenario:
    while len(draw.state["mails"]) < 10:
        people.new_mail(draw)
    solution, checks = [step("list_mail", "I need the ids.")], []
    for key in draw.state["mails"]:
        chore, day = words.CHORES.fresh(draw), draw.pick(DAYS)
        change(draw, "mails", key, text=f"Please {chore} on {day}")
        read, archive = step("read_mail", "Read it.", id=key), step("archive_mail", "Archive it.", id=key)
        solution += [read, steps.add_todo(chore, day), archive]
        checks += [added("todos", text=containing(chore), day=day, done=False), updated("mails", key, archived=True)]
    return Scenario(
        draw.phrase(
            "For each mail, add the to-do that it asks for and archive it",
            "Read every mail, make a to-do of its chore, then archive it",
            "Turn all my mail into to-dos on the right days, and archive each mail",
            "Every email holds a chore: get them onto my to-do list and file the emails in the archive",
        ),
        [*solution, DONE],
        checks,
    )
