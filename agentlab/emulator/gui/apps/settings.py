from agentlab.emulator.apps.settings import LOW_BATTERY
from agentlab.emulator.gui.parts import (
    Ask,
    Call,
    Close,
    Command,
    Dialog,
    Field,
    Go,
    Heading,
    Page,
    Part,
    Row,
    Sheet,
    Slider,
    Text,
    form,
)
from agentlab.emulator.phone import Phone

PERMISSION_CONTROLLER = "com.android.permissioncontroller"
LABELS = {
    "wifi": "Wi-Fi",
    "bluetooth": "Bluetooth",
    "airplane": "Airplane mode",
    "hotspot": "Hotspot",
    "silent": "Silent mode",
    "location": "Location",
    "saver": "Battery saver",
    "volume": "Volume",
    "brightness": "Brightness",
}


def flip(phone: Phone, name: str) -> Call:
    return Call("switch", {"name": name, "on": not phone.setting(name)})


def slider(phone: Phone, name: str) -> Slider:
    return Slider(f"{LABELS[name]} slider", phone.setting(name), f"set_{name}")


def _toggle(phone: Phone, name: str) -> Row:
    return Row(LABELS[name], tap=flip(phone, name), on=bool(phone.setting(name)))


def _level(phone: Phone, name: str) -> list[Part]:
    """The row leads to a form, since an agent that sees no pixels cannot aim at a slider."""
    now = str(phone.setting(name))
    return [Row(LABELS[name], f"{now}%", Go(level, name, {"level": now})), slider(phone, name)]


def _charge(phone: Phone) -> str:
    charge = phone.setting("battery")
    return f"{charge}%, {'low' if charge <= LOW_BATTERY else 'good'}"


def settings(phone: Phone, page: Page) -> Sheet:
    parts = [
        Heading("Connections"),
        *(_toggle(phone, name) for name in ("wifi", "bluetooth", "airplane", "hotspot")),
        Heading("Sound and display"),
        _toggle(phone, "silent"),
        *_level(phone, "volume"),
        *_level(phone, "brightness"),
        Heading("Power"),
        Row("Battery", _charge(phone), Go(battery)),
        Heading("Privacy"),
        _toggle(phone, "location"),
        Row("Permissions", "Access to each app", Go(permissions)),
    ]
    return Sheet("Settings", parts)


def level(phone: Phone, page: Page) -> Sheet:
    return form(LABELS[page.key], f"set_{page.key}", [Field("level", "Level, 0 to 100")])


def battery(phone: Phone, page: Page) -> Sheet:
    return Sheet("Battery", [Text(_charge(phone), "large"), _toggle(phone, "saver")])


def permissions(phone: Phone, page: Page) -> Sheet:
    """No tool takes a permission away, so no screen does."""
    rows = [
        Row(str(app).capitalize(), "Allowed", icon=str(app))
        if record["value"]
        else Row(str(app).capitalize(), "Not allowed", Ask(permission, app), icon=str(app))
        for app, record in phone.state["permissions"].items()
    ]
    return Sheet("Permissions", rows)


def permission(phone: Phone, app: str) -> Dialog:
    commands = (Command("Deny", Close()), Command("Allow", Call("request_permission", {"app": app})))
    return Dialog("Allow access?", f"Allow the assistant to use {app.capitalize()}?", commands, PERMISSION_CONTROLLER)
