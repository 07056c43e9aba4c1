from agentlab.emulator.apps.everyday.common import Address, named, online, same
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Text, found

app = App("maps", places={}, journey={"here": {"address": "1 Main Street"}, "route": {"address": ""}})


def _located(phone: Phone) -> None:
    if phone.setting("location") is False:  # a phone without the settings app always knows where it is
        raise ToolError("permission_denied", "location is off")


@app.reads
def find_places(phone: Phone, kind: Text) -> str:
    """List the places of a kind, such as cafe, and how many minutes away each is."""
    online(phone, "maps")
    places = phone.state["places"].items()
    return found((f"{name} {p['minutes']} min" for name, p in places if same(p["kind"], kind)), f"{kind} nearby")


@app.reads
def get_place(phone: Phone, name: Text) -> str:
    """Read a place's address, and whether it is open."""
    online(phone, "maps")
    place = named(phone, "places", name)[1]
    return f"{place['address']}, {'open' if place['open'] else 'closed'}{', starred' * place['starred']}"


@app.reads
def get_location(phone: Phone) -> str:
    """Read the address at which the phone is."""
    _located(phone)
    return phone.get("journey", "here")["address"]


@app.writes
def navigate(phone: Phone, address: Address) -> str:
    """Start directions to an address."""
    online(phone, "maps")
    _located(phone)
    phone.update("journey", "route", address=address)
    return "ok"


@app.writes
def stop_route(phone: Phone) -> str:
    """End the directions."""
    phone.update("journey", "route", address="")
    return "ok"


@app.writes
def star_place(phone: Phone, name: Text, on: bool) -> str:
    """Give a place a star, or take it away."""
    phone.update("places", named(phone, "places", name)[0], starred=on)
    return "ok"
