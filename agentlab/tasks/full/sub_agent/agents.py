"""The sub-agents, and the goals that several templates hand them."""

from agentlab.episode import Step
from agentlab.tasks.full import steps
from agentlab.tasks.full.records import Row
from agentlab.tasks.sub_agents import SubAgent, delegate

CALENDAR, CONTACTS, MAIL, MAPS, RIDES, WEATHER = (
    SubAgent(f"{app}_agent", app) for app in ("calendar", "contacts", "mail", "maps", "rides", "weather")
)
TRAVEL = SubAgent("travel_agent", "travel", sub_agents=[CALENDAR])
SEARCH = SubAgent("search_agent", "mail", max_turns=5)
ALARM_SCREEN, CONTACT_SCREEN = (SubAgent("screen_agent", app, screen=True) for app in ("alarms", "contacts"))


def ask_when(event: Row) -> Step:
    when = steps.answer(f"{event.day} {event.time}")
    return delegate(CALENDAR, f"When is {event.title}?", steps.find_event(event.title), when)


def ask_where(place: Row) -> Step:
    found = steps.answer(f"{place.address}, {'open' if place.open else 'closed'}")
    return delegate(MAPS, f"Look up {place.key}", steps.locate(place.key), found)
