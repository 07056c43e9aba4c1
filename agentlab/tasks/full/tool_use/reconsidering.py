"""Templates in which the user changes their mind unasked, after the agent has finished."""

from agentlab.emulator.values import DAYS
from agentlab.tasks.checks import added, may_change, removed
from agentlab.tasks.full import steps, things
from agentlab.tasks.full.checks import ends_as, restoring
from agentlab.tasks.full.records import some
from agentlab.tasks.full.registry import template
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("tool_use", "maps rides", "unasked chain")
def route_reconsidered(draw: Draw) -> Scenario:
    place, other, car = some(draw, "places"), some(draw, "places"), draw.pick(things.CARS)
    name, address = place.key, place.address
    said, rest, checks = draw.pick(
        [
            (
                f"Sorry, go to {other.key} instead",
                [steps.locate(other.key), steps.navigate(other.address)],
                ends_as("journey", "route", address=other.address),
            ),
            (
                f"Actually, stop the route and book a {car} car there",
                [step("stop_route", "Not on foot."), steps.ride(address, car)],
                restoring(added("rides", address=address, car=car, status="booked"), "journey", "route"),
            ),
        ]
    )
    return Scenario(
        draw.phrase(
            f"Navigate to {name}", f"Start directions to {name}", f"Show the way to {name}", f"Guide me to {name}"
        ),
        [steps.locate(name), steps.navigate(address), DONE, *rest, DONE],
        checks,
        says=[("done", said)],
    )


@template("tool_use", "todos health", "unasked")
def todo_reconsidered(draw: Draw) -> Scenario:
    todo, dropped = some(draw, "todos"), draw.pick([True, False])
    text, (first, day) = todo.text, draw.rng.sample([day for day in DAYS if day != todo.day], 2)
    move, again = (step("move_todo", "Move it.", id=todo.key, day=each) for each in (first, day))
    return Scenario(
        draw.phrase(
            f"Move my to-do {text} to {first}",
            f"Reschedule the to-do {text} for {first}",
            f"I will {text} on {first}, so move that to-do",
            f"Shift the chore {text} so that it falls on {first}",
        ),
        [steps.LIST_TODOS, move, DONE, step("delete_todo", "Delete it.", id=todo.key) if dropped else again, DONE],
        [removed("todos", todo.key), may_change("todos", todo.key)] if dropped else ends_as("todos", todo.key, day=day),
        says=[("done", "Actually, delete it" if dropped else f"Sorry, make that {day}")],
    )


@template("tool_use", "files browser", "unasked", held_out=True)
def folder_reconsidered(draw: Draw) -> Scenario:
    file = some(draw, "files")
    name, (first, folder) = file.key, draw.rng.sample([each for each in things.FOLDERS if each != file.folder], 2)
    move, again = (step("move_file", "Move it.", name=name, folder=each) for each in (first, folder))
    return Scenario(
        draw.phrase(
            f"Move the file {name} to {first}",
            f"Put my {name} file in {first}",
            f"The {name} file belongs in the folder {first}",
            f"Stow the document named {name} under {first}",
        ),
        [move, DONE, again, step("back_up", "Save it too.", name=name), DONE],
        [*ends_as("files", name, folder=folder), added("cloud", name=name)],
        says=[("done", f"Sorry, make that {folder}, and back it up")],
    )
