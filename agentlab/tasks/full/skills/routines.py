"""How a request names a skill, and the work of the skills that several modules use."""

from collections.abc import Sequence
from typing import NamedTuple

from agentlab.episode import Step
from agentlab.tasks.checks import Check, added, may_change, removed, updated
from agentlab.tasks.full.checks import ends_as
from agentlab.tasks.full.records import Row
from agentlab.tasks.skills import load, loaded
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


class Work(NamedTuple):
    steps: list[Step]
    checks: list[Check]


def routine(draw: Draw, skill: str, target: str, reworded: str, *work: Work, user: Sequence[str] = ()) -> Scenario:
    """The goal names the skill and what to apply it to, and none of its steps. `reworded` is the novel `target`."""
    goal = draw.phrase(
        f"Run my {skill} routine {target}".strip(),
        f"Use the skill {skill} {target}".strip(),
        f"Follow the {skill} procedure {target}".strip(),
        f"Go through the {skill} drill {reworded}".strip(),
    )
    steps, checks = [s for part in work for s in part.steps], [c for part in work for c in part.checks]
    return Scenario(goal, [load(skill), *steps, DONE], [loaded(skill), *checks], user)


def first(*steps: Step) -> Work:
    """Steps that change nothing."""
    return Work(list(steps), [])


def bedtime() -> Work:
    return Work(
        [step("set_scene", "The scene first.", scene="night"), step("set_heating", "Now the heating.", degrees=14)],
        [updated("house", "scene", value="night"), *ends_as("house", "heating", value=14)],
    )


def quiet() -> Work:
    return Work(
        [step("set_volume", "The volume first.", level=20), step("switch", "Now silence.", name="silent", on=True)],
        [updated("settings", "volume", value=20), updated("settings", "silent", value=True)],
    )


def shred(name: str) -> Work:
    return Work(
        [step("back_up", "Save it first.", name=name), step("delete_file", "Now delete it.", name=name)],
        [added("cloud", name=name), removed("files", name), may_change("files", name)],
    )


def keepsake(photo: Row) -> Work:
    return Work(
        [
            step("star_photo", "Star it.", id=photo.key, on=True),
            step("move_photo", "File it.", id=photo.key, album="best"),
        ],
        ends_as("photos", photo.key, starred=True, album="best"),
    )


def dining(restaurant: str, time: str) -> Work:
    return Work(
        [step("book_table", "Book the table.", restaurant=restaurant, time=time, people=2)],
        [added("reservations", restaurant=restaurant, time=time, people=2)],
    )


def stop_music() -> Work:
    return Work([step("stop_music", "Stop the music.")], [updated("player", "now", song="")])
