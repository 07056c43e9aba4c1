from typing import Annotated

from agentlab.emulator.apps.everyday.common import named, online, same, shaped
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Day, Id, Text, found, listing
from agentlab.episode import Record

Seat = Annotated[str, shaped(r"[1-9][0-9]?[A-Fa-f]", "12A")]

app = App("travel", flights={}, hotels={}, trips={}, stays={})


def _line(key: int | str, trip: Record) -> str:
    seat = f" seat {trip['seat']}" if trip["seat"] else ""
    return f"#{key} {trip['city']} {trip['day']} {trip['time']}{seat}{' checked in' * trip['checked_in']}"


@app.reads
def find_flights(phone: Phone, city: Text) -> str:
    """List the id, day, time and price of this week's flights to a city."""
    online(phone, "travel")
    flights = [(key, f) for key, f in phone.state["flights"].items() if same(f["city"], city)]
    return found((f"#{key} {f['day']} {f['time']} ${f['price']}" for key, f in flights), f"flight to {city}")


@app.reads
def find_hotels(phone: Phone, city: Text) -> str:
    """List a city's hotels, with the price of a night and what each offers."""
    online(phone, "travel")
    hotels = [(name, h) for name, h in phone.state["hotels"].items() if same(h["city"], city)]
    return found((f"{name} ${h['price']} {h['perk']}" for name, h in hotels), f"hotel in {city}")


@app.reads
def list_trips(phone: Phone) -> str:
    """List the user's flights, each with its trip id, and then their hotels."""
    stays = [f"{stay['hotel']} {stay['day']}" for stay in phone.state["stays"].values()]
    return listing([*(_line(key, trip) for key, trip in phone.state["trips"].items()), *stays])


@app.commits
def book_flight(phone: Phone, id: Id) -> str:
    """Book and pay for a flight from find_flights."""
    online(phone, "travel")
    flight = phone.get("flights", id)
    key = phone.add("trips", city=flight["city"], day=flight["day"], time=flight["time"], seat="", checked_in=False)
    return f"booked #{key}"


@app.commits
def book_hotel(phone: Phone, hotel: Text, day: Day) -> str:
    """Book and pay for one night."""
    online(phone, "travel")
    phone.add("stays", hotel=named(phone, "hotels", hotel)[0], day=day)
    return "booked"


@app.writes
def check_in(phone: Phone, id: Id) -> str:
    """Check in for a trip."""
    phone.update("trips", id, checked_in=True)
    return "ok"


@app.writes
def pick_seat(phone: Phone, id: Id, seat: Seat) -> str:
    """Choose the seat for a trip. Another seat undoes the check-in."""
    trip = phone.get("trips", id)
    if trip["seat"] == seat.upper():
        return "ok"
    phone.update("trips", id, seat=seat.upper(), checked_in=False)
    return "ok, check-in undone" if trip["checked_in"] else "ok"


@app.commits
def cancel_trip(phone: Phone, id: Id) -> str:
    """Give up a booked flight for good, unless it is checked in."""
    if phone.get("trips", id)["checked_in"]:
        raise ToolError("precondition", "the trip is checked in")
    phone.remove("trips", id)
    return "ok"
