from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Day, Id, Text, listing

app = App("todos", todos={})


@app.reads
def list_todos(phone: Phone) -> str:
    """List the id, text and day of every open to-do."""
    return listing(f"#{key} {t['text']} {t['day']}" for key, t in phone.state["todos"].items() if not t["done"])


@app.writes
def add_todo(phone: Phone, text: Text, day: Day) -> str:
    """Add a to-do for a day of this week."""
    return f"added #{phone.add('todos', text=text, day=day, done=False)}"


@app.writes
def finish_todo(phone: Phone, id: Id) -> str:
    """Tick off a to-do."""
    phone.update("todos", id, done=True)
    return "ok"


@app.writes
def move_todo(phone: Phone, id: Id, day: Day) -> str:
    """Move an open to-do to another day."""
    if phone.get("todos", id)["done"]:
        raise ToolError("precondition", "the to-do is done")
    phone.update("todos", id, day=day)
    return "ok"


@app.writes
def delete_todo(phone: Phone, id: Id) -> str:
    """Delete a to-do."""
    phone.remove("todos", id)
    return "ok"
