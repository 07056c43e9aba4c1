from agentlab.emulator.apps.alarms import get_time
from agentlab.emulator.gui.parts import (
    Ask,
    Call,
    Command,
    Dialog,
    Field,
    Go,
    Heading,
    Page,
    Row,
    Sheet,
    deletion,
    form,
    or_else,
)
from agentlab.emulator.phone import Phone


def alarms(phone: Phone, page: Page) -> Sheet:
    rows = []
    for key, alarm in sorted(phone.state["alarms"].items(), key=lambda item: item[1]["time"].zfill(5)):
        ask, flip = Ask(delete, key), Call("switch_alarm", {"id": key, "on": not alarm["on"]})
        rows.append(Row(alarm["time"], "", ask, ask, "alarms", bool(alarm["on"]), flip))
    parts = [Heading(f"It is {get_time(phone)}"), *or_else(rows, "No alarms")]
    return Sheet("Alarms", parts, floating=Command("New alarm", Go(new)))


def new(phone: Phone, page: Page) -> Sheet:
    return form("New alarm", "add_alarm", [Field("time", "Time, such as 7:30")])


def delete(phone: Phone, key: int) -> Dialog:
    return deletion("alarm", phone.get("alarms", key)["time"], "delete_alarm", key)
