from agentlab.emulator.gui.parts import (
    Ask,
    Bubble,
    Call,
    Command,
    Dialog,
    Field,
    Go,
    Page,
    Row,
    Sheet,
    deletion,
    form,
    or_else,
    permitted,
)
from agentlab.emulator.phone import Phone
from agentlab.episode import Record

MESSAGE = Field("text", "Message")
YOU = "You: "


def sender(phone: Phone, number: str) -> str:
    contacts = phone.state.get("contacts", {}).values() if permitted(phone, "contacts") else ()
    name = next((c.get("name") for c in contacts if str(c.get("number")) == number), None)
    return f"{name} ({number})" if name else number


def preview(phone: Phone, message: Record, icon: str = "") -> Row:
    number = str(message["number"])
    title, text = sender(phone, number), YOU * message["outgoing"] + message["text"]
    return Row(title, text, Go(thread, number, app="messages"), icon=icon or (title[0] if title != number else "#"))


def conversations(phone: Phone, page: Page) -> Sheet:
    latest: dict[str, Record] = {}
    for message in reversed(phone.state["messages"].values()):
        latest.setdefault(str(message["number"]), message)
    rows = [preview(phone, message) for message in latest.values()]
    return Sheet("Messages", or_else(rows, "No messages"), floating=Command("New message", Go(new)))


def thread(phone: Phone, page: Page) -> Sheet:
    bubbles = [
        Bubble(m["text"], m["outgoing"], Ask(delete, key))
        for key, m in phone.state["messages"].items()
        if str(m["number"]) == page.key
    ]
    send = Command("Send", Call("send_message", {"number": page.key}, ("text",)))
    parts = or_else(bubbles, "No messages")
    return Sheet(sender(phone, page.key), parts, composer=(MESSAGE, send), from_end=True)


def new(phone: Phone, page: Page) -> Sheet:
    return form("New message", "send_message", [Field("number", "To (phone number)"), MESSAGE], button="Send")


def delete(phone: Phone, key: int) -> Dialog:
    return deletion("message", phone.get("messages", key)["text"], "delete_message", key)
