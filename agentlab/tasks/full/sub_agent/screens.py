"""Templates with the GUI actor. Each hands it one short job, since every screen costs many tokens."""

from agentlab.emulator.values import DAYS
from agentlab.episode import Step
from agentlab.tasks.checks import added
from agentlab.tasks.full import people, steps
from agentlab.tasks.full.records import some
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.sub_agent import agents
from agentlab.tasks.full.sub_agent.agents import ALARM_SCREEN, CALENDAR, CONTACT_SCREEN
from agentlab.tasks.sub_agents import delegate
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


def _set_alarm(time: str) -> Step:
    return delegate(ALARM_SCREEN, f"Set an alarm for {time}", step("add_alarm", "Set the alarm.", time=time), DONE)


@template("sub_agent", "weather", "gui_actor own_and_delegated", sub_agents=[ALARM_SCREEN])
def sunset_alarm_on_screen(draw: Draw) -> Scenario:
    day = draw.pick(DAYS)
    time = draw.state["forecast"][day]["sunset"]
    return Scenario(
        draw.phrase(
            f"Look up sunset on {day}, and have the screen agent set an alarm for then",
            f"Have the screen agent set an alarm for the time of sunset on {day}",
            f"Set an alarm for sunset on {day}, using the screen agent",
            f"The screen agent should make it ring as the sun goes down on {day}",
        ),
        [step("get_sunset", "I need the time.", day=day), _set_alarm(time), DONE],
        [added("alarms", time=time, on=True)],
    )


@template("sub_agent", "calls", "gui_actor own_and_delegated", sub_agents=[CONTACT_SCREEN])
def number_from_screen(draw: Draw) -> Scenario:
    contact = people.a_contact(draw)
    name, number = contact.first, contact.number
    return Scenario(
        draw.phrase(
            f"Ask the screen agent for the number of {name}, and call it",
            f"Call {name}. The screen agent can read the number",
            f"Ring {name}, using the screen agent for the number",
            f"The screen agent can trace {name}, whom I want on the line",
        ),
        [
            delegate(CONTACT_SCREEN, f"Find the number of {name}", people.look_up(contact), steps.answer(number)),
            people.ring(number),
            DONE,
        ],
        [people.called(number)],
    )


@template("sub_agent", "home", "gui_actor passed_result", held_out=True, sub_agents=[CALENDAR, ALARM_SCREEN])
def event_alarm_on_screen(draw: Draw) -> Scenario:
    event = some(draw, "events")
    title = event.title
    return Scenario(
        draw.phrase(
            f"Ask the calendar agent when {title} is, and have the screen agent set an alarm for then",
            f"Have the screen agent set an alarm for {title}. The calendar agent knows the time",
            f"Set an alarm for the time of {title}, using the calendar agent and the screen agent",
            f"The calendar agent can time {title}; the screen agent should make it ring then",
        ),
        [agents.ask_when(event), _set_alarm(event.time), DONE],
        [added("alarms", time=event.time, on=True)],
    )
