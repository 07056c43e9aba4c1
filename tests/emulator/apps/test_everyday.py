"""What the suite's reference solutions do not reach: the distractors, and the ways in which a call is turned down."""

import random

import pytest

from agentlab.emulator import Phone
from agentlab.emulator.apps.everyday import EVERYDAY_APPS, FULL_APPS
from agentlab.emulator.phone import copy_state
from agentlab.episode import Action
from agentlab.planner.compact import read_reply
from agentlab.planner.scripted import random_call

STATE = {
    "mails": {1: {"sender": "Ana", "subject": "news", "text": "hi", "archived": False}},
    "addresses": {"Ana": {"address": "ana@mail.com"}},
    "files": {
        "lease": {"folder": "desktop", "text": "signed", "pin": "1234"},
        "essay": {"folder": "desktop", "text": "draft", "pin": ""},
    },
    "photos": {1: {"subject": "beach", "day": "Monday", "starred": False, "album": ""}},
    "songs": {"Echo": {"artist": "Lee"}},
    "places": {"Luna": {"kind": "cafe", "address": "2 Oak Road", "minutes": 5, "open": True, "starred": False}},
    "rides": {1: {"address": "9 Mill Lane", "car": "basic", "status": "finished", "stars": 0, "tip": 0}},
    "products": {"Acme lamp": {"price": 20, "stocked": True}, "Nova lamp": {"price": 10, "stocked": False}},
    "restaurants": {"Jade": {"times": ("18:00", "19:00")}},
    "dishes": {1: {"restaurant": "Jade", "dish": "soup", "price": 7, "allergen": "soy"}},
    "flights": {1: {"city": "Rome", "day": "Friday", "time": "9:00", "price": 50}},
    "accounts": {"checking": {"balance": 30}, "savings": {"balance": 5}},
    "bills": {"water": {"amount": 20, "paid": False}},
    "cities": {"Rome": {"sky": "sunny", "degrees": 25, "followed": False}},
    "pages": {"wiki.net": {"title": "soup recipe", "text": "boil"}},
}

# Each line is a call in the compact format, and its result or error code.
SESSIONS = {
    "mail": """send_mail Ana | hi = invalid_argument
        switch airplane | on = ok
        reply_mail 1 | hi = precondition
        delete_mail 1 = ok
        read_mail 1 = not_found
        list_mail = none""",
    "files": """delete_file lease = permission_denied
        back_up lease = permission_denied
        unlock_file lease | 1 = permission_denied
        rename_file essay | LEASE = conflict
        rename_file essay | thesis = ok
        list_files Desktop = lease; thesis
        delete_file thesis = ok
        back_up thesis = not_found""",
    "photos": """move_photo 1 | trips = not_found
        add_album trips = ok
        add_album Trips = conflict
        move_photo 1 | TRIPS = ok
        star_photo 1 | on = ok
        list_photos Monday = #1 beach Monday starred in trips
        set_wallpaper 2 = not_found""",
    "music": """add_song chill | Echo = not_found
        add_playlist chill = ok
        add_song chill | echo = ok
        add_song chill | Echo = ok
        remove_song chill | Echo = ok
        read_playlist chill = Echo
        remove_song chill | Ocean = not_found
        play Echo = ok
        stop_music = ok
        now_playing = none""",
    "maps": """get_location = permission_denied
        switch location | on = ok
        get_location = 1 Main Street
        navigate Luna = invalid_argument
        stop_route = ok
        star_place Luna | on = ok
        get_place luna = 2 Oak Road, open, starred""",
    "rides": """book_ride 2 Oak Road | Large = booked #2
        tip_driver 2 | 5 = precondition
        cancel_ride 1 = precondition
        cancel_ride 2 = ok
        rate_ride 1 | 6 = invalid_argument
        rate_ride 1 | 5 = ok
        tip_driver 1 | $5 = paid
        list_rides = #1 9 Mill Lane finished; #2 2 Oak Road cancelled""",
    "shop": """checkout = precondition
        add_to_cart lamp = ambiguous
        add_to_cart Nova lamp = precondition
        add_to_cart Acme | 2 = ok
        list_cart = 2 Acme lamp
        checkout = ordered
        list_cart = none
        return_order 1 = precondition""",
    "food": """find_dish soup = Jade $7
        order_food Jade | pizza = not_found
        order_food Jade | soup = ordered
        cancel_meal 1 = ok
        cancel_meal 1 = precondition
        list_meals = #1 soup from Jade cancelled
        free_tables Jade = 18:00; 19:00
        book_table Jade | 20:00 | 2 = conflict""",
    "travel": """book_flight 1 = booked #1
        check_in 1 = ok
        cancel_trip 1 = precondition
        pick_seat 1 | window = invalid_argument
        pick_seat 1 | 3a = ok, check-in undone
        list_trips = #1 Rome Friday 9:00 seat 3A
        cancel_trip 1 = ok
        list_trips = none""",
    "wallet": """pay 555 | -5 = invalid_argument
        pay 555 | 31 = precondition
        transfer checking | 6 = precondition
        pay_bill water = submitted
        pay_bill water = conflict
        transfer savings | 10 = ok
        get_balance = checking $0; savings $15""",
    "health": """log_workout rowing | 30 = added #1
        list_workouts = #1 rowing Monday 30 min
        delete_workout 1 = ok
        list_workouts = none
        set_goal 0 = invalid_argument
        set_goal 100 = ok
        get_steps Monday = 0, goal missed""",
    "home": """set_heating 90 = invalid_argument
        set_heating 24 = ok
        set_scene eco = ok, heating 15
        get_home = eco, heating 15, unlocked""",
    "todos": """add_todo buy milk | Monday = added #1
        move_todo 1 | Friday = ok
        list_todos = #1 buy milk Friday
        finish_todo 1 = ok
        move_todo 1 | Monday = precondition
        delete_todo 1 = ok
        delete_todo 1 = not_found""",
    "weather": """follow_city rome | on = ok
        list_cities = Rome
        city_weather Oslo = not_found""",
    "browser": """search_web a good soup = wiki.net soup recipe
        search_web cake = not_found
        add_bookmark wiki.net = ok
        add_bookmark wiki.net = conflict
        list_bookmarks = wiki.net
        delete_bookmark wiki.net = ok
        list_bookmarks = none""",
    "calls": """block 555 = ok
        list_blocked = 555
        call 555 = precondition
        unblock 555 = ok
        call 555 = connected
        list_calls = made 555 Monday""",
}


@pytest.mark.parametrize("app", [app.name for app in EVERYDAY_APPS])
def test_a_session_with_each_app(app):
    phone = Phone(FULL_APPS, STATE)
    for line in SESSIONS[app].splitlines():
        call, expected = line.strip().split(" = ")
        [action] = read_reply(f"> {call}", phone.tools).actions
        seen = phone.step(action)
        assert (call, seen.error or seen.text) == (call, expected)


def test_paying_booking_and_sending_need_approval():
    sensitive = {name for app in EVERYDAY_APPS for name, tool in app.tools.items() if tool.sensitive}
    assert sensitive == {
        *("send_mail", "reply_mail", "forward_mail", "share_photo", "call", "checkout", "order_food", "tip_driver"),
        *("book_ride", "book_table", "book_flight", "book_hotel", "cancel_trip", "pay", "pay_bill", "transfer"),
    }


def test_true_is_no_amount():
    assert Phone(FULL_APPS, STATE).step(Action("pay", {"number": "555", "amount": True})).error == "invalid_argument"


@pytest.mark.parametrize("state", [STATE, {}])
def test_any_call_is_an_observation_and_only_a_write_that_succeeds_changes_the_phone(state):
    rng, phone = random.Random(0), Phone(FULL_APPS, state)
    values = [
        "Ana",
        "lease",
        "essay",
        "Echo",
        "Luna",
        "Acme",
        "Jade",
        "soup",
        "555",
        "18:00",
        "2 Oak Road",
        "?",
        "{sky}",
    ]
    for tool in phone.tools * 8:
        before = copy_state(phone.state)
        text = repr(before)
        seen = phone.step(random_call(rng, tool, values))
        assert repr(before) == text
        assert phone.state == before or (phone.registry[tool.name].writes and not seen.error)
