from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import Id, Number, Text, found, mentions

app = App("contacts", contacts={})


@app.reads
def find_contact(phone: Phone, name: Text) -> str:
    """List the id, name and number of every contact with this first, last or full name."""
    contacts = phone.state["contacts"].items()
    lines = (f"#{key} {c['name']} {c['number']}" for key, c in contacts if mentions(c["name"], name))
    return found(lines, f"contact named {name}")


@app.writes
def add_contact(phone: Phone, name: Text, number: Number) -> str:
    """Save a new contact."""
    return f"added #{phone.add('contacts', name=name, number=number)}"


@app.writes
def edit_contact(phone: Phone, id: Id, number: Number) -> str:
    """Change a contact's number."""
    phone.update("contacts", id, number=number)
    return "ok"


@app.writes
def delete_contact(phone: Phone, id: Id) -> str:
    """Delete a contact."""
    phone.remove("contacts", id)
    return "ok"
