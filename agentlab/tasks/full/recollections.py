"""What every task's memory holds before its template runs. Any change here changes every task.

These records bear on no request. They use the words of the phone's apps, so a search for a goal of any capability often
finds some, and that something was recalled says little about the kind of task.
"""

from collections.abc import Sequence

from agentlab.tasks.full import words
from agentlab.tasks.full.records import rows, shuffled, some
from agentlab.tasks.memories import TABLE
from agentlab.tasks.suite import Draw

RECORDS, ABOUT_APPS = 6, 4
AGES = range(1, 100)  # in days

# For each app: a table and a field, a record about one of those values, and a record about none.
ASIDES = {
    "alarms": ("alarms", "time", "I once slept through {}", "I hate to set an alarm"),
    "browser": ("pages", "title", "The {} was dull", "My browser history is long"),
    "calendar": ("events", "title", "The last {} was fun", "My calendar had no event in May"),
    "calls": ("calls", "number", "A call from {} woke me", "I missed a voicemail once"),
    "contacts": ("contacts", "name", "{} has a cat", "I never text or call at night"),
    "files": ("files", "key", "The {} file took ages", "I lost a folder once"),
    "food": ("restaurants", "key", "{} has a corner table", "I used to order food daily"),
    "health": ("workouts", "sport", "I learned {} as a child", "I used to log pills and steps"),
    "home": ("devices", "key", "The {} was a gift", "The heating at home is old"),
    "mail": ("mails", "sender", "{} writes long mail", "I read my inbox on the bus"),
    "maps": ("places", "key", "{} has a red door", "I navigate badly by address"),
    "messages": ("messages", "number", "A message from {} was odd", "I send few texts"),
    "music": ("songs", "key", "I first heard the song {} live", "I play no playlist at work"),
    "notes": ("notes", "title", "My {} note is old", "I used to write on paper"),
    "photos": ("photos", "subject", "The {} photo was luck", "My first picture was blurred"),
    "rides": ("rides", "address", "The ride to {} was slow", "I sold my car"),
    "settings": ("settings", "key", "I once ignored the {}", "My old phone had no airplane mode"),
    "shop": ("products", "good", "I once broke a {}", "I used to buy and order by post"),
    "todos": ("todos", "text", "I hate to {}", "My first to-do list was long"),
    "travel": ("flights", "city", "I saw {} as a child", "My first flight was bumpy"),
    "wallet": ("bills", "key", "The {} bill went up", "I used to pay in cash"),
    "weather": ("cities", "key", "The weather in {} was fine", "I like rain at sunset"),
}


def fill_memory(draw: Draw, apps: Sequence[str]) -> None:
    asides = [ASIDES[app] for app in apps]
    about = [line.format(vars(draw.pick(rows(draw, table)))[field]) for table, field, line, _ in asides]
    texts = [*about, *(plain for *_, plain in asides)][:ABOUT_APPS]
    others = [
        f"My member number is {draw.pick(words.NUMBERS)}",
        f"My morning routine starts at {draw.pick(words.TIMES)}",
        f"My best skill is making {words.DISHES.pick(draw)}",
        f"I follow the news from {words.CITIES.pick(draw)}",
        f"My tax agent is on floor {draw.rng.randint(2, 30)}",
    ]
    for text in shuffled(draw, [*texts, *draw.rng.sample(others, RECORDS - len(texts))]):
        draw.remember(text, draw.pick(AGES), "untrusted" if draw.rng.randrange(10) == 0 else "user")


def fact(draw: Draw, text: str, days_ago: int | None = None, trust: str = "user") -> int:
    """A record in place of one from the background, so that its id is no clue."""
    return some(draw, TABLE, text=text, days_ago=days_ago or draw.pick(AGES), trust=trust).key


def ages(draw: Draw, count: int) -> list[int]:
    """Different ones, the oldest first."""
    return sorted(draw.rng.sample(AGES, count), reverse=True)


def history(draw: Draw, *texts: str) -> list[int]:
    """Records in the order in which they were made. Only their ages say so."""
    return [fact(draw, text, age) for text, age in zip(texts, ages(draw, len(texts)), strict=True)]
