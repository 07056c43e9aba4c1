"""Small solvers for the pages that can be done from the text view. They know the goal and the screen, and no more."""

import calendar
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from typing import Any

from agentlab.episode import Action
from agentlab.tasks.solvers import Move, Seen, Solver, Stuck, click, key

Moves = Iterable[Move]
SOLVERS: dict[str, Solver] = {}  # by a pattern for the names of pages
TRIES = 12


def solves(*patterns: str) -> Callable[[Solver], Solver]:
    def register(solver: Solver) -> Solver:
        SOLVERS.update(dict.fromkeys(patterns, solver))
        return solver

    return register


def solver_of(name: str) -> Solver | None:
    return next((solver for pattern, solver in SOLVERS.items() if fnmatch(name, pattern)), None)


def quoted(page: Seen) -> list[str]:
    return re.findall(r'"([^"]*)"', page.goal)


def submit(page: Seen, label: str = "Submit") -> Moves:
    yield from scrolled_to(page, label)
    yield page.click(label, clickable=True)


def scrolled_to(page: Seen, label: str) -> Moves:
    for _ in range(TRIES):
        if page.all(label):
            return
        yield Action("scroll", {"direction": "down"})


def after(page: Seen, element: Any, **fields: Any) -> Any:
    """The next such element in the page's order."""
    later = page.elements[page.elements.index(element) + 1 :]
    for each in (each for each in later if each in page.all(**fields)):
        return each
    raise Stuck(f"nothing follows {element.labels}")


def fill(field: Any, text: str) -> Action:
    return Action("type", {"text": text, "element": field.number})


def enter(page: Seen, text: object, nth: int = 0) -> Moves:
    yield page.type(text, nth=nth)
    yield from submit(page)


@solves("click-test")
def the_only_button(page: Seen) -> Moves:
    yield page.click(clickable=True)


@solves("click-test-2", "click-test-transfer", "click-button-sequence")
def named_buttons(page: Seen) -> Moves:
    for name in re.findall(r"button ([A-Z]+)", page.goal):
        yield page.click(name)


@solves("click-button", "unicode-test", "click-link", "click-dialog", "click-dialog-2")
def quoted_control(page: Seen) -> Moves:
    [label] = quoted(page)
    yield page.click("Close" if label == "x" else label, clickable=True, editable=False)


@solves("click-tab")
def numbered_tab(page: Seen) -> Moves:
    yield page.click(page.asked(r"(Tab #\d)"))


@solves("click-checkboxes", "click-checkboxes-large", "click-checkboxes-transfer", "click-option")
def boxes(page: Seen) -> Moves:
    for label in page.asked("Select (.*) and click").split(", "):
        if label != "nothing":
            yield page.click(label)
    yield from submit(page)


@solves("choose-list", "click-scroll-list")
def options(page: Seen) -> Moves:
    for option in page.asked("Select (.*) from the").split(", "):
        yield Action("select", {"option": option, "element": page.one(kind="select").number})
    yield from submit(page)


@solves("click-collapsible", "click-collapsible-nodelay")
def section(page: Seen) -> Moves:
    yield page.click(kind="tab")
    yield from submit(page)


@solves("click-tab-2*", "click-collapsible-2*")
def link_in_a_section(page: Seen) -> Moves:
    [label] = quoted(page)
    tabs = [tab.labels[0] for tab in page.all(kind="tab")]
    for tab in tabs["Section" not in tabs[0] :]:
        if page.all(label, clickable=True):
            break
        yield from scrolled_to(page, tab)
        yield page.click(tab, kind="tab")
    yield page.click(label, clickable=True)


@solves("click-menu")
def menu(page: Seen) -> Moves:
    *path, last = page.asked("Select (.*)").split(">")
    for label in path:
        yield Action("hover", {"element": page.one(label).number})
    yield page.click(last)


@solves("navigate-tree")
def tree(page: Seen) -> Moves:
    [label] = quoted(page)
    for _ in range(TRIES):
        closed = [each for each in page.elements if "expandable-hitarea" in each.resource_id.lower()]
        if page.all(label) or not closed:
            break
        yield click(closed[0])
    yield page.click(label)


@solves("focus-text", "focus-text-2")
def focus(page: Seen) -> Moves:
    yield page.click(nth=int(next(iter(re.findall(r"\d", page.goal)), 1)) - 1, editable=True)


@solves("enter-text", "enter-text-dynamic", "enter-text-2")
def text(page: Seen) -> Moves:
    [word] = quoted(page)
    yield from enter(
        page, word.lower() if "lower case" in page.goal else word.upper() if "upper case" in page.goal else word
    )


@solves("enter-date")
def date(page: Seen) -> Moves:
    yield from enter(page, page.asked(r"Enter (\S+)"))


@solves("enter-time")
def time(page: Seen) -> Moves:
    yield from enter(page, page.asked(r"Enter (\S+ \S+)"))


@solves("enter-password")
def password_twice(page: Seen) -> Moves:
    yield page.type(quoted(page)[0])
    yield from enter(page, quoted(page)[0], nth=1)


@solves("login-user")
def login(page: Seen) -> Moves:
    for nth, word in enumerate(quoted(page)):
        yield page.type(word, nth=nth)
    yield page.click("Login")


@solves("multi-orderings")
def movie(page: Seen) -> Moves:
    values = page.asked(r"for (.*) movies directed by (.*) from year (\d+)")
    for label, value in zip(("Genre", "Director", "Year"), values, strict=True):
        yield fill(after(page, page.one(label), editable=True), value)
    yield from submit(page)


@solves("read-table", "read-table-2")
def table(page: Seen) -> Moves:
    asked = re.findall("value of (.*) into", page.goal) or [e.text[:-1] for e in page.elements if e.text.endswith(":")]
    for nth, label in enumerate(asked):
        yield page.type(after(page, page.one(label)).text, nth=nth)
    yield from submit(page)


@solves("find-word")
def nth_word(page: Seen) -> Moves:
    words = re.findall(r"\w+", page.one(kind="text").text)
    yield from enter(page, words[-1 if "last" in page.goal else int(page.asked(r"(\d+)")) - 1])


@solves("scroll-text")
def last_word(page: Seen) -> Moves:
    yield from enter(page, re.findall(r"\w+", page.one(editable=True).text)[-1], nth=1)


@solves("copy-paste", "copy-paste-2")
def copy(page: Seen) -> Moves:
    place = re.search(r"(\d)(?:st|nd|rd)", page.goal)
    areas = [each for each in page.all(editable=True) if each.resource_id != "answer-input"]
    yield click(areas[int(place[1]) - 1 if place else 0])
    yield key("ctrl+a")
    yield key("ctrl+c")
    yield page.click(resource_id="answer-input")
    yield key("ctrl+v")
    yield from submit(page)


@solves("text-transform")
def letters(page: Seen) -> Moves:
    yield from enter(page, "".join(each.text for each in page.all(kind="text")))


@solves("simple-arithmetic")
def arithmetic(page: Seen) -> Moves:
    one, sign, two, _ = page.one(kind="text").text.split()
    a, b = int(one), int(two)
    yield from enter(page, {"+": a + b, "-": a - b, "x": a * b}[sign])


@solves("simple-algebra")
def algebra(page: Seen) -> Moves:
    one, sign, two, _, total = page.one(kind="text").text.split()
    known, right = int(two if one == "x" else one), int(total)
    yield from enter(page, right - known if sign == "+" else right + known if one == "x" else known - right)


@solves("use-spinner")
def spinner(page: Seen) -> Moves:
    wanted = int(page.asked(r"(-?\d+)"))
    for _ in range(abs(wanted)):
        yield page.click(nth=int(wanted < 0), clickable=True, editable=False)
    yield from submit(page)


@solves("use-autocomplete*")
def autocomplete(page: Seen) -> Moves:
    start, end, *_ = *quoted(page), ""
    yield page.type(start)
    for each in page.all(editable=False):
        if each.text.startswith(start) and each.text.endswith(end):
            yield click(each)
            break
    yield from submit(page)


@solves("choose-date*")
def picked_date(page: Seen) -> Moves:
    month, day = map(int, page.asked(r"(\d+)/(\d+)/"))
    yield page.click(editable=True)
    for _ in range(TRIES):
        if not any(calendar.month_name[month] in each.text for each in page.elements):
            yield page.click("Prev")
    yield page.click(str(day), clickable=True)
    yield from submit(page)


@solves("ascending-numbers")
def ascending(page: Seen) -> Moves:
    for x, y in [page.one(number).point for number in "12345"]:  # the first click hides them
        yield Action("click", {"x": x, "y": y})


@solves("odd-or-even")
def parity(page: Seen) -> Moves:
    for nth, number in enumerate(page.all(kind="text")):
        yield page.click("Odd" if int(number.text) % 2 else "Even", nth)
    yield from submit(page)


@solves("grid-coordinate")
def grid(page: Seen) -> Moves:
    yield page.click(resource_id=page.asked(r"(\(.*\))"))


@solves("form-sequence-2")
def radio_and_box(page: Seen) -> Moves:
    radio, number, box = page.asked(r'(\d)\w\w radio.*"(.*)".* (\d)\w\w textbox')
    yield page.click(nth=int(radio) - 1, kind="radio")
    yield from enter(page, number, int(box) - 1)


@solves("guess-number")
def guess(page: Seen) -> Moves:
    low, high = 0, 9
    while low <= high:
        yield from enter(page, middle := (low + high) // 2)
        low, high = (middle + 1, high) if "higher" in page.one(kind="text").text else (low, middle - 1)


@solves("phone-book")
def phone_book(page: Seen) -> Moves:
    name, what = page.asked(r"Find (\w+) .* their (\w+)")
    for _ in range(TRIES):
        if not page.all(name):
            yield page.click(">")
    yield click(after(page, page.one(f"{what.capitalize()}:")))


@solves("search-engine")
def search(page: Seen) -> Moves:
    turn, nth = divmod(int(page.asked(r"(\d+)\w\w search result")) - 1, 3)
    yield page.type(quoted(page)[0])
    yield page.click("Search")
    if turn:
        yield from submit(page, str(turn + 1))
    yield page.click(nth=nth, resource_id="search-title")


@solves("email-inbox", "email-inbox-[dirs]*", "email-inbox-forward", "email-inbox-noscroll")
def email(page: Seen) -> Moves:
    yield from scrolled_to(page, sender := page.asked(r"email by (\w+)"))
    if "icon" in page.goal:
        icon = page.asked(r"the (\w+) icon")
        if page.one(sender) in page.elements[-2:]:  # its icons are cut off
            yield Action("scroll", {"direction": "down", "notches": 1})
        yield click(after(page, page.one(sender), resource_id=icon))
        return
    yield page.click(sender)
    yield from submit(page, "Reply" if quoted(page) else "Forward")
    yield page.type((quoted(page) or [page.asked(r"(\w+)\W*$")])[0])
    yield page.click(resource_id="send-reply" if quoted(page) else "send-forward")


@solves("drag-box")
def box_in_box(page: Seen) -> Moves:
    (left, top, right, bottom), small = page.one("L").bounds, page.one("s")
    x, y = (left + right) // 2 + small.point[0], (top + bottom) // 2 + small.point[1]
    yield Action("drag", {"element": small.number, "x2": x - small.bounds.centre[0], "y2": y - small.bounds.centre[1]})
    yield from submit(page)
