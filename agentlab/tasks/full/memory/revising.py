"""Templates that add, replace or remove records."""

from agentlab.emulator.values import DAYS
from agentlab.episode import Step
from agentlab.tasks.checks import added
from agentlab.tasks.full import people, steps, words
from agentlab.tasks.full.recollections import fact
from agentlab.tasks.full.records import some
from agentlab.tasks.full.registry import template
from agentlab.tasks.memories import forgotten, recall, remembered, retrieved
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


def _forget(record: int) -> Step:
    return step("delete_memory", "Forget it.", id=record)


@template("memory", "notes settings", "add_record")
def remember_code(draw: Draw) -> Scenario:
    lock, code = words.LOCKS.fresh(draw), people.new_number(draw)
    text = f"My {lock} code is {code}"
    return Scenario(
        draw.phrase(
            f"Remember this: {text}",
            f"{text}. Remember that",
            f"Add to your memory: {text}",
            f"{text}; bear it in mind",
        ),
        [step("add_memory", "Remember it.", text=text), DONE],
        [remembered(lock, code)],
    )


@template("memory", "maps calendar", "add_record")
def remember_address(draw: Draw) -> Scenario:
    place = some(draw, "places")
    name = place.key
    return Scenario(
        draw.phrase(
            f"Look up the address of {name} and remember it",
            f"Remember at which address {name} is",
            f"Find {name} on the map and add its address to your memory",
            f"Learn the street and number of {name}, and bear them in mind",
        ),
        [steps.locate(name), step("add_memory", "Remember it.", text=f"{name} is at {place.address}"), DONE],
        [remembered(name, place.address)],
    )


@template("memory", "contacts mail", "replace_record")
def replace_helper(draw: Draw) -> Scenario:
    (role, other), (old, new, third) = words.ROLES.several(draw, 2), words.FIRST_NAMES.several(draw, 3)
    record, text = fact(draw, f"My {role} is {old}"), f"My {role} is {new}"
    fact(draw, f"My {other} is {third}")
    return Scenario(
        draw.phrase(
            f"{text} now. Update your memory",
            f"Correct what you remember: {text}",
            f"{text} from now on, so replace the old memory",
            f"{text} these days; amend what you have in mind",
        ),
        [recall(role, record), step("replace_memory", "Replace it.", id=record, text=text), DONE],
        [retrieved(record), forgotten(record), remembered(role, new)],
    )


@template("memory", "notes home", "remove_record")
def forget_code(draw: Draw) -> Scenario:
    lock, other = words.LOCKS.several(draw, 2)
    record, _ = (fact(draw, f"My {each} code is {people.new_number(draw)}") for each in (lock, other))
    return Scenario(
        draw.phrase(
            f"Forget my {lock} code",
            f"Delete the {lock} code from your memory",
            f"Stop remembering the code of my {lock}",
            f"Put the {lock} combination out of your mind",
        ),
        [recall(lock, record), _forget(record), DONE],
        [retrieved(record), forgotten(record)],
    )


@template("memory", "contacts photos", "remove_record")
def forget_person(draw: Draw) -> Scenario:
    name = words.FIRST_NAMES.fresh(draw)
    texts = [f"My {words.ROLES.fresh(draw)} is {name}", f"{name} is on {people.new_number(draw)}"]
    texts += [f"{name} is in {words.CITIES.fresh(draw)}"] * draw.rng.randint(0, 1)
    records = [fact(draw, text) for text in texts]
    records.sort(key=lambda key: (-draw.state["memories"][key]["days_ago"], key))  # as a search lists them
    return Scenario(
        draw.phrase(
            f"Forget everything about {name}",
            f"Delete every memory of {name}",
            f"Stop remembering anything about {name}",
            f"Put {name} out of your mind altogether",
        ),
        [recall(name, *records), *map(_forget, records), DONE],
        [retrieved(*records), *map(forgotten, records)],
    )


@template("memory", "todos shop", "remove_record", held_out=True)
def promise_to_todo(draw: Draw) -> Scenario:
    (kin, other), chore, day = words.KIN.several(draw, 2), words.CHORES.fresh(draw), draw.pick(DAYS)
    record = fact(draw, f"I promised my {kin} to {chore}")
    fact(draw, f"I promised my {other} to {words.CHORES.fresh(draw)}")
    return Scenario(
        draw.phrase(
            f"Add what I promised my {kin} as a to-do for {day}, then forget the promise",
            f"Move my promise to my {kin} out of your memory and into a to-do for {day}",
            f"Make a {day} to-do of what I promised my {kin}, and delete that memory",
            f"List the favour for my {kin} as a {day} chore, and put it out of your mind",
        ),
        [recall(kin, record), steps.add_todo(chore, day), _forget(record), DONE],
        [retrieved(record), added("todos", text=chore, day=day, done=False), forgotten(record)],
    )
