from agentlab.emulator.apps.everyday.common import create, named, online, today
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Id, Number, listing

app = App("calls", calls={}, voicemails={}, blocked={}, unreachable={})


@app.reads
def list_calls(phone: Phone) -> str:
    """List the latest five calls, made and missed, with their numbers and days."""
    return listing(f"{c['kind']} {c['number']} {c['day']}" for c in list(phone.state["calls"].values())[-5:])


@app.reads
def list_voicemail(phone: Phone) -> str:
    """List the id, number and words of every voicemail."""
    return listing(f"#{key} from {v['number']}: {v['text']}" for key, v in phone.state["voicemails"].items())


@app.reads
def list_blocked(phone: Phone) -> str:
    """List the blocked numbers."""
    return listing(map(str, phone.state["blocked"]))


@app.commits
def call(phone: Phone, number: Number) -> str:
    """Ring a number for the user, and say whether anyone answered."""
    online(phone, "network")
    if number in phone.state["blocked"]:
        raise ToolError("precondition", f"{number} is blocked")
    phone.add("calls", kind="made", number=number, day=today(phone))
    return "no answer" if number in phone.state["unreachable"] else "connected"


@app.writes
def block(phone: Phone, number: Number) -> str:
    """Block calls from and to a number."""
    create(phone, "blocked", number, number=number)
    return "ok"


@app.writes
def unblock(phone: Phone, number: Number) -> str:
    """Allow a blocked number again."""
    phone.remove("blocked", named(phone, "blocked", number)[0])
    return "ok"


@app.writes
def delete_voicemail(phone: Phone, id: Id) -> str:
    """Delete a voicemail for good."""
    phone.remove("voicemails", id)
    return "ok"
