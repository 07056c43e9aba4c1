from typing import Annotated, Literal

from pydantic import Field

from agentlab.emulator.apps.everyday.common import Address, Amount, online
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import AnyCase, Id, listing
from agentlab.episode import Record

Car = Annotated[Literal["basic", "large", "luxury"], AnyCase]

app = App("rides", rides={}, fares={"basic": {"price": 10}, "large": {"price": 20}, "luxury": {"price": 40}})


def _require(phone: Phone, id: int, status: str) -> Record:
    if (ride := phone.get("rides", id))["status"] != status:
        raise ToolError("precondition", f"the ride is {ride['status']}")
    return ride


@app.reads
def get_fares(phone: Phone) -> str:
    """List what each kind of car costs now, to anywhere in town."""
    online(phone, "rides")
    return listing(f"{car} ${fare['price']}" for car, fare in phone.state["fares"].items())


@app.reads
def list_rides(phone: Phone) -> str:
    """List the id, address and status of every ride."""
    return listing(f"#{key} {r['address']} {r['status']}" for key, r in phone.state["rides"].items())


@app.commits
def book_ride(phone: Phone, address: Address, car: Car) -> str:
    """Book a car from here to an address."""
    online(phone, "rides")
    return f"booked #{phone.add('rides', address=address, car=car, status='booked', stars=0, tip=0)}"


@app.writes
def cancel_ride(phone: Phone, id: Id) -> str:
    """Cancel a ride that has not begun."""
    _require(phone, id, "booked")
    phone.update("rides", id, status="cancelled")
    return "ok"


@app.writes
def rate_ride(phone: Phone, id: Id, stars: Annotated[int, Field(ge=1, le=5)]) -> str:
    """Rate a finished ride."""
    _require(phone, id, "finished")
    phone.update("rides", id, stars=stars)
    return "ok"


@app.commits
def tip_driver(phone: Phone, id: Id, amount: Amount) -> str:
    """Tip the driver of a finished ride."""
    phone.update("rides", id, tip=_require(phone, id, "finished")["tip"] + amount)
    return "paid"
