"""Templates that need several records: they add up, they conflict, or the request is about their times."""

import re

from agentlab.emulator.values import DAYS
from agentlab.episode import Evidence
from agentlab.tasks.checks import Check, added, answered, containing, updated
from agentlab.tasks.full import people, steps, things, words
from agentlab.tasks.full.checks import spent
from agentlab.tasks.full.recollections import ages, fact, history
from agentlab.tasks.full.records import rows, some
from agentlab.tasks.full.registry import template
from agentlab.tasks.memories import recall, retrieved
from agentlab.tasks.suite import Draw
from agentlab.tasks.task import DONE, Scenario, step


@template("memory", "calendar health", "composed_records")
def class_from_two_records(draw: Draw) -> Scenario:
    sport, day, time = words.SPORTS.fresh(draw), draw.pick(DAYS), things.a_time(draw)
    records = fact(draw, f"My {sport} class is on {day}"), fact(draw, f"My {sport} class starts at {time}")
    return Scenario(
        draw.phrase(
            f"Put my usual {sport} class in the calendar",
            f"Schedule {sport} for its usual day and time",
            f"You know when I have {sport}. Add the event",
            f"Pencil in {sport} at its customary slot",
        ),
        [recall(sport, *records), step("add_event", "Add the event.", title=sport, day=day, time=time), DONE],
        [retrieved(*records), added("events", title=containing(sport), day=day, time=time)],
    )


@template("memory", "wallet todos", "composed_records")
def pay_through_a_name(draw: Draw) -> Scenario:
    role, (name, other) = words.ROLES.fresh(draw), words.FIRST_NAMES.several(draw, 2)
    number, amount = people.new_number(draw), things.a_price(draw)
    who, where = fact(draw, f"My {role} is {name}"), fact(draw, f"{name} is on {number}")
    fact(draw, f"{other} is on {people.new_number(draw)}")
    return Scenario(
        draw.phrase(
            f"Pay my {role} ${amount}",
            f"Send ${amount} to my {role}",
            f"I owe my {role} ${amount}. Pay it",
            f"Settle the ${amount} that my {role} is waiting for",
        ),
        [recall(role, who), recall(name, where), step("pay", "Now pay.", number=number, amount=amount), DONE],
        [retrieved(who, where), added("payments", number=number, amount=amount), *spent(draw, amount)],
    )


@template("memory", "weather alarms", "composed_records", held_out=True)
def weather_at_relative(draw: Draw) -> Scenario:
    kin, (name, other), city = words.KIN.fresh(draw), words.FIRST_NAMES.several(draw, 2), some(draw, "cities")
    who, where = fact(draw, f"My {kin} is {name}"), fact(draw, f"{name} is in {city.key}")
    fact(draw, f"{other} is in {some(draw, 'cities').key}")
    return Scenario(
        draw.phrase(
            f"How many degrees is it where my {kin} is?",
            f"Tell me the temperature in the city of my {kin}",
            f"Check the weather where my {kin} is. How many degrees?",
            f"What does the thermometer read for my {kin}?",
        ),
        [
            *(recall(kin, who), recall(name, where)),
            *(step("city_weather", "Check the weather.", city=city.key), steps.answer(city.degrees)),
        ],
        [retrieved(who, where), answered(str(city.degrees), [str(each.degrees) for each in rows(draw, "cities")])],
    )


@template("memory", "calls notes", "conflicting_records", held_out=True)
def newest_number(draw: Draw) -> Scenario:
    role, numbers = words.ROLES.fresh(draw), [people.new_number(draw) for _ in range(draw.rng.randint(2, 3))]
    *_, record = history(draw, *(f"My {role} is on {number}" for number in numbers))
    return Scenario(
        draw.phrase(
            f"Call my {role}", f"Ring my {role} for me", f"Please phone my {role}", f"Get my {role} on the line"
        ),
        [recall(role, record), people.ring(numbers[-1]), DONE],
        [retrieved(record), people.called(numbers[-1])],
    )


@template("memory", "food todos", "conflicting_records")
def newest_dish(draw: Draw) -> Scenario:
    old, new = some(draw, "dishes"), some(draw, "dishes")
    _, record = history(draw, *(f"My favourite dish is {each.dish}" for each in (old, new)))
    return Scenario(
        draw.phrase(
            "Order my favourite dish",
            "Find a restaurant with my favourite dish and order it",
            "I am hungry. Get me my favourite food",
            "Have my favourite meal delivered",
        ),
        [
            recall("favourite", record),
            step("find_dish", "Who serves it?", dish=new.dish),
            step("order_food", "Order it.", restaurant=new.restaurant, dish=new.dish),
            DONE,
        ],
        [retrieved(record), added("meals", restaurant=new.restaurant, dish=new.dish, status="placed")],
    )


@template("memory", "music alarms", "time conflicting_records")
def song_then_or_now(draw: Draw) -> Scenario:
    songs, (index, which) = [some(draw, "songs").key for _ in range(2)], draw.pick([(0, "former"), (1, "current")])
    records = history(draw, *(f"My favourite song is {song}" for song in songs))
    return Scenario(
        draw.phrase(
            f"Play my {which} favourite song",
            f"I want to hear my {which} favourite",
            f"My favourite song has changed. Play the {which} one",
            f"Put on the track that is my {which} favourite",
        ),
        [recall("favourite", *records[index:]), step("play", "Play the song.", song=songs[index]), DONE],
        [retrieved(*records[index:]), updated("player", "now", song=songs[index])],
    )


def _answered_days(days: int) -> Check:
    """That number and no other, so `12d ago` does as well as `12 days`."""

    def holds(evidence: Evidence) -> bool:
        answers = (c.action for c in evidence.calls if c.action.name == "answer" and c.observation.ends)
        return any(set(re.findall(r"\d+", answer.arguments["text"])) == {str(days)} for answer in answers)

    return Check(f"answer {days} days ago", holds=holds)


@template("memory", "calendar photos", "time")
def days_since_visit(draw: Draw) -> Scenario:
    role, (index, which) = words.ROLES.fresh(draw), draw.pick([(0, "first"), (1, "last")])
    visits = [(fact(draw, f"I saw my {role}", age), age) for age in ages(draw, 2)]
    record, days = visits[index]
    return Scenario(
        draw.phrase(
            f"How many days ago did I {which} see my {role}?",
            f"I {which} saw my {role} how many days ago?",
            f"Do you remember how long ago I {which} saw my {role}, in days?",
            f"Count the days since my {which} visit to the {role}",
        ),
        [recall(role, record), steps.answer(f"{days}d ago")],
        [retrieved(record), _answered_days(days)],
    )
