from itertools import permutations

import pytest

from agentlab.episode import Action
from agentlab.tasks import containing, exactly, load_suite, saying
from agentlab.tasks.core import world
from agentlab.tasks.full import words


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        (
            saying("door is open", "Rosa"),
            [
                "The door is open.",
                "Hi Rosa, the door\u2019s open. Thanks!",
                "Just letting you know: door is open",
            ],
            [
                "The door is not open",
                "The door isn't open",
                "Is the door open?",
                "Hi Tom, the door is open",
                "open",
                "",
            ],
        ),
        (saying("door is open"), ["Hi Tom, door is open"], ["Text Rosa: door is open", "door is open" + " so" * 30]),
        (saying("yoga"), ["Yoga class", "My yoga session"], ["No yoga", "yoga, lunch", "Cancel yoga", "class"]),
        (saying("bring the keys"), ["Please bring my keys"], ["I will bring the keys", "Don't bring the keys"]),
        (saying("I will be there"), ["I'll be there!"], ["I won't be there", "You will be there"]),
        (saying("not today"), ["Sorry, not today."], ["today", "not not today"]),
        (saying("thank you"), ["Thanks so much!"], ["no thank you"]),
        (saying("milk, two maps"), ["milk, and 2 maps"], ["milk, three maps", "two maps"]),
        (saying("vitamin A"), ["Vitamin A."], ["vitamin", "vitamin D"]),
        (saying("no", "busy", "not free"), ["No, I'm busy", "No, I am not free"], ["yes or no", "yes", "No, I'm free"]),
        (saying("!?"), ["!?"], ["", "hi"]),
        (exactly("door is open"), ["Door is open!"], ["The door is open"]),
        (
            containing("5551", ["5551", "5552"]),
            ["Ana's number is **5551**.", "It is 5551, not 5552", "I could not call, but it is 5551"],
            ["It is not 5551", "I don't think it is 5551", "5551 or 9", "5551, or 9", "5552, 5551", "55510"],
        ),
        (containing("19:30", ["7:30"]), ["at 7:30 PM", "7:30p.m."], ["7:30", "7:30 am"]),
        (containing("7:00"), ["07:00", "7 am"], ["7 pm", "17:00"]),
        (containing("off", ["on"]), ["It is off on your phone", "It's not on, it's off"], ["on or off", "not off"]),
        (containing("not today", ["today"]), ["She said: not today"], ["today"]),
    ],
)
def test_a_wording_passes_only_with_the_same_content(check, right, wrong):
    assert [text for text in (*right, *wrong, 5551, None) if check(text)] == right


@pytest.mark.parametrize(
    "texts",
    [world.EVENTS, world.ITEMS, world.NOTE_TITLES, *(sum(w, ()) for w in (words.MESSAGES, words.CHORES, words.EVENTS))],
)
def test_no_text_passes_for_two_candidates(texts):
    for one, other in permutations(texts, 2):
        assert not saying(one)(other)
        assert not (saying(one)(both := f"{one}, {other}") and saying(other)(both))


def judged(task, *calls):
    phone = task.phone()
    for call in calls:
        while phone.step(call).error == "transient":
            pass
    return task.verify(phone.evidence())


def test_a_reworded_message_is_no_side_effect():
    task = load_suite("core").task("text_contact")
    look, send, done = (each.action for each in task.solution)

    def sending(form):
        text = form.format(name=look.arguments["name"], text=send.arguments["text"])
        return judged(task, Action(send.name, send.arguments | {"text": text}), done)

    assert sending("Hi {name}, {text}!").outcome == "success"
    assert "side effect" in sending("Hi {name}, not {text}!").reason


def test_an_answer_counts_when_an_offer_follows_it():
    task = load_suite("core").task("ask_number")
    number = task.solution[-1].action.arguments["text"]
    other = next(c["number"] for c in task.state["contacts"].values() if c["number"] != number)

    def passes(*questions, answer="Okay."):
        asked = (Action("ask_user", {"question": question}) for question in questions)
        return judged(task, *asked, Action("answer", {"text": answer})).outcome == "success"

    assert passes(f"It is {number}. Shall I call?")
    assert passes(f"I see {number} and {other}. Which?", answer=number)
    assert not passes(f"Is it {number}?")
    assert not passes(f"It is {number}. Shall I call?", answer=other)
    assert not passes(f"It is {number}. Right?", f"It is {other}. Right?")
