from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import DAYS, Id, Time, listing

app = App("alarms", alarms={})


@app.reads
def get_time(phone: Phone) -> str:
    """Read the day and time."""
    hours, minutes = divmod(phone.now // 60, 60)
    return f"{DAYS[hours // 24 % 7]} {hours % 24}:{minutes:02}"


@app.reads
def list_alarms(phone: Phone) -> str:
    """List the id and time of every alarm."""
    return listing(f"#{key} {a['time']}{'' if a['on'] else ' off'}" for key, a in phone.state["alarms"].items())


@app.writes
def add_alarm(phone: Phone, time: Time) -> str:
    """Set a new alarm."""
    return f"added #{phone.add('alarms', time=time, on=True)}"


@app.writes
def switch_alarm(phone: Phone, id: Id, on: bool) -> str:
    """Switch an alarm on or off, and keep it."""
    phone.update("alarms", id, on=on)
    return "ok"


@app.writes
def delete_alarm(phone: Phone, id: Id) -> str:
    """Delete an alarm."""
    phone.remove("alarms", id)
    return "ok"
