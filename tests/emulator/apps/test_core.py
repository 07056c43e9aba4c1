import pytest

from agentlab.emulator import CORE_APPS, Phone
from agentlab.episode import Action


def operate(state=None, **options):
    """A function that calls a tool of a new phone, and returns its text or its error code."""
    phone = Phone(CORE_APPS, state, **options)

    def call(tool, /, **arguments):
        seen = phone.step(Action(tool, arguments))
        return seen.error or seen.text

    return call


@pytest.fixture
def call():
    return operate()


def test_contacts_match_whole_names_and_may_be_ambiguous(call):
    for number, name in enumerate(["Ana Lee", "Ana Park", "Diana Lee"], start=111):
        call("add_contact", name=name, number=number)
    assert call("find_contact", name="ana") == "#1 Ana Lee 111; #2 Ana Park 112"
    call("edit_contact", id=2, number="999")
    call("delete_contact", id=1)
    assert call("find_contact", name="Ana") == "#2 Ana Park 999"
    assert call("find_contact", name="An") == call("find_contact", name="?") == "not_found"


def test_a_sent_message_cannot_be_taken_back():
    call = operate({"messages": {1: {"number": "111", "text": "hi", "outgoing": False, "at": 0}}})
    call("send_message", number="111", text="hello")
    assert call("list_messages") == "#1 from 111: hi; #2 to 111: hello"
    assert (call("delete_message", id=1), call("delete_message", id=2)) == ("ok", "precondition")


def test_events_move_between_days(call):
    call("add_event", title="Piano lesson", day="Monday", time="9:00")
    call("move_event", id=1, day="Friday", time="10:15")
    assert (call("list_events", day="Monday"), call("list_events", day="Friday")) == ("none", "#1 Piano lesson 10:15")
    assert call("find_event", title="piano") == "#1 Piano lesson Friday 10:15"
    call("delete_event", id=1)
    assert call("find_event", title="piano") == "not_found"


def test_an_alarm_that_is_off_is_kept(call):
    call("add_alarm", time="7:30")
    call("switch_alarm", id=1, on=False)
    assert call("list_alarms") == "#1 7:30 off"


def test_note_titles_are_unique_in_any_letter_case(call):
    call("add_note", title="Shopping", text="milk")
    assert call("add_note", title="shopping", text="tea") == "conflict"
    call("append_note", title="SHOPPING", text="tea")
    assert (call("read_note", title="shopping"), call("list_notes")) == ("milk, tea", "#1 Shopping")
    call("delete_note", id=1)
    assert call("read_note", title="shopping") == "not_found"


def test_a_permission_guards_one_app_until_it_is_requested():
    call = operate({"permissions": {"notes": {"value": False}}})
    assert call("list_notes") == call("add_note", title="a", text="b") == "permission_denied"
    assert call("list_alarms") == "none"
    call("request_permission", app="notes")
    assert call("list_notes") == "none"


def test_airplane_mode_stops_radios_and_messages(call):
    call("switch", name="airplane", on=True)
    assert call("send_message", number="111", text="hi") == call("switch", name="hotspot", on=True) == "precondition"
    call("switch", name="airplane", on=False)
    assert (call("get_setting", name="wifi"), call("send_message", number="111", text="hi")) == ("off", "sent")


def test_the_saver_dims_the_screen_and_ends_the_hotspot(call):
    call("set_brightness", level=90)
    call("switch", name="hotspot", on=True)
    call("switch", name="saver", on=True)
    assert [call("get_setting", name=name) for name in ("brightness", "hotspot", "wifi")] == ["50", "off", "off"]
    assert (call("set_brightness", level=51), call("set_brightness", level=50)) == ("precondition", "ok")


@pytest.mark.parametrize(("level", "silent"), [(0, "on"), (1, "off")])
def test_any_sound_ends_silent_mode(call, level, silent):
    call("switch", name="silent", on=True)
    call("set_volume", level=level)
    assert call("get_setting", name="silent") == silent


@pytest.mark.parametrize(("charge", "text"), [(20, "20% low"), (21, "21% good")])
def test_the_battery_is_low_at_twenty(charge, text):
    assert operate({"settings": {"battery": {"value": charge}}})("get_battery") == text


def test_the_user_replies_in_order_and_then_repeats(call):
    scripted = operate(user=["one", "two"])
    assert [scripted("ask_user", question="Which?") for _ in range(3)] == ["one", "two", "two"]
    assert call("ask_user", question="Which?") == "I have nothing to add."
