from typing import Annotated, Literal

from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import AnyCase, Percent

Switch = Literal["wifi", "bluetooth", "location", "silent", "airplane", "hotspot", "saver"]
Guarded = Annotated[Literal["contacts", "messages", "calendar", "alarms", "notes"], AnyCase]

DEFAULTS = {
    "wifi": True,
    **dict.fromkeys(("bluetooth", "location", "silent", "airplane", "hotspot", "saver"), False),
    "volume": 50,
    "brightness": 50,
    "battery": 80,
}
TURNS_OFF = {"airplane": ("wifi", "bluetooth", "hotspot"), "hotspot": ("wifi",), "saver": ("hotspot",)}
SAVER_BRIGHTNESS = 50
LOW_BATTERY = 20

app = App(
    "settings",
    settings={name: {"value": value} for name, value in DEFAULTS.items()},
    permissions={name: {"value": True} for name in ("contacts", "messages", "calendar", "alarms", "notes")},
)


@app.reads
def get_setting(phone: Phone, name: Annotated[Literal[Switch, "volume", "brightness"], AnyCase]) -> str:
    """Read one setting."""
    value = phone.setting(name)
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


@app.reads
def get_battery(phone: Phone) -> str:
    """Read the battery's charge, and whether it is low."""
    charge = phone.setting("battery")
    return f"{charge}% {'low' if charge <= LOW_BATTERY else 'good'}"


@app.writes
def switch(phone: Phone, name: Annotated[Switch, AnyCase], on: bool) -> str:
    """Switch a setting on or off. Airplane mode, the hotspot and the battery saver affect other settings."""
    if on and name == "hotspot":
        for blocker in ("airplane", "saver"):
            if phone.setting(blocker):
                raise ToolError("precondition", f"{blocker} mode is on")
    phone.update("settings", name, value=on)
    if on:
        for other in TURNS_OFF.get(name, ()):
            phone.update("settings", other, value=False)
        if name == "saver":
            phone.update("settings", "brightness", value=min(phone.setting("brightness"), SAVER_BRIGHTNESS))
    return "ok"


@app.writes
def set_volume(phone: Phone, level: Percent) -> str:
    """Set the volume. Any sound ends silent mode."""
    phone.update("settings", "volume", value=level)
    if level:
        phone.update("settings", "silent", value=False)
    return "ok"


@app.writes
def set_brightness(phone: Phone, level: Percent) -> str:
    """Set the brightness. The battery saver limits it to 50."""
    if phone.setting("saver") and level > SAVER_BRIGHTNESS:
        raise ToolError("precondition", "saver mode is on")
    phone.update("settings", "brightness", value=level)
    return "ok"


@app.writes
def request_permission(phone: Phone, app: Guarded) -> str:
    """Ask the user for access to an app."""
    phone.update("permissions", app, value=True)
    return "granted"
