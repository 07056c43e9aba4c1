"""Held-out templates whose skills no trained template uses, so that a model must read them to pass."""

from agentlab.tasks.checks import added, removed, updated
from agentlab.tasks.full import steps
from agentlab.tasks.full.records import Row, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.full.skills import routines
from agentlab.tasks.full.skills.routines import Work, routine
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import Scenario, step


def _outing(draw: Draw, place: Row, *more: Work) -> Scenario:
    calls = [steps.locate(place.key), steps.navigate(place.address)]
    work = Work(calls, [updated("journey", "route", address=place.address)])
    return routine(draw, "outing", f"for {place.key}", f"with {place.key} as the venue", work, *more)


@template("skills", "maps todos", "unseen_skill exposed_app", held_out=True)
def outing_without_rides(draw: Draw) -> Scenario:
    return _outing(draw, some(draw, "places"))


@template("skills", "maps rides", "unseen_skill exposed_app", held_out=True)
def outing_with_rides(draw: Draw) -> Scenario:
    place = some(draw, "places")
    booked = added("rides", address=place.address, car="large", status="booked")
    return _outing(draw, place, Work([steps.ride(place.address, "large")], [booked]))


@template("skills", "browser notes", "unseen_skill extra_step", held_out=True)
def research_recipe(draw: Draw) -> Scenario:
    page = some(draw, "pages")
    calls = [
        step("search_web", "Try the web.", query=page.title),
        step("add_bookmark", "Save it first.", url=page.key),
        step("clear_history", "Now clear it."),
    ]
    work = Work(calls, [added("bookmarks", url=page.key), *(removed("history", key) for key in draw.state["history"])])
    return routine(draw, "research", f"for a {page.title}", f"in search of a {page.title}", work)


@template("skills", "music alarms", "unseen_skill convention", held_out=True)
def encore_song(draw: Draw) -> Scenario:
    song = some(draw, "songs").key
    draw.put("player", "now", song=song)
    draw.put("playlists", "hits", name="hits")
    calls = [step("now_playing", "Which song is it?"), step("add_song", "Add the song.", playlist="hits", song=song)]
    return routine(
        draw, "encore", "", "", Work(calls, [added("tracks", playlist="hits", song=song)]), routines.stop_music()
    )
