from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import Day, Id, Text, Time, found, listing, mentions

app = App("calendar", events={})


@app.reads
def list_events(phone: Phone, day: Day) -> str:
    """List the events on a day of this week."""
    return listing(f"#{key} {e['title']} {e['time']}" for key, e in phone.state["events"].items() if e["day"] == day)


@app.reads
def find_event(phone: Phone, title: Text) -> str:
    """List the id, day and time of every event with these words in its title."""
    events = phone.state["events"].items()
    lines = (f"#{key} {e['title']} {e['day']} {e['time']}" for key, e in events if mentions(e["title"], title))
    return found(lines, f"event named {title}")


@app.writes
def add_event(phone: Phone, title: Text, day: Day, time: Time) -> str:
    """Put an event in this week's calendar."""
    return f"added #{phone.add('events', title=title, day=day, time=time)}"


@app.writes
def move_event(phone: Phone, id: Id, day: Day, time: Time) -> str:
    """Move an event to another day and time."""
    phone.update("events", id, day=day, time=time)
    return "ok"


@app.writes
def delete_event(phone: Phone, id: Id) -> str:
    """Delete an event."""
    phone.remove("events", id)
    return "ok"
