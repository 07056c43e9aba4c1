import random

import pytest

from agentlab.emulator import ASSISTANT_APP, CORE_APPS, App, Faults, Phone, SimulatedDevice, ToolError
from agentlab.emulator.gui import layout
from agentlab.episode import Action
from agentlab.errors import InputError

NO_NOTES = {"permissions": {"notes": {"value": False}}}


def calls(device):
    return [str(call.action) for call in device.phone.calls]


def test_looking_around_makes_no_call(user):
    device = user(faults=Faults(transient=1))
    for app, row in {"Contacts": "111", "Messages": "see you soon", "Calendar": "yoga", "Notes": "shopping"}.items():
        device.click("Home", app, row)
        assert device.foreground == device.screen.package == device.packages[app.lower()]
    assert device.sees("milk") and device.phone.snapshot() == user().phone.snapshot()


def test_back_closes_the_keyboard_and_then_each_page(user):
    device = user("contacts")
    device.click("Ana Lee", "Edit", "Phone number")
    assert device.focused_text == "111" and device.sees("Backspace")
    for title in ("Edit contact", "Contact", "Contacts", "Settings"):
        device.press("back")
        assert device.sees(title) and device.focused_text is None and not device.sees("Backspace")
    assert device.foreground == "com.android.launcher3"


def test_an_error_shows_and_the_form_keeps_its_text(user):
    device = user("alarms", faults=Faults(fail_first=("add_alarm",)))
    device.click("New alarm")
    for text, error in (("soon", "time should be like 7:30"), ("8:15", "busy, try again")):
        device.fill("Time, such as 7:30", text)
        device.click("Save")
        assert device.sees(error) and device.focused_text == text
    device.click("Save")
    assert device.sees("Alarms") and device.sees("8:15") and not device.sees("busy, try again")


def test_a_lost_write_closes_the_form_and_is_not_listed(user):
    device = user("alarms", faults=Faults(lost=1))
    device.click("New alarm")
    device.fill("Time, such as 7:30", "8:15")
    device.click("Save")
    assert calls(device) == ["add_alarm(time='8:15')"] and device.sees("Alarms") and not device.sees("8:15")


def test_only_send_sends_and_a_double_tap_sends_once(user):
    device = user("messages")
    device.click("see you soon")
    device.fill("Message", "hello\n")
    device.press("enter")
    device.click("Message", "Enter")
    assert calls(device) == []
    device.double_tap(*device.find("Send").point)
    assert calls(device) == ["send_message(number='111', text='hello')"] and device.sees("Sent")


def test_keys_type_and_a_selection_is_replaced(user):
    device = user("notes")
    device.click("New note", "Title")
    for key in (layout.SHIFT, "h", "i", " ", "x", layout.DELETE):
        device.tap(*layout.KEYS[key].centre)
    device.double_tap(*layout.KEYS["7"].centre)
    assert device.focused_text == "Hi 77"
    device.double_tap(*device.find("Title").point)
    device.type("旅行", clear=False)
    device.backspace()
    assert device.focused_text == "旅"
    device.press("enter")
    assert device.find("Text").focused


def test_typing_needs_a_focused_field_and_opening_an_app_that_exists(user):
    with pytest.raises(ToolError, match="focus"):
        user("notes").type("a", clear=False)
    with pytest.raises(ToolError, match="no app named bank; there are contacts"):
        user("bank")
    assert user("com.android.settings").sees("Wi-Fi") and user("Clock").sees("7:30")


@pytest.mark.parametrize("distance", [20, 300, 590])
def test_scrolling_skips_no_row_in_either_direction(user, distance):
    names = {f"Name {n:02}" for n in range(30)}
    device = user("contacts", tables={"contacts": {n: {"name": x, "number": "555"} for n, x in enumerate(names)}})
    for start, end in ((650, 650 - distance), (85, 85 + distance)):
        seen, before = set(), None
        while (screen := device.screen) != before:
            shown = {element.labels[0] for element in screen.elements if element.labels} & names
            assert len(shown) < 10
            seen, before = seen | shown, screen
            device.drag(180, start, 180, end)
        assert seen == names


def test_the_search_field_filters(user):
    device = user("contacts")
    device.fill("Search contacts", "BEN")
    assert device.sees("Ben Hall") and not device.sees("Ana Lee")


def test_a_slider_reaches_every_level(user):
    device = user("settings")
    left, top, right, _ = device.find("Volume slider").bounds
    for x in range(left, right):
        device.tap(x, top)
    assert {call.action.arguments["level"] for call in device.phone.calls} == set(range(101))
    device.drag(right - 1, top, 0, top)
    assert device.phone.setting("volume") == 0


def test_the_shade_has_toggles_and_leads_to_a_message(user):
    device = user("notes")
    device.drag(180, 5, 180, 300)
    device.click("Airplane mode")
    assert device.find("Airplane mode").checked and not device.find("Wi-Fi").checked and not device.sees("shopping")
    device.drag(180, 500, 180, 100)
    assert device.sees("shopping")
    device.press("home")
    device.drag(180, 200, 180, 600)
    device.click("see you soon")
    assert device.sees("Send") and device.foreground == device.packages["messages"]


def test_an_app_without_permission_asks_and_shows_nothing(user):
    device = user("notes", tables=NO_NOTES, faults=Faults(fail_first=("request_permission",)))
    device.click("Deny")
    assert calls(device) == [] and not device.sees("shopping")
    device.click("Ask for access", "Allow")
    assert device.sees("busy, try again")
    device.click("Allow")
    assert device.sees("shopping") and calls(device) == ["request_permission(app='notes')"] * 2


def test_other_screens_keep_to_an_apps_permission(user):
    device = user("messages", tables={"permissions": {"contacts": {"value": False}}})
    assert "Ana" not in device.screen.prompt
    device = user(tables={"permissions": {"messages": {"value": False}}})
    device.drag(180, 5, 180, 300)
    assert device.sees("No notifications")


def test_screens_follow_calls_made_meanwhile(user):
    device = user("notes", tables=NO_NOTES)
    device.step(Action("request_permission", {"app": "notes"}))
    device.long_press(*device.find("shopping").point, 1)
    assert device.sees("Delete this note?")
    device.step(Action("delete_note", {"id": 1}))
    assert device.sees("No notes")
    device.open("contacts")
    device.click("Ana Lee", "Edit", "Phone number")
    device.step(Action("delete_contact", {"id": 1}))
    assert device.focused_text is None and device.sees("This no longer exists.")


def test_deleting_from_a_records_page_returns_to_the_list(user):
    device = user("calendar")
    device.click("yoga", "Delete", "Cancel", "Delete", "Delete")
    assert calls(device) == ["delete_event(id=1)"] and device.sees("Calendar")


def test_recent_apps_keep_a_draft_until_the_app_is_stopped(user):
    device = user("notes")
    device.click("New note")
    device.fill("Title", "draft")
    device.open("alarms")
    device.click("Overview", "Notes")
    assert device.sees("draft")
    device.stop(device.packages["notes"])
    assert device.foreground == "com.android.launcher3"
    device.press("menu")
    assert device.sees("Alarms") and not device.sees("Notes")


def test_popups_follow_the_seed_and_change_nothing(user):
    def pattern(device):
        return [device.open("alarms") or not device.sees("7:30") for _ in range(60)]

    device = user(popups=0.5, seed=1)
    first = pattern(device)
    device.reset()
    assert first == pattern(device) != pattern(user(popups=0.5, seed=2)) and 15 < sum(first) < 45
    device = user("alarms", popups=1)
    device.press("back")
    assert device.sees("7:30") and calls(device) == []
    with pytest.raises(InputError, match="popups"):
        user(popups=5)


def test_a_users_apps_get_an_icon_and_no_borrowed_screens():
    apps = [App("notes", notes={1: {"body": "x"}}), *(App(f"Shop {n}") for n in range(30))]
    for number, app in enumerate(apps):

        def look(phone):
            return "ok"

        look.__name__ = f"look_{number}"
        app.reads(look)
    device = SimulatedDevice(Phone([*apps, ASSISTANT_APP]))
    assert device.frame.scroll.last_first and device.screenshot().size == device.size
    for app in ("notes", "shop 7"):
        device.open(app)
        assert "has no screens" in str(device.windows())


@pytest.mark.parametrize("seed", range(4))
def test_random_use_changes_the_phone_only_through_its_tools(user, seed):
    rng, options = random.Random(seed), {"tables": NO_NOTES, "faults": Faults(transient=0.1, lost=0.1)}
    device = user(popups=0.2, **options)
    texts = ["8:15", "333", "40", "word " * 200, "\ud800\x00\n😀", "W" * 300]
    removals = [f"delete_{what}" for what in ("contact", "note", "event", "alarm", "message")]
    for turn in range(500):
        controls, chance = [e for e in device.screen.elements if e.clickable and e.text], rng.random()
        x, y = rng.choice(controls).point if controls and turn % 3 else (rng.randrange(360), rng.randrange(720))
        if device.focused_text is not None and chance < 0.4:
            device.type(rng.choice(texts), clear=True)
        elif chance < 0.75:
            rng.choice([device.tap, device.tap, device.double_tap, lambda x, y: device.long_press(x, y, 1)])(x, y)
        elif chance < 0.9:
            device.drag(x, y, rng.randrange(360), rng.randrange(720))
        elif chance < 0.98:
            device.open(rng.choice(list(device.packages)))
        else:
            device.step(Action(rng.choice(removals), {"id": rng.randint(1, 3)}))
        if turn % 10 == 0:
            device.screenshot()
    other = user(apps=CORE_APPS, **options).phone
    for call in device.phone.calls:
        other.step(call.action)
    assert other.snapshot() == device.phone.snapshot() and any(call.wrote for call in other.calls)
