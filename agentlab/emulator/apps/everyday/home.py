from typing import Annotated, Literal

from pydantic import Field

from agentlab.emulator.apps.everyday.common import named
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import AnyCase, Text, listing

Scene = Annotated[Literal["day", "night", "away", "eco"], AnyCase]

SCENE_HEATING = {"day": 20, "night": 16, "away": 12, "eco": 15}

app = App("home", devices={}, house={"heating": {"value": 20}, "scene": {"value": "day"}, "lock": {"value": False}})


@app.reads
def list_devices(phone: Phone) -> str:
    """List every device in the house, and whether it is on."""
    return listing(f"{name} {'on' if device['on'] else 'off'}" for name, device in phone.state["devices"].items())


@app.reads
def get_home(phone: Phone) -> str:
    """Read the scene, the heating and the door's lock."""
    scene, heating, lock = (phone.get("house", name)["value"] for name in ("scene", "heating", "lock"))
    return f"{scene}, heating {heating}, {'locked' if lock else 'unlocked'}"


@app.writes
def set_device(phone: Phone, name: Text, on: bool) -> str:
    """Tell a device to switch on or off. One that has hung ignores this until it is restarted."""
    key, device = named(phone, "devices", name)
    if not device["hung"]:
        phone.update("devices", key, on=on)
    return "ok"


@app.writes
def restart_device(phone: Phone, name: Text) -> str:
    """Restart a device. It stays on or off as it was."""
    phone.update("devices", named(phone, "devices", name)[0], hung=False)
    return "ok"


@app.writes
def set_heating(phone: Phone, degrees: Annotated[int, Field(ge=5, le=30)]) -> str:
    """Set the heating, in degrees Celsius."""
    phone.update("house", "heating", value=degrees)
    return "ok"


@app.writes
def set_scene(phone: Phone, scene: Scene) -> str:
    """Start a scene, which sets the heating to its own level."""
    phone.update("house", "scene", value=scene)
    phone.update("house", "heating", value=SCENE_HEATING[scene])
    return f"ok, heating {SCENE_HEATING[scene]}"


@app.writes
def lock_door(phone: Phone, on: bool) -> str:
    """Lock the front door, or unlock it."""
    phone.update("house", "lock", value=on)
    return "ok"
