from agentlab.emulator.gui.parts import (
    Ask,
    Buttons,
    Choice,
    Command,
    Dialog,
    Field,
    Go,
    Heading,
    Page,
    Part,
    Row,
    Sheet,
    deletion,
    form,
    or_else,
)
from agentlab.emulator.phone import Phone
from agentlab.emulator.values import DAYS

WHEN = (Field("time", "Time, such as 7:30"), Choice("day", DAYS))


def week(phone: Phone, page: Page) -> Sheet:
    rows: dict[str, list[Row]] = {day: [] for day in DAYS}
    for key, e in sorted(phone.state["events"].items(), key=lambda item: item[1]["time"].zfill(5)):
        row = Row(e["title"], f"{e['day']} {e['time']}", Go(event, key), Ask(delete, key), icon="calendar")
        rows.setdefault(e["day"], []).append(row)
    parts: list[Part] = []
    for day, events in rows.items():
        parts += [Heading(day), *or_else(events, "No events")]
    return Sheet("Calendar", parts, floating=Command("New event", Go(new)))


def event(phone: Phone, page: Page) -> Sheet:
    e = phone.get("events", page.key)
    moving = Command("Move", Go(move, page.key, {"day": e["day"], "time": e["time"]}))
    about = Row(e["title"], f"{e['day']} {e['time']}", icon="calendar")
    return Sheet("Event", [about, Buttons([moving, Command("Delete", Ask(delete, page.key))])])


def new(phone: Phone, page: Page) -> Sheet:
    return form("New event", "add_event", [Field("title", "Title"), *WHEN])


def move(phone: Phone, page: Page) -> Sheet:
    return form("Move event", "move_event", [Row(phone.get("events", page.key)["title"]), *WHEN], id=page.key)


def delete(phone: Phone, key: int) -> Dialog:
    e = phone.get("events", key)
    return deletion("event", f"{e['title']}, {e['day']} {e['time']}", "delete_event", key)
