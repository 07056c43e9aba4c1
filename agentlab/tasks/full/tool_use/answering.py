"""Templates that answer a question from several reads, and change nothing."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import answered
from agentlab.tasks.full import people, steps, things
from agentlab.tasks.full.records import rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import Scenario, step


@template("tool_use", "health calendar", "question choice")
def day_with_more_steps(draw: Draw) -> Scenario:
    days = [some(draw, "steps"), some(draw, "steps")]
    (one, two), best = (day.key for day in days), max(days, key=lambda day: day.count).key
    return Scenario(
        draw.phrase(
            f"Did I take more steps on {one} or {two}? Name just that day",
            f"Name only the day with more steps: {one} or {two}",
            f"Compare my steps on {one} and {two}, and give just the better day",
            f"In one word, was {one} or {two} my bigger walking day?",
        ),
        [*(step("get_steps", "Check that day.", day=day) for day in (one, two)), steps.answer(best)],
        [answered(best, DAYS)],
    )


@template("tool_use", "calls contacts", "question")
def day_of_missed_call(draw: Draw) -> Scenario:
    contact = people.a_contact(draw)
    name, day = contact.first, some(draw, "calls", number=contact.number).day
    return Scenario(
        draw.phrase(
            f"On which day did {name} call?",
            f"What day did I miss a call from {name}?",
            f"Tell me the day of the call from {name}",
            f"Remind me of the weekday on which {name} tried to ring",
        ),
        [people.look_up(contact), steps.LIST_CALLS, steps.answer(day)],
        [answered(day, DAYS)],
    )


@template("tool_use", "travel weather", "question chain", held_out=True)
def weather_at_destination(draw: Draw) -> Scenario:
    for other in rows(draw, "trips"):
        things.new_city(draw, other.city)
    trip = some(draw, "trips")
    day, degrees = trip.day, draw.state["cities"][trip.city]["degrees"]
    return Scenario(
        draw.phrase(
            f"How warm is it now in the city of my {day} flight?",
            f"What is the temperature now where my trip on {day} goes?",
            f"I fly on {day}. Tell me how many degrees it is there now",
            f"What does the thermometer say right now where my plane lands on {day}?",
        ),
        [steps.LIST_TRIPS, step("city_weather", "Check the weather.", city=trip.city), steps.answer(degrees)],
        [answered(str(degrees), [str(city.degrees) for city in rows(draw, "cities")])],
    )
