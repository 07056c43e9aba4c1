from agentlab.emulator.apps.everyday.common import Count, named, today
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import Day, Id, Text, listing

app = App("health", steps={}, workouts={}, pills={}, goals={"daily": {"steps": 8000}})


@app.reads
def get_steps(phone: Phone, day: Day) -> str:
    """Read a day's steps, and whether they met the goal."""
    count = phone.state["steps"].get(day, {"count": 0})["count"]
    return f"{count}, goal {'met' if count >= phone.get('goals', 'daily')['steps'] else 'missed'}"


@app.reads
def list_workouts(phone: Phone) -> str:
    """List the id, sport, day and length of every workout."""
    return listing(f"#{key} {w['sport']} {w['day']} {w['minutes']} min" for key, w in phone.state["workouts"].items())


@app.reads
def list_pills(phone: Phone) -> str:
    """List the user's pills, with the doses logged today."""
    pills = phone.state["pills"].items()
    return listing(f"{name} taken {p['doses']}" if p["doses"] else f"{name} due" for name, p in pills)


@app.writes
def log_workout(phone: Phone, sport: Text, minutes: Count) -> str:
    """Log a workout for today."""
    return f"added #{phone.add('workouts', sport=sport, day=today(phone), minutes=minutes)}"


@app.writes
def delete_workout(phone: Phone, id: Id) -> str:
    """Delete a workout."""
    phone.remove("workouts", id)
    return "ok"


@app.writes
def log_pill(phone: Phone, name: Text) -> str:
    """Log one more dose of a pill."""
    key, pill = named(phone, "pills", name)
    phone.update("pills", key, doses=pill["doses"] + 1)
    return "ok"


@app.writes
def set_goal(phone: Phone, steps: Count) -> str:
    """Set the daily step goal."""
    phone.update("goals", "daily", steps=steps)
    return "ok"
