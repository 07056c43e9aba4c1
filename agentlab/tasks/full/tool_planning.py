"""The `tool_use` templates in which what the agent reads decides what it does: chains, branches and bulk work."""

from agentlab.emulator.tools import DAYS
from agentlab.tasks.checks import added, answered, containing, removed, saying, updated
from agentlab.tasks.core.world import a_contact, look_up, send, sent, values
from agentlab.tasks.full import steps, words
from agentlab.tasks.full.records import (
    FOLDERS,
    a_time,
    change,
    new_city,
    new_contact,
    new_file,
    new_mail,
    rows,
    shuffled,
    some,
)
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.steps import bought, called, spent
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step

# Templates that answer a question from several reads, and change nothing.


@template("tool_use", "health calendar", "question choice")
def day_with_more_steps(draw: Draw) -> Scenario:
    days = [some(draw, "steps"), some(draw, "steps")]
    (one, two), best = (day.key for day in days), max(days, key=lambda day: day.count).key
    return Scenario(
        draw.phrase(
            f"Did I take more steps on {one} or {two}? Name just that day",
            f"Name only the day with more steps: {one} or {two}",
            f"Compare my steps on {one} and {two}, and give just the better day",
            f"In one word, was {one} or {two} my bigger walking day?",
        ),
        [*(step("get_steps", "Check that day.", day=day) for day in (one, two)), steps.answer(best)],
        [answered(best, DAYS)],
    )


@template("tool_use", "calls contacts", "question")
def day_of_missed_call(draw: Draw) -> Scenario:
    contact = a_contact(draw)
    name, day = contact.first, some(draw, "calls", number=contact.number).day
    return Scenario(
        draw.phrase(
            f"On which day did {name} call?",
            f"What day did I miss a call from {name}?",
            f"Tell me the day of the call from {name}",
            f"Remind me of the weekday on which {name} tried to ring",
        ),
        [look_up(contact), steps.LIST_CALLS, steps.answer(day)],
        [answered(day, DAYS)],
    )


@template("tool_use", "travel weather", "question chain", held_out=True)
def weather_at_destination(draw: Draw) -> Scenario:
    for other in rows(draw, "trips"):
        new_city(draw, other.city)
    trip = some(draw, "trips")
    day, degrees = trip.day, draw.state["cities"][trip.city]["degrees"]
    return Scenario(
        draw.phrase(
            f"How warm is it now in the city of my {day} flight?",
            f"What is the temperature now where my trip on {day} goes?",
            f"I fly on {day}. Tell me how many degrees it is there now",
            f"What does the thermometer say right now where my plane lands on {day}?",
        ),
        [steps.LIST_TRIPS, step("city_weather", "Check the weather.", city=trip.city), steps.answer(degrees)],
        [answered(str(degrees), [str(city.degrees) for city in rows(draw, "cities")])],
    )


# Templates that carry what one call says into the next, or choose from a list.


@template("tool_use", "mail todos", "chain")
def forward_and_archive(draw: Draw) -> Scenario:
    mail, name = some(draw, "mails"), some(draw, "mails").sender
    subject, address = mail.subject, draw.state["addresses"][name]["address"]
    forwarded = containing(mail.text, values(draw, "mails", "text"))
    return Scenario(
        draw.phrase(
            f"Forward the {subject} mail to {name}, then archive it",
            f"Send {name} the mail about the {subject} and archive it",
            f"Archive the {subject} mail after you forward it to {name}",
            f"Pass the {subject} email along to {name} and file it in the archive",
        ),
        [
            step("list_mail", "I need its id."),
            step("find_address", "I need the address.", name=name),
            step("forward_mail", "Forward it.", id=mail.key, to=address),
            step("archive_mail", "Archive it.", id=mail.key),
            DONE,
        ],
        [added("outbox", to=address, text=forwarded), updated("mails", mail.key, archived=True)],
    )


@template("tool_use", "music contacts messages", "chain")
def share_song(draw: Draw) -> Scenario:
    song, contact = some(draw, "songs").key, a_contact(draw)
    name = contact.first
    draw.put("player", "now", song=song)
    told = containing(song, map(str, draw.state["songs"]))
    return Scenario(
        draw.phrase(
            f"Text {name} the name of this song",
            f"Message {name} which song is playing",
            f"Send {name} a text with the title of the current song",
            f"Drop {name} a line naming the track that I am hearing",
        ),
        [step("now_playing", "See what is playing."), look_up(contact), send(contact, song), DONE],
        [added("messages", number=contact.number, text=told, outgoing=True)],
    )


@template("tool_use", "travel calendar alarms", "chain", held_out=True)
def flight_to_calendar(draw: Draw) -> Scenario:
    trip = some(draw, "trips")
    city, day, time = trip.city, trip.day, trip.time
    title = saying(city, "flight", "flight to", "trip", "trip to", "departure")
    return Scenario(
        draw.phrase(
            f"Add my {city} flight to the calendar as {city}, and set an alarm for when it leaves",
            f"Schedule an event {city} for my flight there, with an alarm at the same time",
            f"Look up my trip to {city}, then add an event {city} and an alarm for its time",
            f"Pencil in {city} for when my plane there takes off, and have an alarm ring then",
        ),
        [
            steps.LIST_TRIPS,
            step("add_event", "Add the event.", title=city, day=day, time=time),
            step("add_alarm", "Set the alarm.", time=time),
            DONE,
        ],
        [added("events", title=title, day=day, time=time), added("alarms", time=time, on=True)],
    )


@template("tool_use", "shop wallet", "choice")
def buy_cheapest(draw: Draw) -> Scenario:
    good = some(draw, "products").good
    offers = sorted(rows(draw, "products", good=good), key=lambda product: product.price)
    if draw.pick([True, False]):
        change(draw, "products", offers.pop(0).key, stocked=False)
    return Scenario(
        draw.phrase(
            f"Buy the cheapest {good} in stock",
            f"Order one {good}, the cheapest that is not sold out",
            f"I need a new {good}. Buy the cheapest one available",
            f"Purchase whichever {good} on hand costs least",
        ),
        [
            step("find_products", "Compare the prices.", query=good),
            step("add_to_cart", "Put it in the cart.", item=offers[0].key),
            steps.CHECKOUT,
            DONE,
        ],
        bought(offers[0].key),
    )


@template("tool_use", "maps weather", "choice branch")
def nearest_open(draw: Draw) -> Scenario:
    kind, closed = some(draw, "places").kind, draw.pick([0, 1, 1, 2])
    places = sorted(rows(draw, "places", kind=kind), key=lambda place: place.minutes)[: closed + 1]
    for place in places[:-1]:
        change(draw, "places", place.key, open=False)
    return Scenario(
        draw.phrase(
            f"Navigate to the nearest {kind} that is open",
            f"Give me directions to the closest open {kind}",
            f"Find the nearest open {kind} and start the route",
            f"Guide me to whichever {kind} is closest and not shut",
        ),
        [
            step("find_places", "See what is near.", kind=kind),
            *(steps.locate(place.key) for place in places),
            steps.navigate(places[-1].address),
            DONE,
        ],
        [updated("journey", "route", address=places[-1].address)],
    )


# Templates that choose what to do by what they observe.


@template("tool_use", "weather calendar alarms", "branch")
def rain_or_sunset(draw: Draw) -> Scenario:
    event = some(draw, "events")
    title, day, forecast = event.title, event.day, draw.state["forecast"][event.day]
    time, wet = forecast["sunset"], forecast["sky"] == "rain"
    cancel = [steps.find_event(title), step("delete_event", "Delete the event.", id=event.key)]
    remind = [step("get_sunset", "I need the time.", day=day), step("add_alarm", "Set the alarm.", time=time)]
    return Scenario(
        draw.phrase(
            f"If it rains on {day} delete my {title} event, otherwise set an alarm for sunset that day",
            f"Set an alarm for sunset on {day}, but in case of rain remove the event {title} instead",
            f"Check the weather for {day}: cancel {title} if rain, else set an alarm for sunset",
            f"A wet {day} means calling off {title}; on a dry one, have it ring as the sun goes down",
        ),
        [step("get_weather", "Check the weather.", day=day), *(cancel if wet else remind), DONE],
        [removed("events", event.key) if wet else added("alarms", time=time, on=True)],
    )


@template("tool_use", "contacts calls messages", "branch")
def call_or_text(draw: Draw) -> Scenario:
    contact, text, away = a_contact(draw), words.MESSAGES.fresh(draw), draw.pick([True, False])
    name = contact.first
    if away:
        draw.put("unreachable", contact.number, away=True)
    return Scenario(
        draw.phrase(
            f"Call {name}, and if there is no answer text: {text}",
            f"Ring {name} once. If nobody answers, send a message saying {text}",
            f"Phone {name}, and only if they do not pick up, text them {text}",
            f"Try to get {name} on the line; failing that, drop a line that reads {text}",
        ),
        [look_up(contact), steps.ring(contact.number), *[send(contact, text)] * away, DONE],
        [called(contact.number), *[sent(contact, text)] * away],
    )


@template("tool_use", "shop mail", "branch")
def cancel_or_return(draw: Draw) -> Scenario:
    order = some(draw, "orders")
    item, arrived = order.item, order.status == "delivered"
    undo = (
        step("return_order", "It has arrived.", id=order.key)
        if arrived
        else step("cancel_order", "Cancel it.", id=order.key)
    )
    return Scenario(
        draw.phrase(
            f"Cancel my {item} order, or return it if it has arrived",
            f"I no longer want the {item}. Cancel or return the order",
            f"Return the {item} if it was delivered, else cancel the order",
            f"Undo my purchase of the {item}, however far it has got",
        ),
        [steps.LIST_ORDERS, undo, DONE],
        [updated("orders", order.key, status="returned" if arrived else "cancelled")],
    )


@template("tool_use", "rides maps", "branch")
def ride_or_walk(draw: Draw) -> Scenario:
    place, fare, cheap = some(draw, "places"), some(draw, "fares"), draw.pick([True, False])
    name, car, address = place.key, fare.key, place.address
    limit = fare.price + draw.rng.randint(1, 9) * (1 if cheap else -1)
    return Scenario(
        draw.phrase(
            f"Book a {car} car to {name} if it is under ${limit}, otherwise navigate there",
            f"Navigate to {name}, but if a {car} ride costs less than ${limit} book that instead",
            f"Get me to {name}: a {car} ride if the fare is below ${limit}, else directions",
            f"A {car} cab to {name} is fine for under ${limit}; failing that, guide me on foot",
        ),
        [
            steps.locate(name),
            step("get_fares", "Check the fare."),
            steps.ride(address, car) if cheap else steps.navigate(address),
            DONE,
        ],
        [
            added("rides", address=address, car=car, status="booked")
            if cheap
            else updated("journey", "route", address=address)
        ],
    )


@template("tool_use", "health music alarms", "branch", held_out=True)
def reward_or_alarm(draw: Draw) -> Scenario:
    met, song, time = draw.pick([True, False]), some(draw, "songs").key, a_time(draw)
    day = some(draw, "steps", count=draw.rng.randrange(*((8100, 10000) if met else (3000, 8000)), 100)).key
    reward, remind = step("play", "Play the song.", song=song), step("add_alarm", "Set the alarm.", time=time)
    return Scenario(
        draw.phrase(
            f"If I met my step goal on {day} play {song}, otherwise set an alarm for {time}",
            f"Set an alarm for {time}, but if my steps on {day} met the goal play {song} instead",
            f"Check my steps for {day}: play {song} if the goal was met, else set an alarm for {time}",
            f"Enough walking on {day} earns me the track {song}; failing that, have it ring at {time}",
        ),
        [step("get_steps", "Check that day.", day=day), reward if met else remind, DONE],
        [updated("player", "now", song=song) if met else added("alarms", time=time, on=True)],
    )


# Templates that act on just those records which the live state calls for.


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
    paid, owed = a_contact(draw), a_contact(draw)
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
            *(look_up(one), look_up(two), step("list_payments", "See who has been paid.")),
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


# Templates whose reference solutions have 30 steps or more.


@template("tool_use", "notes contacts messages calendar", "long bulk")
def invite_guests(draw: Draw) -> Scenario:
    while len(draw.state["contacts"]) < 16:
        new_contact(draw)
    guests, text = [a_contact(draw) for _ in range(14)], words.MESSAGES.fresh(draw)
    note = some(draw, "notes", text=", ".join(guest.first for guest in guests)).title
    title, day, time = words.EVENTS.fresh(draw), draw.pick(DAYS), a_time(draw)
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
            *(call for guest in guests for call in (look_up(guest), send(guest, text))),
            step("add_event", "Add the event.", title=title, day=day, time=time),
            DONE,
        ],
        [*(sent(guest, text) for guest in guests), added("events", title=title, day=day, time=time)],
    )


@template("tool_use", "files notes", "long bulk save_first")
def empty_folder(draw: Draw) -> Scenario:
    folder, other = draw.rng.sample(FOLDERS, 2)
    some(draw, "files", folder=other)
    while len(names := [file.key for file in rows(draw, "files", folder=folder)]) < 14:
        new_file(draw, folder)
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
        new_mail(draw)
    solution, checks = [step("list_mail", "I need the ids.")], []
    for key in draw.state["mails"]:
        chore, day = words.CHORES.fresh(draw), draw.pick(DAYS)
        change(draw, "mails", key, text=f"Please {chore} on {day}")
        read, archive = step("read_mail", "Read it.", id=key), step("archive_mail", "Archive it.", id=key)
        solution += [read, steps.add_todo(chore, day), archive]
        text = saying(chore, f"on {day}")
        checks += [added("todos", text=text, day=day, done=False), updated("mails", key, archived=True)]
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
