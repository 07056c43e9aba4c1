"""Templates whose steps work in one order only: one destroys what another needs, or resets what it did."""

from agentlab.tasks.checks import added, containing, removed, updated
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.checks import ends_as, restoring
from agentlab.tasks.full.records import some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "calls notes contacts", "save_first")
def voicemail_to_note(draw: Draw) -> Scenario:
    contact, title = people.a_contact(draw), words.TITLES.fresh(draw)
    name, voicemail = contact.first, some(draw, "voicemails", number=contact.number)
    return Scenario(
        draw.phrase(
            f"Delete the voicemail from {name}, but keep its words in a new note {title}",
            f"Save the voicemail from {name} as a note called {title}, then delete it",
            f"Remove the voicemail that {name} left, after you copy it to a new note {title}",
            f"Erase the voice message from {name} once it is jotted down in a fresh note headed {title}",
        ),
        [
            *(people.look_up(contact), steps.VOICEMAIL),
            step("add_note", "Save it first.", title=title, text=voicemail.text),
            step("delete_voicemail", "Now delete it.", id=voicemail.key),
            DONE,
        ],
        [added("notes", title=title, text=containing(voicemail.text)), removed("voicemails", voicemail.key)],
    )


@template("tool_use", "browser notes", "save_first")
def bookmark_then_clear(draw: Draw) -> Scenario:
    visit = some(draw, "history")
    day = visit.day
    return Scenario(
        draw.phrase(
            f"Clear my browser history, but bookmark the page from {day}",
            f"Bookmark the page that I visited on {day}, then clear the history",
            f"Wipe my web history. I still want a bookmark for the site from {day}",
            f"Erase where I have browsed, keeping the {day} visit as a bookmark",
        ),
        [
            step("list_history", "I need the page."),
            step("add_bookmark", "Save it first.", url=visit.url),
            step("clear_history", "Now clear it."),
            DONE,
        ],
        [added("bookmarks", url=visit.url), *(removed("history", key) for key in draw.state["history"])],
    )


@template("tool_use", "photos contacts", "save_first", held_out=True)
def share_then_delete(draw: Draw) -> Scenario:
    photo, contact = some(draw, "photos"), people.a_contact(draw)
    subject, name = photo.subject, contact.first
    return Scenario(
        draw.phrase(
            f"Delete my {subject} photo, but {name} should get it first",
            f"Share the {subject} photo with {name}, then delete it",
            f"Remove the photo of the {subject} after you send it to {name}",
            f"Erase my picture of the {subject} once {name} has a copy",
        ),
        [
            *(steps.find_photos(subject), people.look_up(contact)),
            step("share_photo", "Share it.", id=photo.key, number=contact.number),
            step("delete_photo", "Delete the photo.", id=photo.key),
            DONE,
        ],
        [added("shares", photo=photo.key, number=contact.number), removed("photos", photo.key)],
    )


@template("tool_use", "home weather", "setting_reset")
def heating_and_scene(draw: Draw) -> Scenario:
    scene, now = draw.pick(things.SCENES), draw.state["house"]["heating"]["value"]
    degrees = draw.pick([degrees for degrees in range(17, 26) if degrees != now])
    return Scenario(
        draw.phrase(
            f"Set the heating to {degrees} and start the {scene} scene",
            f"I want heating at {degrees} and the home in the {scene} scene",
            f"Start the {scene} scene, with the heating at {degrees}",
            f"Warm the house to {degrees} degrees and bring up the {scene} scene",
        ),
        [
            step("set_scene", "The scene goes first.", scene=scene),
            step("set_heating", "Now the heating.", degrees=degrees),
            step("get_home", "Check the home."),
            DONE,
        ],
        [updated("house", "scene", value=scene), *ends_as("house", "heating", value=degrees)],
    )


@template("tool_use", "settings music", "setting_reset")
def airplane_with_bluetooth(draw: Draw) -> Scenario:
    song = some(draw, "songs").key
    draw.put("settings", "bluetooth", value=True)
    draw.put("settings", "wifi", value=False)
    return Scenario(
        draw.phrase(
            f"Turn on airplane mode, keep bluetooth on, and play {song}",
            f"Play {song} in airplane mode, with bluetooth still on",
            f"I need bluetooth on and airplane mode on. Then play {song}",
            f"We are taking off: airplane mode, but leave me bluetooth, and put on the track {song}",
        ),
        [
            step("switch", "That goes first.", name="airplane", on=True),
            step("switch", "It was reset.", name="bluetooth", on=True),
            step("play", "Play the song.", song=song),
            DONE,
        ],
        [
            *restoring(updated("settings", "airplane", value=True), "settings", "bluetooth"),
            updated("player", "now", song=song),
        ],
    )


@template("tool_use", "travel calendar", "setting_reset")
def seat_and_check_in(draw: Draw) -> Scenario:
    trip, seat = some(draw, "trips"), f"{draw.rng.randint(1, 30)}{draw.pick('ABCDEF')}"
    city = trip.city
    return Scenario(
        draw.phrase(
            f"Check me in for my {city} flight and get seat {seat}",
            f"I want seat {seat} on my trip to {city}, and to be checked in",
            f"Check in for the flight to {city}, in seat {seat}",
            f"Do the check-in for my plane to {city} and sit me in {seat}",
        ),
        [
            steps.LIST_TRIPS,
            step("pick_seat", "The seat goes first.", id=trip.key, seat=seat),
            step("check_in", "Now check in.", id=trip.key),
            DONE,
        ],
        ends_as("trips", trip.key, seat=seat, checked_in=True),
    )


@template("tool_use", "home todos", "setting_reset", held_out=True)
def scene_keeping_heating(draw: Draw) -> Scenario:
    scene, degrees = draw.pick(things.SCENES), draw.state["house"]["heating"]["value"]
    return Scenario(
        draw.phrase(
            f"Start the {scene} scene, but keep the heating as it is",
            f"Put the home in the {scene} scene, with the heating where it is now",
            f"I want the {scene} scene and no change to the heating",
            f"Bring up the {scene} scene, leaving the house just as warm",
        ),
        [
            step("get_home", "Check the home."),
            step("set_scene", "The scene goes first.", scene=scene),
            step("set_heating", "Now the heating.", degrees=degrees),
            DONE,
        ],
        restoring(updated("house", "scene", value=scene), "house", "heating"),
    )
