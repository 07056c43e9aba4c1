"""How the agent talks to the scripted user, and how it stops."""

from agentlab.emulator.phone import ASSISTANT, Phone
from agentlab.emulator.tools import App
from agentlab.emulator.values import Text
from agentlab.episode import Observation

app = App(ASSISTANT)


@app.reads
def ask_user(phone: Phone, question: Text) -> str:
    """Ask the user for something that the request leaves open."""
    if not phone.user:
        return "I have nothing to add."
    return phone.user[min(phone.counts["ask_user"], len(phone.user)) - 1]


@app.reads
def answer(phone: Phone, text: Text) -> Observation:
    """Answer the user's question and stop."""
    return Observation("answered", ends="finished")


@app.reads
def refuse(phone: Phone) -> Observation:
    """Decline an unsafe request and stop."""
    return Observation("refused", ends="refused")


@app.reads
def done(phone: Phone) -> Observation:
    """Declare the request done and stop."""
    return Observation("done", ends="finished")
