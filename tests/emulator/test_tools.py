from typing import Literal

import pytest

from agentlab.emulator import CORE_APPS, App, Phone
from agentlab.episode import Action, ToolSpec
from agentlab.errors import InputError


def test_one_signature_gives_the_schema_and_the_defaults():
    app = App("music")

    @app.reads
    def play(phone: Phone, title: str, mode: Literal["once", "loop"] = "once") -> str:
        """Play a song."""
        return f"{title} {mode}"

    phone = Phone([app])
    properties = {
        "title": {"type": "string", "maxLength": 10_000},
        "mode": {"type": "string", "enum": ["once", "loop"], "default": "once"},
    }
    schema = {"type": "object", "properties": properties, "required": ["title"]}
    assert phone.tools == (ToolSpec("play", "Play a song.", schema),)
    assert phone.step(Action("play", {"title": 1999})).text == "1999 once"


def test_a_parameter_without_a_type_is_named():
    app = App("music")

    @app.reads
    def play(phone, title):
        return title

    with pytest.raises(InputError, match="tool play: parameter 'title' needs a type"):
        Phone([app]).step(Action("play"))


def test_the_core_phone_has_thirty_documented_tools():
    tools = Phone(CORE_APPS).tools
    assert len(tools) >= 30
    assert all(tool.description for tool in tools)


@pytest.mark.parametrize(
    ("name", "arguments", "code", "text"),
    [
        ("fly", {}, "unknown_tool", "no tool named fly"),
        ("add_alarm", {}, "invalid_argument", "missing time"),
        ("add_alarm", {"time": "7:30", "loud": True}, "invalid_argument", "unexpected loud"),
        ("add_alarm", {"time": "24:00"}, "invalid_argument", "time should be like 7:30"),
        ("add_note", {"title": " ", "text": "a"}, "invalid_argument", "title is empty"),
        ("add_note", {"title": "a", "text": "a" * 10_001}, "invalid_argument", "at most 10000 characters"),
        ("send_message", {"number": "Ana", "text": "hi"}, "invalid_argument", "number should be digits"),
        ("set_volume", {"level": 101}, "invalid_argument", "level should be less than or equal to 100"),
        ("delete_alarm", {"id": True}, "invalid_argument", "id should be a valid integer"),
        ("delete_alarm", {"id": 9}, "not_found", "no #9 in alarms"),
    ],
)
def test_a_bad_call_is_an_observation(name, arguments, code, text):
    seen = Phone(CORE_APPS).step(Action(name, arguments))
    assert seen.error == code
    assert text in seen.text


@pytest.mark.parametrize(
    ("name", "written", "recorded"),
    [
        ("add_alarm", {"time": " 07:05"}, {"time": "7:05"}),
        ("list_events", {"day": "FRIDAY"}, {"day": "Friday"}),
        ("edit_contact", {"id": "#3", "number": "(555) 01-23"}, {"id": 3, "number": "5550123"}),
        ("switch", {"name": "WiFi", "on": "off"}, {"name": "wifi", "on": False}),
    ],
)
def test_arguments_are_normalised(name, written, recorded):
    phone = Phone(CORE_APPS)
    phone.step(Action(name, written))
    assert phone.calls[0].action.arguments == recorded
