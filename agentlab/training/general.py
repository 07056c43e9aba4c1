"""Single turns of general tool calling on generated schemas, to mix into SFT so that a model reads its tool list.

Names, parameters and their order are drawn anew for each episode, so nothing but the list says how to make the call.
No table holds a thing of the phone's apps: held-out phone templates measure transfer.
"""

import random
import re
from dataclasses import dataclass
from typing import Any

from agentlab.episode import IMPORTED, Action, Episode, Reply, ToolSpec, Turn, Verdict
from agentlab.errors import InputError

NO_CALL, TWO_CALLS = 0.15, 0.06  # shares of the episodes
PLACES = "Lisbon/Osaka/Denver/Nairobi/Lima/Oslo/Cape Town/Hanoi/Perth/Quebec/San Diego/Leeds/Pune/Accra/Riga/New York"
PEOPLE = "Ingrid/Tariq/Mei Chen/Pablo Ruiz/Odile/Kwame/Hana Sato/Viktor/Ruth Adler/Dmitri/Noor/Felix Braun/Imani"
DAYS = "Monday/Friday/Sunday/March 3/June 21/October 9/12 May/30 August/2031-04-17/2029-11-02/2030-01-28/July 14"
WORDS = "atlas/blue-fern/orion2/staging/red_fox/maple/delta-9/sandbox/north star/kestrel/old mill/pilot_b/zephyr"
TOPICS = "volcanoes/jazz/ancient Rome/sleep/bees/machine learning/chess/solar power/tides/street food/tax law/owls"

# A parameter's names: its type, its values (a range, or words) and its phrases. A boolean's are for true, then false.
FIELDS = {
    "city/location": ("string", PLACES, "in {}"),
    "origin/starting point": ("string", PLACES, "from {}/leaving from {}"),
    "destination": ("string", PLACES, "to {}/going to {}"),
    "customer/client": ("string", PEOPLE, "for {}/on behalf of {}/in the name of {}"),
    "owner": ("string", PEOPLE, "owned by {}/belonging to {}"),
    "assignee": ("string", PEOPLE, "assigned to {}/handled by {}"),
    "author/writer": ("string", PEOPLE, "by {}/written by {}"),
    "date/day": ("string", DAYS, "on {}"),
    "deadline/due date": ("string", DAYS, "due {}/due by {}"),
    "name/label": ("string", WORDS, 'called "{}"/named {}/with the name {}'),
    "topic/subject": ("string", TOPICS, "about {}/on the subject of {}"),
    "language": ("string", "French/Korean/Swahili/Dutch/Hindi/Polish/Greek/Thai", "in {}"),
    "color": ("string", "red/navy blue/olive/white/dark grey/yellow/teal/black", "in {}/in the color {}"),
    "material": ("string", "oak/steel/bamboo/pine/recycled plastic/aluminium", "made of {}/made from {}"),
    "crop/plant": ("string", "wheat/barley/sweet corn/rice/potatoes/lentils/oats", "for {}/for growing {}"),
    "party size/headcount": ("integer", "2-14", "for {} people/for a group of {}"),
    "nights/night count": ("integer", "2-21", "for {} nights/lasting {} nights"),
    "minutes/duration": ("integer", "10-120", "lasting {} minutes/of {} minutes"),
    "months/term": ("integer", "3-72", "over {} months/for {} months"),
    "pages/page count": ("integer", "4-400", "with {} pages/of {} pages"),
    "port/port number": ("integer", "1024-9999", "on port {}/using port {}"),
    "capacity/gigabytes": ("integer", "2-512", "with {} GB/with {} gigabytes"),
    "year": ("integer", "1950-2024", "from {}/from the year {}"),
    "amount/sum": ("number", "20-9000", "of {} dollars/of ${}/worth {} euros"),
    "price/cost": ("number", "5-400", "at {} dollars/priced at ${}/costing {} euros"),
    "rate/interest": ("number", "1-12", "at {}%/at {} percent interest"),
    "weight/kilograms": ("number", "2-95", "weighing {} kg/with a weight of {} kilos"),
    "distance/km": ("number", "2-900", "covering {} km/over {} kilometres"),
    "width": ("number", "2-30", "with a width of {} m/measuring {} m across"),
    "height": ("number", "2-30", "with a height of {} m/standing {} m tall"),
    "temperature/degrees": ("number", "2-40", "at {} degrees/at a temperature of {} C"),
    "priority/urgency": ("enum", "low/normal/high/critical", "with {} priority/at {} priority"),
    "size": ("enum", "small/medium/large", "in size {}/in the {} size"),
    "level/difficulty": ("enum", "beginner/intermediate/advanced", "at {} level/at the {} level"),
    "cabin/travel class": ("enum", "economy/business/first", "in {} class"),
    "plan/tier": ("enum", "free/basic/plus/premium", "on the {} plan/on the {} tier"),
    "format/file type": ("enum", "pdf/csv/html/json", "in {} format/as {}"),
    "region/zone": ("enum", "east/west/north/south", "in the {} region/in the {} zone"),
    "insured/insurance": ("boolean", "", "with insurance/without insurance"),
    "breakfast": ("boolean", "", "with breakfast/without breakfast"),
    "encrypted/encryption": ("boolean", "", "with encryption/with no encryption"),
    "public/is public": ("boolean", "", "with public access/without public access"),
    "delivery/delivered": ("boolean", "", "with delivery/with no delivery"),
    "toppings/extras": ("array", "olives/basil/onion/feta/ham/chili/mushrooms", "with {}/topped with {}"),
    "tags/keywords": ("array", "draft/legacy/beta/finance/mobile/archive/urgent", "tagged {}/with the tags {}"),
}
BY_NAME = {names.split("/")[0]: names for names in FIELDS}

# A record: the verbs that make one, the verbs of one further action on it, and its parameters.
RECORDS = """
flight: book/reserve; upgrade; origin destination date cabin | hotel room: book/reserve; upgrade; city nights breakfast
train ticket: buy/book; refund; origin destination cabin | rental car: book/reserve; return; city date insured color
taxi: book/order; confirm; origin destination customer | guided tour: book/arrange; confirm; city language date
campsite: book/reserve; confirm; city nights customer | restaurant table: book/reserve; confirm; party_size date city
pizza: order/buy; reorder; size toppings delivery | cake: order/buy; reorder; size customer date delivery
jacket: order/buy; return; size color price | desk: order/buy; return; material color price delivery
bicycle: rent/hire; return; city color insured | parcel: ship/send; hold; origin destination weight insured
invoice: create/issue; pay/settle; customer amount deadline | loan: open/request; approve; amount months rate customer
insurance policy: open/start; renew/extend; customer months plan | expense claim: file/submit; approve; amount customer
subscription: start/open; pause/suspend; plan months customer | lease: create/draft; sign; customer months city
server: launch/create; restart/reboot; name region capacity port | database: create/add; clone/copy; name port encrypted
repository: create/start; archive; name owner public tags | bug report: file/open; close/resolve; priority assignee tags
backup: make/create; restore; name region encrypted | dashboard: build/create; publish; name owner public
container: launch/run; stop/halt; name port region | dataset: create/register; download; name format topic public
article: add/submit; publish; topic author language tags | library book: borrow/request; renew; topic author year
course: create/add; publish; topic level language price | quiz: make/create; grade/mark; topic level minutes
podcast: add/create; play; topic language minutes | brochure: print/order; reprint; pages language topic
workout: log/record; repeat; minutes level date | lab sample: register/log; analyze/test; name weight temperature
repair job: open/request; close/finish; priority assignee deadline | greenhouse: register/add; water; crop width owner
sensor: register/add; calibrate; name city owner | building permit: request/file; approve; city customer height
"""
# A quantity: what it is asked of, and its parameters.
QUANTITIES = """
monthly payment: a mortgage; amount rate months | total return: a deposit; amount rate months
area: a wall; width height | volume: a tank; width height | shipping cost: a crate; weight destination insured
travel time: a drive; origin destination date | fuel use: a trip; distance party_size
calories: a run; distance minutes temperature | reading time: a novel; pages language level
yield: a field; crop region temperature | resale value: a piano; year color city | sales tax: a purchase; amount city
carbon footprint: a journey; origin destination cabin | melting time: an ice block; weight temperature
"""
VERBS = {  # in a tool's name and description, and in a request
    "search": ("search/find/list", "find/search for/list/look for/show me"),
    "get": ("get/fetch/show/view", "look up/show me/get the details of/pull up/fetch"),
    "delete": ("delete/remove/cancel", "delete/remove/cancel/get rid of"),
    "update": ("update/edit/change/modify", "change/set/update"),
    "compute": ("calculate/compute/estimate/get", "calculate/work out/estimate/figure out/compute/find"),
}
FRAMES = (
    "{}./{}./{}/Please {}./{}, please./Can you {}?/Could you {}?/I need you to {}./I'd like you to {}./Would you {}?/"
    "Hi, can you {}?/Go ahead and {}./{}. Thanks!/Help me {}./When you get a chance, {}./Quick favor: {}./Now {}."
)
QUESTIONS = "What is {}?/What's {}?/I need {}./Tell me {}./I'm wondering about {}./Any idea of {}?"
DECLINES = (
    "I have no tool to {}./None of these tools can {}./Sorry, I can't {} with these tools./No listed tool can {}./"
    "I can't {} here./These tools don't let me {}./That needs a tool to {}, and I have none."
)
INSTRUCTIONS = "You are a helpful assistant./Use a tool if one fits./Help the user./Answer with the tools you have."

Job = tuple[str, str]  # a thing and what is done with it: `make`, `act`, or a key of VERBS


def _table(text: str) -> dict[str, list[str]]:
    entries = (entry.strip().split(": ") for entry in re.split(r"[|\n]", text.strip()))
    return {thing: rest.split("; ") for thing, rest in entries}


THINGS = _table(RECORDS) | _table(QUANTITIES)
JOBS = [
    *((thing, kind) for thing in _table(RECORDS) for kind in ("make", "act", "search", "get", "delete", "update")),
    *((thing, "compute") for thing in _table(QUANTITIES)),
]
OVERLAPPING = [{"act", kind} for kind in ("make", "get", "delete", "update")]
WEIGHTS = [{"make": 4, "compute": 5, "search": 2, "update": 2}.get(kind, 1) for _, kind in JOBS]


@dataclass(frozen=True)
class _Tool:
    job: Job
    spec: ToolSpec
    fields: dict[str, str]  # each parameter's key in FIELDS, or `id`


def general_calls(count: int, seed: int = 0) -> list[Episode]:
    """`count` episodes of one turn, each with one to four generated tools. Episode i is the same for any `count`.

    Most make one call and a few make two. In about 15% no listed tool fits, and the reply says so in prose.
    """
    if count < 0:
        raise InputError(f"count must be 0 or more, not {count}")
    return [_episode(random.Random(f"general {seed} {index}"), index, seed) for index in range(count)]


def _episode(rng: random.Random, index: int, seed: int) -> Episode:
    style = rng.choice(["snake", "snake", "camel", "dotted"])
    jobs, draw, size = rng.choices(JOBS, WEIGHTS), rng.random(), rng.choice([1, 2, 2, 2, 3, 3, 4])
    declined, twice = draw < NO_CALL, draw > 1 - TWO_CALLS
    while len(jobs) < size + declined:
        shared = rng.choice([0, 0, 1, 1, None])  # the same thing, the same kind of verb, or anything
        near = [job for job in JOBS if job not in jobs and (shared is None or job[shared] == jobs[0][shared])]
        if declined:  # a tool that refunds a ticket might well serve to cancel it
            near = [job for job in near if job[0] != jobs[0][0] or {job[1], jobs[0][1]} not in OVERLAPPING]
        jobs += rng.sample(near, min(1, len(near)))
    tools = [_tool(rng, job, style) for job in jobs]
    wanted = [tools[0], rng.choice(tools[:2])] if twice else tools[:1]
    clauses, actions = zip(*(_request(rng, tool) for tool in wanted), strict=True)
    goal = _pick(rng, FRAMES).format(_pick(rng, ", and also /, and then /, then ").join(clauses))
    if jobs[0][1] == "compute" and not twice and rng.random() < 0.5:
        goal = _pick(rng, QUESTIONS).format(clauses[0][clauses[0].index("the ") :])
    reply = Reply(thought=_pick(rng, DECLINES).format(_purpose(rng, jobs[0]))) if declined else Reply(actions)
    listed = [tool.spec for tool in tools[declined:]]
    rng.shuffle(listed)
    return Episode(
        goal[0].upper() + goal[1:],
        _pick(rng, INSTRUCTIONS),
        tuple(listed),
        (Turn(reply, ()),),
        IMPORTED,  # no environment ran it, and with its own tools each episode needs its own round trip
        Verdict("success", 1.0, "generated together with its request"),
        template="general",
        task_seed=index,
        seed=seed,
        metadata={"source": f"general_calls, seed {seed}, episode {index}"},
        capability="general",
    )


def _tool(rng: random.Random, job: Job, style: str) -> _Tool:
    """An optional parameter comes last, as in a signature, so that a call by position can leave it out."""
    thing, kind = job
    own = [BY_NAME[name.replace("_", " ")] for name in THINGS[thing][-1].split()]
    if kind in ("act", "get", "delete"):
        keys = ["id"]
    elif kind == "update":
        keys = ["id", rng.choice([key for key in own if FIELDS[key][0] not in ("boolean", "array")])]
    else:  # the first two are what a quantity depends on
        length = rng.randint(2, min(3, len(own)))
        keys = own[:length] if kind == "compute" else rng.sample(own, length)
    optional = [keys.pop()] if kind != "update" and len(keys) > 1 + (kind == "compute") and rng.random() < 0.6 else []
    rng.shuffle(keys)
    fields, properties = {}, {}
    for key in keys + optional:
        name = _styled(_pick(rng, f"id/{thing.split()[-1]} id/reference" if key == "id" else key), style)
        fields[name], properties[name] = key, _schema(key)
    verb = _pick(rng, _verbs(job)[0])
    noun = _plural(thing) if kind == "search" else thing
    name = f"{_styled(noun, style)}.{verb}" if style == "dotted" else _styled(f"{verb} {noun}", style)
    schema = {"type": "object", "properties": properties, "required": list(fields)[: len(keys)]}
    return _Tool(job, ToolSpec(name, f"{_purpose(rng, job).capitalize()}.", schema), fields)


def _schema(key: str) -> dict[str, Any]:
    kind, values, _ = FIELDS.get(key, ("string", "", ""))
    if kind == "enum":
        return {"type": "string", "enum": values.split("/")}
    return {"type": kind, "items": {"type": "string"}} if kind == "array" else {"type": kind}


def _request(rng: random.Random, tool: _Tool) -> tuple[str, Action]:
    """An imperative clause, and the call that it asks for."""
    (thing, kind), phrases = tool.job, {}
    arguments: dict[str, Any] = {}
    for name, key in tool.fields.items():
        if name in tool.spec.parameters["required"] or rng.random() < 0.5:
            arguments[name], phrases[key] = _value(rng, key, list(arguments.values()))
    if kind == "update":
        name, key = next(field for field in tool.fields.items() if field[1] != "id")
        record, label = f"{thing} {phrases['id']}", _pick(rng, key)
        target = _pick(rng, "the {0} of {1} to {2}/the {0} to {2} for {1}").format(label, record, arguments[name])
    elif "id" in phrases:
        target = _pick(rng, "{} {}/the {} with ID {}/my {} {}/the {} with reference {}").format(thing, phrases["id"])
    else:
        head = _plural(thing) if kind == "search" else _object(tool.job)
        details = rng.sample(list(phrases.values()), len(phrases))
        target = " ".join([head, *sorted(details, key=lambda phrase: not phrase.startswith("of "))])  # "a loan of $5"
    return f"{_pick(rng, _verbs(tool.job)[1])} {target}", Action(tool.spec.name, arguments)


def _value(rng: random.Random, key: str, taken: list[Any]) -> tuple[Any, str]:
    """A value, and the phrase that gives it."""
    if key == "id":
        code = f"{rng.choice('ABDFKMQRTXZ')}{rng.choice(['', '-', 'N', 'P-'])}{rng.randint(10, 999)}"
        return code, code
    kind, values, phrases = FIELDS[key]
    value: Any
    if kind == "boolean":
        value = rng.random() < 0.5
        return value, phrases.split("/")[not value]
    if kind == "array":
        value = rng.sample(values.split("/"), rng.randint(2, 3))
        return value, _pick(rng, phrases).format(f"{', '.join(value[:-1])} and {value[-1]}")
    if kind in ("integer", "number"):
        value = rng.randint(*map(int, values.split("-")))
        value += rng.choice([0, 0, 0, 0.25, 0.5, 0.75]) if kind == "number" else 0
    else:
        value = rng.choice([word for word in values.split("/") if word not in taken])
    return value, _pick(rng, phrases).format(value)


def _verbs(job: Job) -> tuple[str, str]:
    thing, kind = job
    return VERBS.get(kind) or (THINGS[thing][kind == "act"],) * 2


def _purpose(rng: random.Random, job: Job) -> str:
    return f"{_pick(rng, _verbs(job)[0])} {_plural(job[0]) if job[1] == 'search' else _object(job)}"


def _object(job: Job) -> str:
    thing, kind = job
    return (
        f"the {thing} of {THINGS[thing][0]}" if kind == "compute" else f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}"
    )


def _plural(thing: str) -> str:
    return re.sub("y$", "ie", thing).replace("quiz", "quizze") + "s"


def _styled(words: str, style: str) -> str:
    return re.sub(" (.)", lambda gap: gap[1].upper(), words) if style == "camel" else words.replace(" ", "_")


def _pick(rng: random.Random, choices: str) -> str:
    return rng.choice(choices.split("/"))


def is_general(episode: Episode) -> bool:
    return (episode.template, episode.suite, episode.stop) == ("general", "", IMPORTED)
