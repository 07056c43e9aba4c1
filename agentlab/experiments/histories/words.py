"""What histories are made of. A change here changes every history, and so needs a new `generator.VERSION`."""

from typing import NamedTuple


def _list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(","))


class Attribute(NamedTuple):
    noun: str  # as the log has it
    values: tuple[str, ...]
    asks: str  # in other words
    asked: str  # the same in the past tense


class Event(NamedTuple):
    noun: str
    synonym: str


_SURNAMES = _list("Adler, Costa, Fischer, Haddad, Moreau, Novak, Okafor, Rossi, Tanaka, Walsh, Berg, Silva")
_PETS = _list("Biscuit, Luna, Milo, Pepper, Rocky, Ziggy, Coco, Toby, Bella, Shadow, Felix, Daisy")


def _attribute(noun: str, values: str | tuple[str, ...], question: str, now: str, then: str) -> Attribute:
    return Attribute(noun, _list(values) if isinstance(values, str) else values, *map(question.format, (now, then)))


ATTRIBUTES = (
    _attribute("dentist", _SURNAMES, "Who {} after my teeth", "looks", "looked"),
    _attribute("landlord", _SURNAMES, "Who {} I pay my rent to", "do", "did"),
    _attribute("barber", _SURNAMES, "Who {} my hair", "cuts", "cut"),
    _attribute("accountant", _SURNAMES, "Who {} my taxes", "handles", "handled"),
    _attribute("manager", _SURNAMES, "Who {} my boss", "is", "was"),
    _attribute("lawyer", _SURNAMES, "Who {} me legal advice", "gives", "gave"),
    _attribute("dog's name", _PETS, "What {} my puppy called", "is", "was"),
    _attribute("cat's name", _PETS, "What {} my kitten called", "is", "was"),
    *(
        _attribute(noun, values, question, "do", "did")
        for noun, question, values in (
            ("home city", "Where {} I live", "Lisbon, Oslo, Denver, Dublin, Vienna, Toronto, Madrid, Prague, Boston"),
            ("car", "What make {} I drive", "Toyota, Honda, Volvo, Fiat, Mazda, Ford, Audi, Nissan, Subaru, Kia"),
            ("employer", "Which company {} I work for", "Siemens, Boeing, Nestle, Ikea, Pfizer, Oracle, Bosch, Intel"),
            ("bank", "Where {} I keep my money", "Barclays, Chase, Santander, Monzo, Citibank, Revolut, HSBC, Nordea"),
            ("job", "What {} I do for a living", "nurse, plumber, teacher, pilot, baker, architect, chemist, tailor"),
            ("sport", "How {} I keep fit", "tennis, rowing, judo, squash, cycling, boxing, hockey, climbing, fencing"),
            ("instrument", "What {} I make music on", "cello, flute, banjo, trumpet, violin, harp, oboe, clarinet"),
            ("usual drink", "Which beverage {} I order", "espresso, cocoa, lemonade, cider, matcha, kombucha, chai"),
            ("favourite dish", "What {} I most like to eat", "lasagne, ramen, paella, curry, sushi, risotto, falafel"),
            ("favourite colour", "Which shade {} I like best", "green, purple, yellow, teal, crimson, navy, pink"),
            ("laptop", "Which make of computer {} I use", "Dell, Lenovo, Asus, Acer, Toshiba, Fujitsu, Razer, Sony"),
            ("phone carrier", "Which mobile network {} I use", "Vodafone, Verizon, Telia, Optus, Airtel, Movistar"),
            ("language course", "Which foreign tongue {} I study", "Italian, Korean, Greek, Swedish, Arabic, Dutch"),
            ("hobby", "How {} I spend my free time", "pottery, chess, knitting, origami, fishing, juggling, carpentry"),
            ("football club", "Which soccer team {} I support", "Arsenal, Ajax, Benfica, Celtic, Juventus, Everton"),
            ("favourite author", "Whose books {} I like best", "Austen, Tolstoy, Orwell, Kafka, Dickens, Atwood"),
        )
    ),
)
EVENTS = tuple(
    Event(*pair.split("/"))
    for pair in _list(
        """driving test/road exam, eye exam/vision check, flu shot/vaccination, graduation/degree ceremony,
        marathon/long race, surgery/operation, skydive/parachute jump, wedding/marriage, audition/tryout,
        court hearing/trial, housewarming/moving party, recital/solo concert, keynote/conference speech,
        exhibition/gallery show, thesis defence/doctoral viva, appraisal/performance review"""
    )
)

# The user's facts and other people's are told in the same words.
STATES = (
    "{whose} {noun} is {value}.",
    "by the way, {whose} {noun} is {value}.",
    "{whose} {noun} is {value}, in case it matters.",
)
CHANGES = ("{whose} {noun} is {value} from now on.", "news: {whose} new {noun} is {value}.", STATES[0])
HAPPENS = ("{whose} {noun} was today.", "{whose} {noun} took place this morning.", "{whose} {noun} went well today.")
UNDONE_CHANGES = (
    "I thought about {value} as my {noun}, but decided against it.",
    "I nearly picked {value} as my {noun}, then dropped the idea.",
    "{name} suggested {value} as my {noun}, and I said no.",
)
UNDONE_EVENTS = (
    "my {noun} was planned for today, but it was called off.",
    "I dreamt that my {noun} was today.",
    "{name} thought my {noun} was today, which is wrong.",
)

SLOTS = {
    "name": _list(
        """Ana, Ben, Carlos, Diana, Elena, Frank, Grace, Hassan, Ivan, Julia, Karen, Leo, Maria, Noah, Omar, Paul, Rosa,
        Sam, Tom, Victor, Wei, Alice, David, Emma, George, Helen, Jack, Laura, Maya, Oscar, Ruth, Simon"""
    ),
    "relative": _list("sister, brother, cousin, aunt, uncle, neighbour, niece, colleague, friend, mother, father"),
    "thing": _list(
        """kettle, umbrella, ladder, printer, backpack, lamp, blanket, toaster, mirror, bicycle, suitcase, camera, sofa,
        radio, jacket, wallet, clock, heater, tent, rug, charger, drill, pillow, desk, blender, doorbell, watch"""
    ),
    "food": _list(
        """bread, apples, rice, cheese, honey, soup, pasta, eggs, beans, carrots, yoghurt, pears, onions, biscuits,
        spinach, noodles, plums, butter, lentils, mushrooms, oats, tomatoes"""
    ),
    "place": _list(
        """library, market, station, park, harbour, museum, bakery, post office, pharmacy, cinema, beach, garage,
        town hall, airport, bookshop, river, stadium, garden centre, office, school, old bridge, mall"""
    ),
    "room": _list("kitchen, hallway, attic, bedroom, bathroom, cellar, shed, study, living room, pantry"),
    "topic": _list(
        """volcanoes, inflation, bees, the Romans, sleep, glaciers, elections, black holes, bridges, whales, jazz,
        recycling, maps, old trains, the moon, gardening, privacy, lighthouses, deserts, vitamins, chimneys, comets"""
    ),
    "chore": _list(
        """water the plants, sort the mail, wash the windows, fold the laundry, pay the gas bill, empty the bins,
        back up my photos, sweep the stairs, return the parcel, charge the batteries, defrost the freezer,
        renew the permit, iron the shirts, book a table, answer the survey, order more soap"""
    ),
    "paper": _list("report, invoice, slides, budget, contract, newsletter, schedule, proposal, minutes, checklist"),
    "quality": _list("noisy, lovely, crowded, dull, strange, quiet, expensive, cheerful, chaotic, cold, charming"),
    "mood": _list("tired, restless, happy, worried, calm, grumpy, hopeful, sleepy, proud, bored, relieved"),
    "weather": _list("raining, snowing, foggy, windy, sunny, freezing, humid, stormy, cloudy, mild"),
    "time": _list(
        """this morning, last night, yesterday, after lunch, at the weekend, today, before breakfast, this evening,
        last week, around noon, earlier"""
    ),
    "soon": _list("tomorrow, tonight, next week, on Monday, on Friday, before dinner, on Sunday, later, next month"),
    "number": _list("two, three, four, five, six, seven, eight, nine, ten, twelve, fifteen, twenty, forty"),
}
SMALL_TALK = (
    "I went to the {place} with {name} {time}, and it was {quality}.",
    "remind me to {chore} {soon}, before {name} gets here.",
    "I left the {thing} in the {room} {time} and could not find it.",
    "{name} lent me the {thing} for {number} days, which was kind.",
    "we are out of {food}, so I will stop near the {place} {soon}.",
    "I read an article on {topic} {time} and sent it to {name}.",
    "can you explain {topic} in {number} sentences? My {relative} keeps asking.",
    "it was {weather} {time}, so I stayed in the {room} and felt {mood}.",
    "the {paper} is due {soon}, and {name} still has {number} comments.",
    "my {relative} called {time} to talk about {topic} for {number} minutes.",
    "how long does {food} keep in the {room} when it is {weather}?",
    "the {thing} broke {time}, and {name} thinks it can be fixed {soon}.",
    "I felt {mood} after the trip to the {place} {time}.",
    "please draft a note to {name} about the {paper}, and say I will reply {soon}.",
    "{name} cooked something with {food} {time}, and my {relative} loved it.",
    "I paid {number} euros for a used {thing} near the {place}.",
    "the bus to the {place} was {number} minutes late {time}.",
    "what is a good present for my {relative}? Perhaps the {thing} from the {place}.",
    "I forgot to {chore} {time}, and my {relative} was {mood} about it.",
    "{name} and I watched a {quality} film about {topic} {time}.",
    "is the {place} open {soon}? {name} wants to meet there if it is not {weather}.",
    "I moved the {thing} to the {room}, where it looks {quality}.",
    "add {food} to the shopping list, enough for {number} people {soon}.",
    "work was {quality} {time}, with {number} calls about the {paper}.",
    "my {relative} is coming {soon}, so I should {chore} first.",
    "I ran into {name} outside the {place}, looking {mood}.",
    "I slept badly {time} and dreamt about {topic} and a huge {thing}.",
    "find me a podcast on {topic} for the walk to the {place} {soon}.",
    "{name} says the {place} is {quality} when it is {weather}.",
    "I spent {number} minutes cleaning the {room} {time}, and found the old {thing}.",
    "should I sell the {thing} or give it to {name}? I must decide {soon}.",
    "I spilled {food} on the {paper} {time}, and had to print it again.",
)
