"""Pairs of templates with one skill and one wording. Only the rules that the adapter keeps tell them apart."""

from agentlab.tasks.checks import updated
from agentlab.tasks.full import steps, things
from agentlab.tasks.full.checks import ends_as
from agentlab.tasks.full.records import Row, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.skills import routines
from agentlab.tasks.full.skills.routines import Work, routine
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import Scenario, step


@template("skills", "home todos", "exposed_app order")
def bedtime_without_music(draw: Draw) -> Scenario:
    return routine(draw, "bedtime", "", "", routines.bedtime())


@template("skills", "home music", "exposed_app order")
def bedtime_with_music(draw: Draw) -> Scenario:
    draw.put("player", "now", song=some(draw, "songs").key)
    return routine(draw, "bedtime", "", "", routines.bedtime(), routines.stop_music())


def _takeoff(draw: Draw, trip: Row, *more: Work) -> Scenario:
    calls = [
        steps.LIST_TRIPS,
        step("pick_seat", "The seat first.", id=trip.key, seat="14C"),
        step("check_in", "Now check in.", id=trip.key),
    ]
    work = Work(calls, ends_as("trips", trip.key, seat="14C", checked_in=True))
    return routine(draw, "takeoff", f"for my flight to {trip.city}", f"for the plane to {trip.city}", work, *more)


@template("skills", "travel notes", "exposed_app order")
def takeoff_without_weather(draw: Draw) -> Scenario:
    return _takeoff(draw, some(draw, "trips"))


@template("skills", "travel weather", "exposed_app order")
def takeoff_with_weather(draw: Draw) -> Scenario:
    trip = some(draw, "trips")
    things.new_city(draw, trip.city)
    follow = step("follow_city", "Follow its weather.", city=trip.city, on=True)
    return _takeoff(draw, trip, Work([follow], [updated("cities", trip.city, followed=True)]))
