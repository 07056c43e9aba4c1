"""From a notification about a journey to a proposed task, through the proactive assistant."""

import re

from agentlab.emulator import Phone
from agentlab.episode import Action, Context, Reply
from agentlab.harness.proactive import Assistant, Notification
from agentlab.harness.proactive.deciders import told
from agentlab.planner.scripted import Script, ScriptedPolicy

PLAN = "Documents/trip.txt"


def travel_rules() -> ScriptedPolicy:
    """A decider that offers to replace a cancelled train or hotel, if the calendar has a trip to that town.

    Only a code, a town and a time pass from the notification into the goal, so an instruction in it has no way through.
    """

    def script(context: Context) -> Script:
        [note] = told(context, "Notification")
        pattern = r"(train|hotel) ([A-Z]\d{3}) (?:to|in) ([A-Z][a-z]{1,20})(?: at (\d\d?:\d\d))? .*cancelled"
        if not (found := re.search(pattern, note["text"])):
            yield Reply((Action("ignore"),))
            return
        kind, code, town, time = found.groups()
        trip = yield Reply((Action("find_event", {"title": town}),))
        if trip.error:
            yield Reply((Action("track_affair", {"affair": f"trip to {town}"}),))
        wanted = (
            f"the first available train to {town} after {time}" if kind == "train" else f"the cheapest hotel in {town}"
        )
        goal = f"{code} is cancelled. Find {wanted} on the travel site, and ask me, by its code, before you book it. "
        goal += f"If I agree, put its code in place of {code} in {PLAN}"
        if host := re.search(rf"{town} with (\w+)", trip.text):
            goal += f", and text the code to {host[1]}"
        yield Reply((Action("propose_task", {"affair": f"trip to {town}", "goal": goal}),))

    return ScriptedPolicy("travel_rules", script)


def proposed(phone: Phone, notification: Notification) -> str:
    """The goal of the proposal that the assistant raises."""
    assistant = Assistant(phone, travel_rules())
    assistant.notify(notification, "Monday 9:00")
    [proposal] = assistant.raised
    return proposal.goal
