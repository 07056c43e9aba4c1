import json

import pytest

from agentlab.emulator.desktop import Desktop
from agentlab.emulator.screen.computer import keys_of
from agentlab.episode import Action, Reply
from agentlab.planner import MobileUse
from agentlab.planner.mobile_use import system_prompt

SIZE, GRID, TOOLS = (1998, 999), MobileUse(grid=True), Desktop().tools
AT = {"x": 20, "y": 30}


def read(**arguments):
    return GRID.parse(
        f"<tool_call>{json.dumps({'name': 'computer_use', 'arguments': arguments})}</tool_call>", SIZE, TOOLS
    )


@pytest.mark.parametrize(
    ("action", "given", "name", "meant"),
    [
        ("left_click", {"coordinate": [10, 30]}, "click", AT),
        ("click", {}, "click", {}),
        ("right_click", {"coordinate": [10, 30]}, "click", AT | {"button": "right"}),
        ("triple_click", {"element": 4}, "click", {"element": 4, "times": 3}),
        ("double_click", {"coordinate": [10, 30]}, "double_click", AT),
        ("mouse_move", {"coordinate": [10, 30]}, "hover", AT),
        ("left_click_drag", {"coordinate": [10, 30]}, "drag", {"x2": 20, "y2": 30}),
        ("drag", {"coordinate": [10, 30], "coordinate2": [1, 2]}, "drag", AT | {"x2": 2, "y2": 2}),
        ("key", {"keys": ["ctrl", "s"]}, "key", {"keys": "ctrl+s"}),
        ("type", {"text": "hi"}, "type", {"text": "hi"}),
        ("scroll", {"pixels": -5}, "scroll", {"direction": "down", "notches": 5}),
        ("scroll", {"pixels": 400, "coordinate": [10, 30]}, "scroll", AT | {"direction": "up", "notches": 10}),
        ("hscroll", {"pixels": 2}, "scroll", {"direction": "right", "notches": 2}),
        ("open app", {"app_name": "editor"}, "open", {"app": "editor"}),
        ("wait", {"time": 2}, "wait", {"seconds": 2}),
        ("answer", {"text": "4"}, "terminate", {"status": "success", "answer": "4"}),
    ],
)
def test_a_call_is_read_as_a_valid_action_and_written_back(action, given, name, meant):
    wanted = Action(name, meant)
    assert read(action=action, **given).actions == (wanted,)
    Desktop.actions.tools[name].validate(meant)
    written = GRID.write(Reply((wanted,)), SIZE, computer=True)
    assert "computer_use" in written and GRID.parse(written, SIZE, TOOLS).actions == (wanted,)


def test_a_bad_call_is_malformed_and_the_prompt_names_the_right_function():
    assert "outside the screen" in read(action="left_click", coordinate=[5000, 1]).problem
    assert "no action named" in read(action="zoom").problem
    prompt = system_prompt("Work.", SIZE, False, TOOLS)
    assert "mobile_use" not in prompt and all(name in prompt for name in ("computer_use", "mouse_move", "cli_command"))


def test_keys_are_read_under_their_usual_names():
    names = ("ctrl+S", "Return", "page_down", "ArrowUp", "ctrl++", "+", "A")
    meant = [["Control", "s"], ["Enter"], ["PageDown"], ["ArrowUp"], ["Control", "+"], ["+"], ["A"]]
    assert [*map(keys_of, names)] == meant
    for bad in ("", "hyper+x", "ctrl+", "a b"):
        with pytest.raises(ValueError, match="has no key"):
            keys_of(bad)
