from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Id, Text, listing, words

app = App("notes", notes={})


def _titled(phone: Phone, title: str) -> int | str | None:
    return next((key for key, note in phone.state["notes"].items() if words(note["title"]) == words(title)), None)


def _existing(phone: Phone, title: str) -> int | str:
    if (key := _titled(phone, title)) is None:
        raise ToolError("not_found", f"no note named {title}")
    return key


@app.reads
def list_notes(phone: Phone) -> str:
    """List the id and title of every note."""
    return listing(f"#{key} {note['title']}" for key, note in phone.state["notes"].items())


@app.reads
def read_note(phone: Phone, title: Text) -> str:
    """Read a note's text."""
    return phone.get("notes", _existing(phone, title))["text"]


@app.writes
def add_note(phone: Phone, title: Text, text: Text) -> str:
    """Write a new note. Titles are unique."""
    if _titled(phone, title) is not None:
        raise ToolError("conflict", f"a note named {title} exists")
    return f"added #{phone.add('notes', title=title, text=text)}"


@app.writes
def append_note(phone: Phone, title: Text, text: Text) -> str:
    """Add text to the end of a note."""
    key = _existing(phone, title)
    phone.update("notes", key, text=f"{phone.get('notes', key)['text']}, {text}")
    return "ok"


@app.writes
def delete_note(phone: Phone, id: Id) -> str:
    """Delete a note."""
    phone.remove("notes", id)
    return "ok"
