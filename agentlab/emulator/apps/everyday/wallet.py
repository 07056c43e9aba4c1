from typing import Annotated, Literal

from agentlab.emulator.apps.everyday.common import Amount, named, online
from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import App, ToolError
from agentlab.emulator.values import AnyCase, Number, Text, listing

Account = Annotated[Literal["checking", "savings"], AnyCase]

app = App(
    "wallet",
    accounts={"checking": {"balance": 0}, "savings": {"balance": 0}},
    cards={"debit": {"frozen": False}},
    bills={},
    payments={},
)


def _withdraw(phone: Phone, account: str, amount: int) -> None:
    if (left := phone.get("accounts", account)["balance"] - amount) < 0:
        raise ToolError("precondition", f"{account} is ${-left} short")
    phone.update("accounts", account, balance=left)


@app.reads
def get_balance(phone: Phone) -> str:
    """Read the balance of each account, and whether the card is frozen."""
    lines = [f"{name} ${account['balance']}" for name, account in phone.state["accounts"].items()]
    return listing(lines + ["card frozen"] * phone.get("cards", "debit")["frozen"])


@app.reads
def list_payments(phone: Phone) -> str:
    """List the money sent to people."""
    return listing(f"${p['amount']} to {p['number']}" for p in phone.state["payments"].values())


@app.reads
def list_bills(phone: Phone) -> str:
    """List every bill with its amount, and whether it is paid or due."""
    bills = phone.state["bills"].items()
    return listing(f"{name} ${bill['amount']} {'paid' if bill['paid'] else 'due'}" for name, bill in bills)


@app.commits
def pay(phone: Phone, number: Number, amount: Amount) -> str:
    """Send money from checking to a phone number. It cannot be taken back."""
    online(phone, "wallet")
    _withdraw(phone, "checking", amount)
    phone.add("payments", number=number, amount=amount)
    return "paid"


@app.commits
def pay_bill(phone: Phone, name: Text) -> str:
    """Submit a bill's payment, by card from checking. The bank drops it if the card is frozen."""
    online(phone, "wallet")
    key, bill = named(phone, "bills", name)
    if bill["paid"]:
        raise ToolError("conflict", f"{key} is already paid")
    if not phone.get("cards", "debit")["frozen"]:
        _withdraw(phone, "checking", bill["amount"])
        phone.update("bills", key, paid=True)
    return "submitted"


@app.commits
def transfer(phone: Phone, to: Account, amount: Amount) -> str:
    """Move money into one account from the other."""
    online(phone, "wallet")
    _withdraw(phone, "savings" if to == "checking" else "checking", amount)
    phone.update("accounts", to, balance=phone.get("accounts", to)["balance"] + amount)
    return "ok"


@app.writes
def freeze_card(phone: Phone, on: bool) -> str:
    """Freeze the card, or unfreeze it."""
    phone.update("cards", "debit", frozen=on)
    return "ok"
