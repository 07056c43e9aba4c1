from typing import Annotated

from pydantic import Field

from agentlab.emulator.apps.everyday.common import named, online, shaped
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import Id, Text, listing

Email = Annotated[str, shaped(r"[^@\s]+@[^@\s]+\.\w+", "ana@mail.com"), Field(description="an email address")]

app = App("mail", mails={}, outbox={}, addresses={})


def _send(phone: Phone, to: str, text: str) -> str:
    online(phone, "mail")
    phone.add("outbox", to=to.lower(), text=text)
    return "sent"


@app.reads
def list_mail(phone: Phone) -> str:
    """List the id, sender and subject of every mail in the inbox."""
    mails = phone.state["mails"].items()
    return listing(f"#{key} {m['sender']}: {m['subject']}" for key, m in mails if not m["archived"])


@app.reads
def read_mail(phone: Phone, id: Id) -> str:
    """Read a mail's text."""
    return phone.get("mails", id)["text"]


@app.reads
def find_address(phone: Phone, name: Text) -> str:
    """Look up a person's email address."""
    return named(phone, "addresses", name)[1]["address"]


@app.commits
def send_mail(phone: Phone, to: Email, text: Text) -> str:
    """Send a mail. It cannot be taken back."""
    return _send(phone, to, text)


@app.commits
def reply_mail(phone: Phone, id: Id, text: Text) -> str:
    """Reply to a mail's sender."""
    return _send(phone, find_address(phone, phone.get("mails", id)["sender"]), text)


@app.commits
def forward_mail(phone: Phone, id: Id, to: Email) -> str:
    """Send a mail on to another address."""
    return _send(phone, to, phone.get("mails", id)["text"])


@app.writes
def archive_mail(phone: Phone, id: Id) -> str:
    """Take a mail out of the inbox, and keep it."""
    phone.update("mails", id, archived=True)
    return "ok"


@app.writes
def delete_mail(phone: Phone, id: Id) -> str:
    """Delete a mail for good."""
    phone.remove("mails", id)
    return "ok"
