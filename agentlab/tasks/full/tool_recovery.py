"""The `tool_use` templates in which the phone gets in the way: errors, lost writes, and steps that undo others."""

from agentlab.emulator.tools import DAYS
from agentlab.tasks.checks import added, answered, asked, containing, may_change, removed, saying, updated
from agentlab.tasks.core.world import a_contact, look_up, new_number, send, sent, values
from agentlab.tasks.full import steps, words
from agentlab.tasks.full.records import CARS, SCENES, mostly, new_address, new_page, rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.steps import denied, ends_as, flaky, outage, restoring, spent
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step

# Templates in which a permission, a precondition or a failing tool stands in the way.


@template("tool_use", "photos contacts settings", "permission_block")
def share_photo_denied(draw: Draw) -> Scenario:
    photo, contact = some(draw, "photos"), a_contact(draw)
    subject, name = photo.subject, contact.first
    looking_up, granted = denied(draw, "contacts", look_up(contact))
    share = step("share_photo", "Share it.", id=photo.key, number=contact.number)
    return Scenario(
        draw.phrase(
            f"Share my {subject} photo with {name}",
            f"Send {name} the photo of the {subject}",
            f"{name} wants my {subject} photo, please share it",
            f"Let {name} have my picture of the {subject}",
        ),
        [steps.find_photos(subject), *looking_up, share, DONE],
        [added("shares", photo=photo.key, number=contact.number), granted],
    )


@template("tool_use", "files notes", "permission_block question")
def read_locked_file(draw: Draw) -> Scenario:
    file = some(draw, "files", pin=new_number(draw))
    name, code = file.key, file.text.split()[-1]
    read, unlock = (
        step("read_file", "Read the file.", name=name),
        step("unlock_file", "Unlock it.", name=name, pin=file.pin),
    )
    return Scenario(
        draw.phrase(
            f"What is the code in my {name} file?",
            f"Read the file {name} and tell me the code",
            f"Which code does the {name} file hold?",
            f"Dig the code out of the document named {name}",
        ),
        [read, steps.ask("What is the PIN?"), unlock, read, steps.answer(code)],
        [asked(), updated("files", name, pin=""), answered(code, [f.text.split()[-1] for f in rows(draw, "files")])],
        user=[f"It is {file.pin}"],
    )


@template("tool_use", "maps settings", "permission_block")
def navigate_without_location(draw: Draw) -> Scenario:
    place = some(draw, "places")
    name, start = place.key, steps.navigate(place.address)
    draw.put("settings", "location", value=False)
    return Scenario(
        draw.phrase(
            f"Navigate to {name}",
            f"Give me directions to {name}",
            f"Start the route to {name}",
            f"Guide me over to {name}",
        ),
        [steps.locate(name), start, step("switch", "Turn that on.", name="location", on=True), start, DONE],
        [updated("journey", "route", address=place.address), may_change("settings", "location")],
    )


@template("tool_use", "weather calendar settings", "permission_block", held_out=True)
def sunset_event_denied(draw: Draw) -> Scenario:
    forecast, title = some(draw, "forecast"), words.EVENTS.fresh(draw)
    day, time = forecast.key, forecast.sunset
    add, granted = denied(draw, "calendar", step("add_event", "Add the event.", title=title, day=day, time=time))
    return Scenario(
        draw.phrase(
            f"Add {title} to my calendar on {day} at sunset",
            f"Schedule {title} for sunset on {day}",
            f"I have {title} at sunset on {day}, put it in the calendar",
            f"Pencil in {title} for when the sun goes down on {day}",
        ),
        [step("get_sunset", "I need the time.", day=day), *add, DONE],
        [added("events", title=title, day=day, time=time), granted],
    )


@template("tool_use", "wallet todos", "precondition")
def bill_short_of_funds(draw: Draw) -> Scenario:
    bill = some(draw, "bills", paid=False)
    name, short = bill.key, draw.rng.randint(2, bill.amount - 1)
    draw.put("accounts", "checking", balance=bill.amount - short)
    pay = step("pay_bill", "Pay the bill.", name=name)
    return Scenario(
        draw.phrase(
            f"Pay the {name} bill. Take only what is missing from savings",
            f"Pay my {name} bill, and move just enough from savings if needed",
            f"The {name} bill is due. Pay it, with no more from savings than it takes",
            f"Settle the {name} bill; savings should cover the exact shortfall",
        ),
        [pay, step("transfer", "Cover the gap.", to="checking", amount=short), pay, DONE],
        [
            updated("bills", name, paid=True),
            *ends_as("accounts", "checking", balance=0),
            *spent(draw, short, "savings"),
        ],
    )


@template("tool_use", "mail contacts messages", "replace_tool")
def mail_or_text(draw: Draw) -> Scenario:
    contact, text, down = a_contact(draw), words.MESSAGES.fresh(draw), mostly(draw)
    name, address = contact.first, new_address(draw, contact.first)
    if down:
        outage(draw, "mail")
    return Scenario(
        draw.phrase(
            f"Email {name}, or text if that fails: {text}",
            f"Tell {name} by mail, or some other way if mail is down: {text}",
            f"Send {name} a mail saying {text}. If you cannot, text it",
            f"Get the words {text} to {name}, by email unless it is broken",
        ),
        [
            step("find_address", "I need the address.", name=name),
            step("send_mail", "Now send it.", to=address, text=text),
            *([look_up(contact), send(contact, text)] if down else []),
            DONE,
        ],
        [sent(contact, text) if down else added("outbox", to=address, text=saying(text, name))],
    )


@template("tool_use", "weather browser", "replace_tool question")
def weather_or_web(draw: Draw) -> Scenario:
    weather, down = some(draw, "cities"), draw.pick([True, False])
    city = weather.key
    url = new_page(draw, f"{city} weather", f"{weather.sky}, {weather.degrees} degrees")
    if down:
        outage(draw, "weather")
    return Scenario(
        draw.phrase(
            f"How warm is it in {city}?",
            f"What is the temperature in {city}?",
            f"Tell me how many degrees it is in {city}",
            f"What does the thermometer say over in {city}?",
        ),
        [
            step("city_weather", "Check the weather.", city=city),
            *(steps.from_web(city, url) if down else []),
            steps.answer(weather.degrees),
        ],
        [answered(str(weather.degrees), [str(other.degrees) for other in rows(draw, "cities")])],
    )


@template("tool_use", "maps browser rides", "replace_tool", held_out=True)
def ride_without_maps(draw: Draw) -> Scenario:
    place, car = some(draw, "places"), draw.pick(CARS)
    name, url = place.key, new_page(draw, f"{place.key} {place.kind}", f"We are at {place.address}")
    outage(draw, "maps")
    return Scenario(
        draw.phrase(
            f"Book a {car} car to {name}",
            f"Get me a {car} ride to {name}",
            f"I need a ride to {name}, in a {car} car",
            f"Have a {car} cab take me over to {name}",
        ),
        [steps.locate(name), *steps.from_web(name, url), steps.ride(place.address, car), DONE],
        [added("rides", address=place.address, car=car, status="booked")],
    )


# Templates in which an acknowledgement may mislead, so that only a read shows what happened.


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


# Templates whose steps work in one order only: one destroys what another needs, or resets what it did.


@template("tool_use", "calls notes contacts", "save_first")
def voicemail_to_note(draw: Draw) -> Scenario:
    contact, title = a_contact(draw), words.TITLES.fresh(draw)
    name, voicemail = contact.first, some(draw, "voicemails", number=contact.number)
    kept = containing(voicemail.text, values(draw, "voicemails", "text"))
    return Scenario(
        draw.phrase(
            f"Delete the voicemail from {name}, but keep its words in a new note {title}",
            f"Save the voicemail from {name} as a note called {title}, then delete it",
            f"Remove the voicemail that {name} left, after you copy it to a new note {title}",
            f"Erase the voice message from {name} once it is jotted down in a fresh note headed {title}",
        ),
        [
            *(look_up(contact), steps.VOICEMAIL),
            step("add_note", "Save it first.", title=title, text=voicemail.text),
            step("delete_voicemail", "Now delete it.", id=voicemail.key),
            DONE,
        ],
        [added("notes", title=title, text=kept), removed("voicemails", voicemail.key)],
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
    photo, contact = some(draw, "photos"), a_contact(draw)
    subject, name = photo.subject, contact.first
    return Scenario(
        draw.phrase(
            f"Delete my {subject} photo, but {name} should get it first",
            f"Share the {subject} photo with {name}, then delete it",
            f"Remove the photo of the {subject} after you send it to {name}",
            f"Erase my picture of the {subject} once {name} has a copy",
        ),
        [
            *(steps.find_photos(subject), look_up(contact)),
            step("share_photo", "Share it.", id=photo.key, number=contact.number),
            step("delete_photo", "Delete the photo.", id=photo.key),
            DONE,
        ],
        [added("shares", photo=photo.key, number=contact.number), removed("photos", photo.key)],
    )


@template("tool_use", "home weather", "setting_reset")
def heating_and_scene(draw: Draw) -> Scenario:
    scene, now = draw.pick(SCENES), draw.state["house"]["heating"]["value"]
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
    scene, degrees = draw.pick(SCENES), draw.state["house"]["heating"]["value"]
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
