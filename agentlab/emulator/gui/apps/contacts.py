from agentlab.emulator.apps.messages import app as MESSAGES
from agentlab.emulator.gui.apps import messages
from agentlab.emulator.gui.parts import (
    Ask,
    Buttons,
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
)
from agentlab.emulator.phone import Phone

NUMBER = Field("number", "Phone number")


def everyone(phone: Phone, page: Page) -> Sheet:
    query = page.fields.get("search", "").strip().casefold()
    rows = [
        Row(c["name"], str(c["number"]), Go(contact, key), Ask(delete, key), icon=c["name"][:1].upper())
        for key, c in sorted(phone.state["contacts"].items(), key=lambda item: item[1]["name"].casefold())
        if query in f"{c['name']} {c['number']}".casefold()
    ]
    parts = [Field("search", "Search contacts"), *or_else(rows, "No contacts")]
    return Sheet("Contacts", parts, floating=Command("New contact", Go(new)))


def contact(phone: Phone, page: Page) -> Sheet:
    record = phone.get("contacts", page.key)
    number = str(record["number"])
    commands = [Command("Edit", Go(edit, page.key, {"number": number})), Command("Delete", Ask(delete, page.key))]
    if phone.registry.get("send_message") == MESSAGES.tools["send_message"]:
        commands.insert(0, Command("Message", Go(messages.thread, number, app="messages")))
    return Sheet("Contact", [Row(record["name"], number, icon=record["name"][:1].upper()), Buttons(commands)])


def new(phone: Phone, page: Page) -> Sheet:
    return form("New contact", "add_contact", [Field("name", "Name"), NUMBER])


def edit(phone: Phone, page: Page) -> Sheet:
    return form("Edit contact", "edit_contact", [Row(phone.get("contacts", page.key)["name"]), NUMBER], id=page.key)


def delete(phone: Phone, key: int) -> Dialog:
    return deletion("contact", phone.get("contacts", key)["name"], "delete_contact", key)
