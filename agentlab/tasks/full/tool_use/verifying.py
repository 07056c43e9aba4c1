"""Templates in which an acknowledgement may mislead, so that only a read shows what happened."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import added, may_change, removed, updated
from agentlab.tasks.full import steps, words
from agentlab.tasks.full.checks import ends_as, spent
from agentlab.tasks.full.obstacles import flaky
from agentlab.tasks.full.records import mostly, rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "home settings", "misleading_ack")
def hung_device(draw: Draw) -> Scenario:
    device = some(draw, "devices", hung=mostly(draw))
    name, on = device.key, not device.on
    word = "on" if on else "off"
    attempt = [step("set_device", "Switch it.", name=name, on=on), step("list_devices", "Check the devices.")]
    retry = [step("restart_device", "It did not react.", name=name), *attempt]
    return Scenario(
        draw.phrase(
            f"Turn {word} the {name} at home, and make sure it worked",
            f"Switch the {name} {word}. It sometimes needs a restart",
            f"Make sure that the {name} really goes {word}",
            f"I want the {name} {word}; that device has been ignoring me",
        ),
        [*attempt, *(retry if device.hung else []), DONE],
        ends_as("devices", name, on=on, hung=False),
    )


@template("tool_use", "todos calendar", "misleading_ack")
def flaky_todo(draw: Draw) -> Scenario:
    chore, day = words.CHORES.fresh(draw), draw.pick(DAYS)
    return Scenario(
        draw.phrase(
            f"Add the to-do {chore} for {day}, and make sure it sticks",
            f"New to-do for {day}: {chore}. Saving has been flaky",
            f"Make sure that {chore} gets saved as a to-do for {day}",
            f"Put {chore} on my to-do list for {day}; the phone sometimes forgets",
        ),
        [steps.add_todo(chore, day).confirmed_by(steps.LIST_TODOS, shows=f"{chore} {day}"), DONE],
        [added("todos", text=chore, day=day, done=False)],
        faults=flaky(draw, "add_todo"),
    )


@template("tool_use", "wallet notes", "misleading_ack")
def bill_on_frozen_card(draw: Draw) -> Scenario:
    bill, frozen = some(draw, "bills", paid=False), mostly(draw)
    name = bill.key
    draw.put("cards", "debit", frozen=frozen)
    attempt = [step("pay_bill", "Pay the bill.", name=name), step("list_bills", "Check that it is paid.")]
    retry = [step("get_balance", "Find out why."), step("freeze_card", "Unfreeze it.", on=False), *attempt]
    return Scenario(
        draw.phrase(
            f"Pay the {name} bill and make sure it goes through. You may unfreeze my card",
            f"Make sure that my {name} bill gets paid, even if you must unfreeze the card",
            f"Pay my {name} bill, check that it worked, and unfreeze the card if needed",
            f"See the {name} bill through to paid; thaw my card should it be frozen",
        ),
        [*attempt, *(retry if frozen else []), DONE],
        [updated("bills", name, paid=True), *spent(draw, bill.amount), *[may_change("cards", "debit")] * frozen],
    )


@template("tool_use", "files photos", "misleading_ack save_first branch")
def back_up_or_archive(draw: Draw) -> Scenario:
    name, room = some(draw, "files").key, draw.pick([True, False])
    draw.put("quota", "cloud", files=len(draw.state["cloud"]) + room)
    delete = step("delete_file", "Delete the file.", name=name)
    archive = step("move_file", "It did not arrive.", name=name, folder="archive")
    return Scenario(
        draw.phrase(
            f"Back up the file {name} and delete it. If the backup fails, move it to archive",
            f"Delete my {name} file if you can back it up, else move it to archive",
            f"Back up my {name} file. If it reaches the cloud delete it, otherwise move it to archive",
            f"The {name} document can go once the cloud has it; failing that, it belongs in archive",
        ),
        [
            step("back_up", "Save it first.", name=name),
            step("list_cloud", "Check the backup."),
            delete if room else archive,
            DONE,
        ],
        [added("cloud", name=name), removed("files", name)] if room else [updated("files", name, folder="archive")],
    )


@template("tool_use", "music alarms", "misleading_ack", held_out=True)
def flaky_playlist(draw: Draw) -> Scenario:
    name = some(draw, "playlists").key
    listed = [track.song for track in rows(draw, "tracks", playlist=name)]
    song = draw.pick([song.key for song in rows(draw, "songs") if song.key not in listed])
    draw.put("player", "now", song=song)
    add = step("add_song", "Add the song.", playlist=name, song=song)
    return Scenario(
        draw.phrase(
            f"Add this song to my {name} playlist, and make sure it sticks",
            f"Put the song that is playing on the playlist {name}. Saving has been flaky",
            f"Make sure that the current song gets saved to my {name} playlist",
            f"The track that I am hearing belongs on the {name} playlist; the phone sometimes forgets",
        ),
        [
            step("now_playing", "See what is playing."),
            add.confirmed_by(step("read_playlist", playlist=name), song),
            DONE,
        ],
        [added("tracks", playlist=name, song=song)],
        faults=flaky(draw, "add_song"),
    )
