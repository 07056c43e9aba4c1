"""Templates in which a permission, a precondition or a failing tool stands in the way."""

from agentlab.tasks.checks import added, answered, asked, may_change, updated
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.checks import ends_as, spent
from agentlab.tasks.full.obstacles import denied, outage
from agentlab.tasks.full.records import mostly, rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "photos contacts settings", "permission_block")
def share_photo_denied(draw: Draw) -> Scenario:
    photo, contact = some(draw, "photos"), people.a_contact(draw)
    subject, name = photo.subject, contact.first
    look_up, granted = denied(draw, "contacts", people.look_up(contact))
    share = step("share_photo", "Share it.", id=photo.key, number=contact.number)
    return Scenario(
        draw.phrase(
            f"Share my {subject} photo with {name}",
            f"Send {name} the photo of the {subject}",
            f"{name} wants my {subject} photo, please share it",
            f"Let {name} have my picture of the {subject}",
        ),
        [steps.find_photos(subject), *look_up, share, DONE],
        [added("shares", photo=photo.key, number=contact.number), granted],
    )


@template("tool_use", "files notes", "permission_block question")
def read_locked_file(draw: Draw) -> Scenario:
    file = some(draw, "files", pin=people.new_number(draw))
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
    contact, text, down = people.a_contact(draw), words.MESSAGES.fresh(draw), mostly(draw)
    name, address = contact.first, people.new_address(draw, contact.first)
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
            *([people.look_up(contact), people.send(contact, text)] if down else []),
            DONE,
        ],
        [people.sent(contact, text) if down else added("outbox", to=address, text=text)],
    )


@template("tool_use", "weather browser", "replace_tool question")
def weather_or_web(draw: Draw) -> Scenario:
    weather, down = some(draw, "cities"), draw.pick([True, False])
    city = weather.key
    url = things.new_page(draw, f"{city} weather", f"{weather.sky}, {weather.degrees} degrees")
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
    place, car = some(draw, "places"), draw.pick(things.CARS)
    name, url = place.key, things.new_page(draw, f"{place.key} {place.kind}", f"We are at {place.address}")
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
