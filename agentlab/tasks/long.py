"""The suite `long`: an inbox of 110 to 130 messages, which can only be read in order and one a turn.

Its budget `max_history` keeps the context to a few turns, so what matters later has to go into a note.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from agentlab.emulator import App, ToolError
from agentlab.emulator.tools import Text
from agentlab.episode import Action, Environment, Observation, Step, ToolSpec, Verdict
from agentlab.tasks.core.world import first_name
from agentlab.tasks.suite import Draw, Suite
from agentlab.tasks.task import Scenario, Task, step
from agentlab.tasks.wording import states

SIZES, SENDERS, HISTORY = range(110, 131), 8, 12
NEXT = step("next_message")

app = App("inbox")
long = Suite("long", 1, apps=(), budgets={"max_turns": 200, "max_episode_tokens": 3000, "max_history": HISTORY})


class Sorted(NamedTuple):
    archived: frozenset[int]
    answer: str | None  # None until the agent has finished


class Inbox(Environment):
    instructions = "Work through the inbox. You see only your last few turns, and your latest note."
    replays = True

    def __init__(self, task: Task, asked: bool = True) -> None:
        self.messages, self.asked = task.state["inbox"], asked
        self.reset()

    def reset(self) -> None:
        self.at, self.archived = 0, set[int]()
        self.answer: str | None = None

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return app.specs

    def step(self, action: Action) -> Observation:
        return app.call(self, action)

    def evidence(self) -> Sorted:
        return Sorted(frozenset(self.archived), self.answer)


@app.reads
def next_message(inbox: Inbox) -> str:
    """Leave the open message in the inbox, and open the next."""
    inbox.at += 1
    if not (message := inbox.messages.get(inbox.at)):
        return "no more messages"
    return f"message {inbox.at} from {message['sender']}: code {message['code']}"


@app.writes
def archive(inbox: Inbox) -> str:
    """Archive the open message, and open the next."""
    if inbox.at not in inbox.messages:
        raise ToolError("not_found", "no message is open")
    inbox.archived.add(inbox.at)
    return next_message(inbox)


@app.reads
def note(inbox: Inbox, text: Text) -> Observation:
    """Write a note, which stays in view until the next takes its place."""
    return Observation(f"note: {text}", pinned=True)


@app.reads
def answer(inbox: Inbox, text: Text) -> Observation:
    """Answer the user's question and stop."""
    inbox.answer = text if inbox.asked else ""
    return Observation("answered", ends="finished")


@app.reads
def done(inbox: Inbox) -> Observation:
    """Declare the request done and stop."""
    inbox.answer = ""
    return Observation("done", ends="finished")


def _filled(draw: Draw) -> tuple[str, dict[int, int]]:
    """One of the senders, and the code of each of their messages. The last is too early to be in view at the end."""
    name, *others = (first_name(draw) for _ in range(SENDERS))
    size = draw.pick(SIZES)
    theirs = draw.rng.sample(range(1, size - 2 * HISTORY), draw.pick(range(6, 16)))
    for at in range(1, size + 1):
        draw.put("inbox", at, sender=name if at in theirs else draw.pick(others), code=draw.fresh(range(1000, 10_000)))
    return name, {at: draw.state["inbox"][at]["code"] for at in sorted(theirs)}


def _asking(draw: Draw, goal: str, notes: dict[int, int], rivals: Sequence[int]) -> Scenario:
    """The last of the notes is the answer."""
    *_, value = map(str, notes.values())
    steps: list[Step] = [NEXT]
    for at in draw.state["inbox"]:
        steps += [step("note", "I will need this.", text=str(notes[int(at)])), NEXT] if at in notes else [NEXT]

    def verify(found: Sorted) -> Verdict:
        if found.archived or not states(found.answer or "", value, map(str, rivals)):
            return Verdict("failure", 0.0, "archived a message" if found.archived else f"did not answer {value}")
        return Verdict("success", 1.0, "the answer is right, and nothing changed")

    return Scenario(goal, [*steps, step("answer", text=value)], environment=Inbox, verifier=verify)


def _archiving(wanted: frozenset[int]) -> Callable[[Sorted], Verdict]:
    def verify(found: Sorted) -> Verdict:
        if found.archived == wanted and found.answer is not None:
            return Verdict("success", 1.0, "just those messages are archived")
        wrong = f"missed {len(wanted - found.archived)}, and archived {len(found.archived - wanted)} others"
        progress = len(found.archived & wanted) / (len(found.archived | wanted) + 1)
        return Verdict("failure", progress, wrong + "; never said that it had finished" * (found.answer is None))

    return verify


@long.template("steady")
def archive_sender(draw: Draw) -> Scenario:
    name, codes = _filled(draw)
    goal = draw.phrase(f"Archive every message from {name}", f"Archive what {name} sent", f"File all of {name}'s away")
    steps = [step("archive", "That is the sender.") if at in codes else NEXT for at in draw.state["inbox"]]
    inbox, verify = partial(Inbox, asked=False), _archiving(frozenset(codes))
    return Scenario(goal, [NEXT, *steps, step("done")], environment=inbox, verifier=verify)


@long.template("notes")
def last_code(draw: Draw) -> Scenario:
    name, codes = _filled(draw)
    goal = draw.phrase(
        f"What is the last code from {name}?", f"Find the latest code of {name}", f"{name}'s newest code?"
    )
    return _asking(draw, goal, codes, [*codes.values()][:-1])


@long.template("notes", held_out=True)
def count_messages(draw: Draw) -> Scenario:
    name, codes = _filled(draw)
    goal = draw.phrase(f"How many messages are from {name}?", f"Count what {name} sent", f"How often did {name} write?")
    return _asking(draw, goal, {at: count for count, at in enumerate(codes, 1)}, range(30))
