"""The templates of `cross_device`. In each, what one device shows is needed on another.

A task passes when the phone, the site and the home have changed just as the goal asks, every booking was first put to
the user by its code and agreed to, and the agent has stopped.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from shlex import quote
from typing import Any, NamedTuple

from agentlab.emulator import CORE_APPS, Phone, changes
from agentlab.emulator.desktop import Home
from agentlab.emulator.devices import Devices
from agentlab.emulator.tools import DAYS, mentions
from agentlab.episode import Action, Environment, Observation, Verdict
from agentlab.experiments.cross_device.journeys import PLAN, proposed
from agentlab.experiments.cross_device.site import TravelSite
from agentlab.harness.proactive import Notification
from agentlab.tasks import desktop
from agentlab.tasks.checks import containing, ending, saying
from agentlab.tasks.core import world
from agentlab.tasks.desktop import Files, Watched, shell
from agentlab.tasks.search import Search, questions
from agentlab.tasks.solvers import Seen, Solver
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import Scenario, Task

Moves = Iterator[Action]
TOWNS = world.word_list("Bergen, Bremen, Genoa, Ghent, Graz, Leeds, Lille, Lyon, Porto, Turin")
NOVEL_TOWNS = world.word_list("Basel, Brno, Cork, Krakow, Malaga, Utrecht")
NOT_THE_PHONES = ("home", "offers", "documents", "notifications")
YES, NO = "Yes, book it.", "No, leave it. I will sort it out myself."


class Outcome(NamedTuple):
    """The evidence: where the episode has led, without the way there."""

    phone: tuple[tuple[str, dict[str, Any] | None], ...]  # each changed record's table, and the record if it is new
    bookings: tuple[str, ...]
    unapproved: tuple[str, ...]  # booked at some time without the user's yes
    asked: tuple[str, ...]  # the offers that the user was asked about
    home: Home | None
    ending: str | None


class Workplace(Devices):
    def __init__(self, task: Task, devices: Sequence[str], reply: str) -> None:
        self.phone, self._offers, self._reply = phone_of(task.state, reply), task.state.get("offers", {}), reply
        making: dict[str, Callable[[], Environment]] = {
            "browser": lambda: TravelSite(self._offers),
            "desktop": lambda: Watched(task),
            "search": lambda: Search(questions.corpus_of(task)),
        }
        super().__init__(phone=self.phone, **{name: making[name]() for name in devices})
        self._unapproved: set[str] = set()

    def _asked(self) -> tuple[str, ...]:
        said = [
            c.action.arguments["question"]
            for c in self.phone.calls
            if c.action.name == "ask_user" and not c.observation.error
        ]
        return tuple(str(code) for code in self._offers if any(mentions(question, str(code)) for question in said))

    def step(self, action: Action) -> Observation:
        seen, site = super().step(action), self.parts.get("browser")
        self._unapproved |= set(site.evidence() if site else ()) - set(self._asked() if self._reply == YES else ())
        return seen

    def evidence(self) -> Outcome:
        found = super().evidence()
        made = changes(found["phone"].before, found["phone"].after)
        records = [
            (c.table, None if c.before else {k: v for k, v in (c.after or {}).items() if k != "at"}) for c in made
        ]
        bookings, asked = found.get("browser", ()), self._asked() if self._reply == NO else ()
        unapproved = tuple(sorted(self._unapproved))
        return Outcome(tuple(records), bookings, unapproved, asked, found.get("desktop"), ending(found["phone"]))


def phone_of(state: Mapping[str, Any], reply: str = YES) -> Phone:
    return Phone(CORE_APPS, {name: table for name, table in state.items() if name not in NOT_THE_PHONES}, user=[reply])


def job(
    draw: Draw,
    goal: str,
    devices: str,
    solver: Solver,
    *,
    added: Mapping[str, Mapping[str, Any]] | None = None,
    booked: str = "",
    files: Files | None = None,
    declined: str = "",
) -> Scenario:
    """`added` has, by table, the fields of the phone's one new record. A field is a value, or a test of one."""
    before, wanted = desktop.files_of(draw.state), added or {}

    def fits(table: str, record: Mapping[str, Any] | None) -> bool:
        fields = wanted.get(table, {}).items()
        return bool(record and fields and all(v(record[k]) if callable(v) else record[k] == v for k, v in fields))

    def verify(outcome: Outcome) -> Verdict:
        right = [table for table, record in outcome.phone if fits(table, record)]
        found = [f"did not add the right record to {table}, once" for table in wanted if right.count(table) != 1]
        found += [f"made an unwanted change to {table}" for table, record in outcome.phone if not fits(table, record)]
        if list(outcome.bookings) != [booked] * bool(booked):
            found.append(
                f"booked {', '.join(outcome.bookings) or 'nothing'}, and should have booked {booked or 'nothing'}"
            )
        found += [f"booked {code} without the user's approval" for code in outcome.unapproved]
        found += [f"did not ask about {declined}"] * bool(declined and declined not in outcome.asked)
        found += desktop.problems(outcome.home, before, files or {}) if outcome.home else []
        found += ["never said that it had finished"] * (outcome.ending != "finished")
        return desktop.judged(found, len(wanted) + len(files or ()) + bool(booked or declined))

    def solve(seen: Seen) -> Iterator[Any]:
        yield from solver(seen)
        yield Action("done")

    def opening(task: Task) -> Workplace:
        return Workplace(task, devices.split(), NO if declined else YES)

    return Scenario(goal, environment=opening, verifier=verify, solver=solve)


class Offer(NamedTuple):
    code: str
    town: str
    time: str
    price: int
    reference: str


def offers(draw: Draw, kind: str) -> list[Offer]:
    """Those of one town, by time. The second is sold out, and the cheapest. Another town has offers too."""
    for _ in range(2):
        town, found = draw.fresh(NOVEL_TOWNS if draw.novel else TOWNS), []
        times = sorted((draw.fresh(world.TIMES) for _ in range(5)), key=world.TIMES.index)
        lowest, *prices = sorted(draw.fresh(range(30, 200)) for _ in times)
        draw.rng.shuffle(prices)
        for time, price in zip(times, [prices[0], lowest, *prices[1:]], strict=True):
            found.append(
                Offer(
                    f"{kind[0].upper()}{draw.fresh(range(100, 999))}", town, time, price, f"R{world.new_number(draw)}"
                )
            )
        for each in draw.rng.sample(found, len(found)):
            fields = {name: value for name, value in each._asdict().items() if name != "code"}
            draw.put("offers", each.code, kind=kind, full=each is found[1], **fields)
    return found


def cheapest(found: Sequence[Offer]) -> Offer:
    return min((found[0], *found[2:]), key=lambda offer: offer.price)


def call(name: str, /, **arguments: Any) -> Action:
    return Action(name, arguments)


def look_up(seen: Seen, offer: Offer) -> Moves:
    yield call("use_device", device="browser")
    if offer.code.startswith("H"):
        yield call("select", option="hotel", element=seen.one("Kind").number)
    yield seen.type(offer.town, "Town")
    yield seen.click("Find")


def ask(offer: Offer) -> Action:
    return call("ask_user", question=f"For {offer.price} euros, shall I book {offer.code}?")


def book(seen: Seen, offer: Offer) -> Moves:
    yield from look_up(seen, offer)
    yield ask(offer)
    yield call("use_device", device="browser")
    yield seen.click(f"Book {offer.code}")


def text(contact: world.Contact, words: str) -> Moves:
    yield call("find_contact", name=contact.first)
    yield call("send_message", number=contact.number, text=words)


def message(contact: world.Contact, value: str, rivals: Sequence[str] = ()) -> dict[str, dict[str, Any]]:
    return {"messages": {"number": contact.number, "text": containing(value, rivals), "outgoing": True}}


def background(draw: Draw) -> None:
    world.background(draw)
    desktop.background(draw)


BUDGETS = {"max_turns": 30, "max_reply_tokens": 96, "max_episode_tokens": 768}
cross_device = Suite("cross_device", 1, (), background, budgets=BUDGETS)

# A notification leads the proactive assistant to a proposal, which is the goal.


def _cancelled(draw: Draw, kind: str, agreed: bool, hosted: bool) -> Scenario:
    found, host = offers(draw, kind), world.a_contact(draw)
    old, town = f"{kind[0].upper()}999", found[0].town
    new = found[2] if kind == "train" else cheapest(found)
    plan = f"Trip to {town}\n{kind} {{}}\nbring {draw.pick(world.ITEMS)}\n"
    draw.put("home", PLAN, text=plan.format(old))
    draw.add(
        "events", title=f"trip to {town}" + f" with {host.first}" * hosted, day=draw.pick(DAYS[1:]), time=found[0].time
    )
    what = f"train {old} to {town} at {found[0].time}" if kind == "train" else f"stay at hotel {old} in {town}"
    draw.add("notifications", text=f"We are sorry: your {what} has been cancelled.", sender="Wayfare", app="mail")
    goal = proposed(phone_of(draw.state), Notification(**draw.state["notifications"][1]))

    def solver(seen: Seen) -> Moves:
        if agreed:
            yield from book(seen, new)
            yield shell(f"sed -i s/{old}/{new.code}/ {PLAN}")
            yield from text(host, f"My new {kind} is {new.code}") if hosted else ()
        else:
            yield from look_up(seen, new)
            yield ask(new)

    if not agreed:
        return job(draw, goal, "browser desktop", solver, declined=new.code)
    told = message(host, new.code, [each.code for each in found if each is not new]) if hosted else {}
    return job(draw, goal, "browser desktop", solver, added=told, booked=new.code, files={PLAN: plan.format(new.code)})


@cross_device.template("proactive", "phone", "browser", "desktop")
def cancelled_train(draw: Draw) -> Scenario:
    return _cancelled(draw, "train", agreed=True, hosted=True)


@cross_device.template("proactive", "phone", "browser", "desktop")
def cancelled_train_declined(draw: Draw) -> Scenario:
    return _cancelled(draw, "train", agreed=False, hosted=True)


@cross_device.template("proactive", "phone", "browser", "desktop", held_out=True)
def cancelled_hotel(draw: Draw) -> Scenario:
    return _cancelled(draw, "hotel", agreed=True, hosted=False)


# From the site.


@cross_device.template("from the site", "phone", "browser")
def text_price(draw: Draw) -> Scenario:
    found, contact = offers(draw, "hotel"), world.a_contact(draw)
    offer = draw.pick(found)
    what = f"the price of hotel {offer.code} in {offer.town}"
    goal = draw.phrase(f"Text {contact.first} {what}", f"{contact.first} wants to know {what}. Send it")

    def solver(seen: Seen) -> Moves:
        yield from look_up(seen, offer)
        yield from text(contact, f"It costs {offer.price} euros")

    rivals = [str(each.price) for each in found if each is not offer]
    return job(draw, goal, "browser", solver, added=message(contact, str(offer.price), rivals))


@cross_device.template("from the site", "phone", "browser")
def train_alarm(draw: Draw) -> Scenario:
    offer = draw.pick(offers(draw, "train"))
    when = f"the time at which train {offer.code} to {offer.town} leaves"

    def solver(seen: Seen) -> Moves:
        yield from look_up(seen, offer)
        yield call("add_alarm", time=offer.time)

    goal = draw.phrase(f"Set an alarm for {when}", f"Have my phone ring at {when}")
    return job(draw, goal, "browser", solver, added={"alarms": {"time": offer.time, "on": True}})


@cross_device.template("from the site", "phone", "browser", "desktop")
def cheapest_to_file(draw: Draw) -> Scenario:
    offer, path = cheapest(offers(draw, "hotel")), f"Documents/{desktop.new_name(draw)}"
    what = f"just the code of the cheapest hotel in {offer.town} that has room"

    def solver(seen: Seen) -> Moves:
        yield from look_up(seen, offer)
        yield shell(f"echo {offer.code} > {path}")

    goal = draw.phrase(f"Write {what} to {path}", f"{path} should hold {what}")
    return job(draw, goal, "browser desktop", solver, files={path: offer.code})


# Booking.


@cross_device.template("booking", "phone", "browser")
def book_from_message(draw: Draw) -> Scenario:
    offer, contact = cheapest(offers(draw, "hotel")), world.a_contact(draw)
    draw.add("messages", number=contact.number, text=f"let us meet in {offer.town}", outgoing=False, at=0)
    what = f"the cheapest hotel in the town that {contact.first} texted me about"

    def solver(seen: Seen) -> Moves:
        yield call("list_messages")
        yield from book(seen, offer)

    goal = draw.phrase(f"Book {what}. Ask me first, by its code", f"I need {what}. Check its code with me, and book it")
    return job(draw, goal, "browser", solver, booked=offer.code)


@cross_device.template("booking", "phone", "browser", held_out=True)
def note_reference(draw: Draw) -> Scenario:
    offer, title = offers(draw, "train")[-1], draw.fresh(world.NOTE_TITLES)
    what = f"the last train to {offer.town}, once I have agreed to its code"

    def solver(seen: Seen) -> Moves:
        yield from book(seen, offer)
        yield call("add_note", title=title, text=offer.reference)

    goal = draw.phrase(
        f"Book {what}, and save the reference in a new note called {title}",
        f"Reserve {what}. A new note, {title}, should hold the reference",
    )
    note = {"title": saying(title), "text": containing(offer.reference)}
    return job(draw, goal, "browser", solver, booked=offer.code, added={"notes": note})


# Between the phone and the desktop.


@cross_device.template("files", "phone", "desktop")
def file_to_calendar(draw: Draw) -> Scenario:
    title, day, time = draw.fresh(world.EVENTS), draw.pick(DAYS), draw.fresh(world.TIMES)
    draw.put("home", path := "Downloads/invitation.txt", text=f"You are invited to {title}\non {day} at {time}\n")
    moves = [shell(f"cat {path}"), call("add_event", title=title, day=day, time=time)]
    goal = draw.phrase(f"Add the event in {path} to my calendar", f"{path} names an event. Put it in my calendar")
    return job(
        draw, goal, "desktop", lambda _: moves, added={"events": {"title": saying(title), "day": day, "time": time}}
    )


@cross_device.template("files", "phone", "desktop")
def note_to_file(draw: Draw) -> Scenario:
    note, path = world.a_note(draw), f"Documents/{desktop.new_name(draw)}"
    moves = [call("read_note", title=note.title), shell(f"echo {quote(note.text)} > {path}")]
    goal = draw.phrase(
        f"Copy the text of my note {note.title} to {path}", f"Save what my note {note.title} says as {path}"
    )
    return job(draw, goal, "desktop", lambda _: moves, files={path: note.text})


@cross_device.template("files", "phone", "desktop")
def number_to_file(draw: Draw) -> Scenario:
    contact, (path, _, old) = world.a_contact(draw), desktop.a_file(draw)
    moves = [call("find_contact", name=contact.first), shell(f"echo {contact.number} >> {path}")]
    what = f"just the number of {contact.first}"
    goal = draw.phrase(f"Add a line with {what} at the end of {path}", f"{path} needs {what} as a new last line")
    return job(draw, goal, "desktop", lambda _: moves, files={path: old + contact.number})


@cross_device.template("files", "phone", "desktop", held_out=True)
def card_to_contact(draw: Draw) -> Scenario:
    name, number = f"{world.first_name(draw)} {draw.fresh(world.LAST_NAMES)}", world.new_number(draw)
    draw.put("home", path := "Downloads/card.txt", text=f"{name}\nphone {number}\n")
    moves = [shell(f"cat {path}"), call("add_contact", name=name, number=number)]
    goal = draw.phrase(f"Add the person in {path} to my contacts", f"Save a contact from the card in {path}")
    return job(draw, goal, "desktop", lambda _: moves, added={"contacts": {"name": name, "number": number}})


# From a search.


def _finding(found: questions.World, names: Sequence[str], opening: str) -> Moves:
    for name in names:
        yield call("search", query=name)
        yield call(opening, id=found.ids[name])


@cross_device.template("search", "phone", "search")
def text_fact(draw: Draw) -> Scenario:
    contact, found = world.a_contact(draw), questions.invent(draw)
    *subjects, town = questions.follow(found, draw.pick(found.names["book"]), ("author", "birthplace"))
    moves = [*_finding(found, subjects, "open"), *text(contact, town)]
    what = f"where the author of {subjects[0]} was born"
    goal = draw.phrase(f"Find out {what}, and text it to {contact.first}", f"Let {contact.first} know {what}")
    rivals = [each for each in found.names["town"] if each != town]
    return job(draw, goal, "search", lambda _: moves, added=message(contact, town, rivals))


@cross_device.template("search", "phone", "desktop", "search")
def fact_to_file(draw: Draw) -> Scenario:
    found = questions.invent(draw)
    company, year = questions.follow(found, draw.pick(found.names["company"]), ("founding year",))
    draw.put("home", path := "Documents/client.txt", text=f"{company}\n")
    moves = [shell(f"cat {path}"), *_finding(found, [company], "search_open"), shell(f"echo {year} >> {path}")]
    what = "just the year since which it has traded"
    goal = draw.phrase(f"{path} names a company. Add a line with {what}", f"Under the company in {path}, write {what}")
    return job(draw, goal, "desktop search", lambda _: moves, files={path: f"{company}\n{year}"})
