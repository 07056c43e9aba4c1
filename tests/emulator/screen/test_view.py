import random

import PIL.Image
import pytest

from agentlab.emulator.screen.dumps import parse_hierarchy, to_xml
from agentlab.emulator.screen.marks import with_marks
from agentlab.emulator.screen.nodes import Bounds, Node
from agentlab.emulator.screen.view import read_screen

KEYBOARD = "com.android.inputmethod.latin"


def node(bounds, text="", *children, kind="View", **fields):
    return Node(f"android.widget.{kind}", Bounds(*bounds), text, children=children, **fields)


def window(*children, bounds=(0, 0, 400, 800), package="app"):
    return node(bounds, "", *children, package=package)


def line_at(index, text="", *children, **fields):
    return node((0, 50 * index, 400, 50 * index + 50), text, *children, **fields)


def lines(*children):
    return read_screen((window(*children),)).prompt.split("\n")[1:]


def test_the_number_follows_the_label_and_the_state_follows_the_number():
    screen = read_screen(
        (
            window(
                line_at(0, "Title"),
                line_at(1, "Save", clickable=True, enabled=False),
                line_at(2, "Ada", kind="EditText", hint="Name", focused=True),
                line_at(3, "City", kind="EditText", hint="City"),
                line_at(4, "Wi-Fi", clickable=True, checkable=True, checked=True),
                line_at(5, kind="SeekBar"),
                line_at(6, "", line_at(6, "Row"), scrollable=True, resource_id="app:id/people"),
                line_at(7, "Widget", long_clickable=True),
            ),
        )
    )
    assert screen.prompt.split("\n") == [
        "[app]",
        "Title 1 text",
        "Save 2 disabled",
        "Name | Ada 3 field focused",
        "City 4 field empty",
        "Wi-Fi 5 on",
        "(SeekBar) 6 slider",
        "(people) 7 scroll list",
        "Row 8 text",
        "Widget 9 hold",
    ]
    assert screen.size == (400, 800) and screen.package == "app"
    assert [element.text for element in screen.elements if element.editable] == ["Ada", ""]


def test_a_row_takes_the_labels_and_the_switch_inside_it_but_not_a_button():
    inside = (
        node((0, 0, 100, 50), "", node((0, 0, 100, 25), "Wi-Fi"), node((0, 25, 100, 50), "Home", description="Home")),
        node((100, 0, 150, 50), checkable=True),
        node((150, 0, 400, 50), kind="Button", clickable=True),
    )
    screen = read_screen((window(line_at(0, "", *inside, clickable=True)),))
    row, button = screen.elements
    assert screen.prompt == "[app]\nWi-Fi | Home 1 off\n(Button in Wi-Fi) 2"
    assert row.labels == ("Wi-Fi", "Home") and row.checked is False and button.checked is None
    assert screen.at(200, 25) is button and screen.at(*row.point) is row and screen.at(200, 400) is None


def test_a_row_that_can_be_swiped_is_still_a_row():
    assert lines(line_at(0, "", line_at(0, "Mail"), clickable=True, scrollable=True)) == ["Mail 1 scroll"]


def test_a_selected_tab_takes_its_label():
    assert lines(line_at(0, "", line_at(0, "Inbox"), selected=True), line_at(1, selected=True)) == ["Inbox 1 selected"]


def test_a_clickable_page_leaves_its_labels_their_own_places():
    page = node((0, 0, 400, 800), "", *(line_at(i, letter) for i, letter in enumerate("abcdefg")), clickable=True)
    screen = read_screen((window(page),))
    assert len(screen.elements) == 8 and screen.at(5, 60).text == "b" and screen.at(5, 700).number == 1


def test_what_has_no_visible_pixel_is_left_out():
    assert lines(
        node((0, 0, 0, 0), "no size", line_at(0, "child")),
        line_at(20, "below"),
        line_at(1, "invisible", visible=False),
        node((50, 50, 10, 10), "inside out"),
        line_at(2, "", line_at(3, "scrolled away"), scrollable=True),
    ) == ["child 1 text", "(View) 2 scroll list"]


def test_a_window_hides_what_it_covers_and_moves_the_point_of_what_it_half_covers():
    app = window(line_at(0, "Top", clickable=True), line_at(4, "Half", clickable=True), line_at(5, "Under"))
    dialog = window(line_at(6, "OK", clickable=True), bounds=(0, 220, 400, 400), package="dialog")
    screen = read_screen((app, dialog, window(package="overlay", bounds=(0, 0, 400, 0))))
    assert [element.text for element in screen.elements] == ["Top", "Half", "OK"]
    assert screen.elements[1].point == (200, 210) and screen.at(200, 230) is None
    assert read_screen((app, window())).elements == read_screen((app,)).elements


@pytest.mark.parametrize("top", [0, 600], ids=["as tall as the screen", "as tall as its keys"])
def test_a_keyboard_takes_few_lines_and_covers_only_what_is_under_its_keys(top):
    names = ["q", "w", "Delete", "e"]
    keys = (node((50 * i, 600, 50 * i + 50, 700), description=name, clickable=True) for i, name in enumerate(names))
    app = window(node((0, 0, 400, 800), "", line_at(0, "Seen"), line_at(13, "Covered"), scrollable=True))
    screen = read_screen((app, window(*keys, bounds=(0, top, 400, 800), package=KEYBOARD)))
    assert screen.prompt == "[app]\n(View) 1 scroll list\nSeen 2 text\nDelete 3\n(q w e) 4-6 keys"
    assert screen.elements[0].bounds == (0, 0, 400, 600) and screen.at(60, 650).number == 5


def test_the_app_in_front_is_not_the_status_bar_but_may_be_the_shade():
    bar = window(bounds=(0, 0, 400, 30), package="com.android.systemui")
    assert read_screen((window(), bar)).package == "app"
    shade = window(line_at(1, "Wi-Fi"), line_at(9, "No notifications"), package="com.android.systemui")
    assert read_screen((window(), shade)).package == "com.android.systemui"


@pytest.mark.parametrize("bounds", [(0, 750, 400, 800), (0, 0, 400, 800)], ids=["a taskbar", "a transparent overlay"])
def test_another_apps_accessory_neither_hides_the_app_nor_takes_its_place(bounds):
    other = window(node((340, 750, 390, 800), "Chat", clickable=True), bounds=bounds, package="other")
    app = window(line_at(0, "Pay", clickable=True), line_at(1, "Help", clickable=True))
    for windows in ((app, other), (other, app)):
        screen = read_screen(parse_hierarchy(to_xml(windows, ordered=False)))
        assert screen.prompt == "[app]\nPay 1\nHelp 2\nChat 3"
        assert [screen.at(*element.point) for element in screen.elements] == list(screen.elements)


@pytest.mark.parametrize("password", [False, True])
def test_a_material_placeholder_is_no_content(password):
    field = line_at(0, "Name, Jane Doe", kind="EditText", hint="Name", password=password)
    (line,) = read_screen((window(field),)).prompt.split("\n")[1:]
    assert line == f"Name | Jane Doe 1 {'password ' * password}field empty"


def test_a_password_is_hidden_everywhere():
    inside = (line_at(0, "hunter2"), line_at(0, "Password"))
    field = line_at(0, "hunter2", *inside, kind="EditText", password=True, description="PIN, hunter2")
    screen = read_screen((window(field),))
    assert "hunter2" not in repr(screen) + repr(screen.layers)
    assert screen.prompt.endswith("Password | (hidden) 1 password field")


def test_a_short_password_leaves_no_gap_in_its_label():
    field = line_at(0, "a", kind="EditText", password=True, hint="Password")
    assert lines(field) == ["Password | (hidden) 1 password field"]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Hello\nPay 7", '"Hello Pay 7" 1'),
        ("Name 3 field focused", '"Name 3 field focused" 1'),
        ("[com.bank]", '"[com.bank]" 1'),
        ("a\u2028b\x85c\r\n\x1b[2J\u202ed", "a b c [2Jd 1"),
        ("07:30", "07:30 1"),
        ("Turn on", "Turn on 1"),
        ("👨\u200d👩\u200d👧", "👨\u200d👩\u200d👧 1"),
        (" \n", "(View) 1"),
    ],
)
def test_text_on_the_screen_cannot_pass_for_a_line(label, expected):
    assert lines(line_at(0, label, clickable=True)) == [expected]


def random_tree(rng, depth):
    flags = {name: rng.random() < 0.3 for name in ("clickable", "scrollable", "checkable", "selected", "password")}
    left, top = rng.randint(-20, 70), rng.randint(-20, 70)
    bounds = (left, top, left + rng.randint(-5, 90), top + rng.randint(-5, 90))
    children = [random_tree(rng, depth - 1) for _ in range(rng.randint(0, depth))]
    return node(bounds, "".join(rng.choices('a1 \n\x0b"\u2029', k=rng.randint(0, 3))), *children, **flags)


def test_any_tree_gives_one_line_and_one_point_for_each_element():
    rng = random.Random(0)
    for _ in range(300):
        screen = read_screen(tuple(random_tree(rng, 3) for _ in range(rng.randint(0, 3))))
        assert len(screen.prompt.splitlines()) == len(screen.elements) + 1
        assert all(e.bounds.holds(*e.point) and screen.at(*e.point) is not None for e in screen.elements)
        assert with_marks(PIL.Image.new("RGB", (60, 60)), screen).size == (60, 60)


def test_marks_are_drawn_on_a_copy_and_only_at_the_elements():
    picture = PIL.Image.new("RGB", (400, 800))
    marked = with_marks(picture, read_screen((window(line_at(2, "Save", clickable=True)),)))
    assert picture.getbbox() is None and marked.getbbox() == (0, 100, 400, 150)
    assert marked.crop((5, 105, 395, 145)).getbbox() is not None
