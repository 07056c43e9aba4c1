from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import Id, Number, Text, listing

app = App("messages", messages={})


@app.commits
def send_message(phone: Phone, number: Number, text: Text) -> str:
    """Send a text message. It cannot be taken back."""
    if phone.setting("airplane"):
        raise ToolError("precondition", "airplane mode is on")
    phone.add("messages", number=number, text=text, outgoing=True, at=phone.now)
    return "sent"


@app.reads
def list_messages(phone: Phone) -> str:
    """List the five latest messages, sent and received, oldest first."""
    latest = list(phone.state["messages"].items())[-5:]
    return listing(f"#{key} {'to' if m['outgoing'] else 'from'} {m['number']}: {m['text']}" for key, m in latest)


@app.writes
def delete_message(phone: Phone, id: Id) -> str:
    """Delete a received message."""
    if phone.get("messages", id)["outgoing"]:
        raise ToolError("precondition", "a sent message cannot be taken back")
    phone.remove("messages", id)
    return "ok"
