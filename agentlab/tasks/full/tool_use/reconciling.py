"""Templates that act on just those records which the live state calls for."""

from agentlab.tasks.checks import added, removed, updated
from agentlab.tasks.full import people, steps, words
from agentlab.tasks.full.checks import spent
from agentlab.tasks.full.records import change, rows, shuffled, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "music settings", "only_what_lacks")
def complete_playlist(draw: Draw) -> Scenario:
    name, present = some(draw, "playlists").key, some(draw, "songs")
    artist = present.artist
    other = draw.pick([song.key for song in rows(draw, "songs") if song.artist != artist])
    for track, song in zip(rows(draw, "tracks", playlist=name), shuffled(draw, [present.key, other]), strict=True):
        change(draw, "tracks", track.key, song=song)
    missing = [song.key for song in rows(draw, "songs", artist=artist) if song.key != present.key]
    return Scenario(
        draw.phrase(
            f"Make sure my {name} playlist has every song by {artist}, once",
            f"Add the songs by {artist} that my {name} playlist lacks",
            f"Put all songs by {artist} on the playlist {name}, without duplicates",
            f"Top up the {name} playlist with whatever it is missing from {artist}",
        ),
        [
            step("find_songs", "List the songs.", artist=artist),
            step("read_playlist", "See what is there.", playlist=name),
            *(step("add_song", "Add the song.", playlist=name, song=song) for song in missing),
            DONE,
        ],
        [added("tracks", playlist=name, song=song) for song in missing],
    )


@template("tool_use", "wallet contacts", "only_what_lacks")
def repay_the_unpaid(draw: Draw) -> Scenario:
    paid, owed = people.a_contact(draw), people.a_contact(draw)
    amount, (one, two) = some(draw, "payments", number=paid.number).amount, shuffled(draw, [paid, owed])
    names = f"{one.first} and {two.first}"
    return Scenario(
        draw.phrase(
            f"I owe {names} ${amount} each. Pay whoever I have not paid yet",
            f"Send {names} ${amount} each, unless I already did",
            f"Make sure that {names} each got ${amount} from me, and only once",
            f"{names} are due ${amount} apiece; settle up with anyone still waiting",
        ),
        [
            *(people.look_up(one), people.look_up(two), step("list_payments", "See who has been paid.")),
            step("pay", "Now pay.", number=owed.number, amount=amount),
            DONE,
        ],
        [added("payments", number=owed.number, amount=amount), *spent(draw, amount)],
    )


@template("tool_use", "health alarms", "only_what_lacks")
def log_due_pills(draw: Draw) -> Scenario:
    some(draw, "pills", doses=0)
    some(draw, "pills", doses=1)
    due = [pill.key for pill in rows(draw, "pills", doses=0)]
    return Scenario(
        draw.phrase(
            "I took all my pills. Log the ones that are not logged yet",
            "Log every pill that is still due",
            "Make sure that each of my pills is logged once today",
            "Bring my medication log up to date: I have had one of everything",
        ),
        [step("list_pills", "See what is due."), *(step("log_pill", "Log it.", name=name) for name in due), DONE],
        [updated("pills", name, doses=1) for name in due],
    )


@template("tool_use", "notes todos", "only_what_lacks", held_out=True)
def todos_from_note(draw: Draw) -> Scenario:
    present = some(draw, "todos")
    chores = shuffled(draw, [present.text, *words.CHORES.several(draw, draw.rng.randint(1, 2))])
    title, day = some(draw, "notes", text=", ".join(chores)).title, present.day
    missing = [chore for chore in chores if chore != present.text]
    return Scenario(
        draw.phrase(
            f"Make sure each chore in my {title} note is a to-do for {day}, once",
            f"Add to-dos for {day} from my {title} note, unless I already have them",
            f"Put the chores of the note {title} on my to-dos for {day}, without duplicates",
            f"Top up my to-dos for {day} with whatever they are missing from the {title} note",
        ),
        [steps.read_note(title), steps.LIST_TODOS, *(steps.add_todo(chore, day) for chore in missing), DONE],
        [added("todos", text=chore, day=day, done=False) for chore in missing],
    )


@template("tool_use", "photos notes", "bulk")
def delete_unstarred(draw: Draw) -> Scenario:
    day = some(draw, "photos", starred=True).day
    for _ in range(2):
        some(draw, "photos", day=day)
    doomed = [photo.key for photo in rows(draw, "photos", day=day, starred=False)]
    return Scenario(
        draw.phrase(
            f"Delete my photos from {day}, except starred ones",
            f"Remove every {day} photo that has no star",
            f"Keep the starred photos from {day} and delete the rest of that day",
            f"Erase the pictures that I took on {day} and never starred",
        ),
        [
            step("list_photos", "See that day.", day=day),
            *(step("delete_photo", "Delete the photo.", id=key) for key in doomed),
            DONE,
        ],
        [removed("photos", key) for key in doomed],
    )


@template("tool_use", "home alarms", "bulk")
def leave_home(draw: Draw) -> Scenario:
    kept, _ = some(draw, "devices", on=True).key, some(draw, "devices", on=True)
    running = [device.key for device in rows(draw, "devices", on=True) if device.key != kept]
    return Scenario(
        draw.phrase(
            f"Turn off every device at home except the {kept}, and lock the door",
            f"I am leaving. Keep the {kept} on, switch the other devices off and lock up",
            f"Lock the door and turn off all home devices but the {kept}",
            f"Only the {kept} should be left running in the house, with the door locked",
        ),
        [
            step("list_devices", "Check the devices."),
            *(step("set_device", "Switch it.", name=name, on=False) for name in running),
            step("lock_door", "Lock up.", on=True),
            DONE,
        ],
        [*(updated("devices", name, on=False) for name in running), updated("house", "lock", value=True)],
    )
