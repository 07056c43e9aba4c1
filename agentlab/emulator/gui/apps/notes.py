from agentlab.emulator.gui.boxes import wrap
from agentlab.emulator.gui.parts import (
    Ask,
    Call,
    Command,
    Dialog,
    Field,
    Focus,
    Go,
    Page,
    Row,
    Sheet,
    Text,
    deletion,
    form,
    or_else,
)
from agentlab.emulator.gui.placing import COLUMNS, MAX_LINES
from agentlab.emulator.phone import Phone


def notes(phone: Phone, page: Page) -> Sheet:
    rows = [
        Row(record["title"], "", Go(note, key), Ask(delete, key), icon="notes")
        for key, record in phone.state["notes"].items()
    ]
    return Sheet("Notes", or_else(rows, "No notes"), floating=Command("New note", Go(new)))


def note(phone: Phone, page: Page) -> Sheet:
    record = phone.get("notes", page.key)
    lines = wrap(record["text"], COLUMNS, len(record["text"]) + 1)
    pieces = lines if len(lines) > MAX_LINES else [record["text"]]  # a long note scrolls by the line
    add = Command("Add", Call("append_note", {"title": record["title"]}, ("text",)))
    return Sheet(
        record["title"],
        [Text(piece, double=Focus("text")) for piece in pieces],
        Command("Delete", Ask(delete, page.key)),
        composer=(Field("text", "Add to this note"), add),
    )


def new(phone: Phone, page: Page) -> Sheet:
    return form("New note", "add_note", [Field("title", "Title"), Field("text", "Text")])


def delete(phone: Phone, key: int) -> Dialog:
    return deletion("note", phone.get("notes", key)["title"], "delete_note", key)
