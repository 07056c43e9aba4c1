"""What a model is told about `mobile_use`."""

import json
from collections.abc import Sequence
from typing import Any

from agentlab.episode import ToolSpec
from agentlab.planner.mobile_use_calls import BUTTONS, NAME, Size

ACTIONS = {
    "click": "tap coordinate",
    "double_click": "tap coordinate twice",
    "long_press": "hold coordinate for time seconds",
    "swipe": "move a finger from coordinate to coordinate2, or in a direction",
    "type": "add text to the focused field; with clear, replace what it holds",
    "open": "start the app named in text",
    "system_button": "press button",
    "wait": "let time seconds pass",
    "ask_user": "put the question in text to the user",
    "answer": "give the user the text that they asked for, and stop",
    "terminate": "stop with a status",
}
NOT_AN_ACTORS = ("ask_user", "answer", "terminate")
STAND_ALONE = ("cli_command", "api_call")  # offered as functions of their own
REPLY = f"""Reply in three parts:
<thinking>
your reasoning
</thinking>
<tool_call>
{{"name": "{NAME}", "arguments": {{"action": ...}}}}
</tool_call>
<conclusion>
what you did, in one sentence; it is all that you will remember of this step
</conclusion>"""


def tool_spec(corner: Size, numbers: bool, may_stop: bool = True) -> ToolSpec:
    offered = {name: text for name, text in ACTIONS.items() if may_stop or name not in NOT_AN_ACTORS}
    point = {"type": "array", "description": "[x, y]"}
    properties: dict[str, Any] = {
        "action": {
            "type": "string",
            "enum": list(offered),
            "description": " ".join(f"{name}: {meaning}." for name, meaning in offered.items()),
        },
        "coordinate": point,
        "coordinate2": point,
        "direction": {"type": "string", "enum": ["up", "down", "left", "right"]},
        "text": {"type": "string"},
        "clear": {"type": "boolean"},
        "time": {"type": "number"},
        "button": {"type": "string", "enum": [button.capitalize() for button in BUTTONS]},
        "status": {"type": "string", "enum": ["success", "failure", "refused"]},
    }
    if numbers:
        properties["element"] = {"type": "integer", "description": "an element's number, in place of coordinate"}
    description = f"Operate the phone's touchscreen, from [0, 0] at the top left to {list(corner)} at the bottom right."
    return ToolSpec(NAME, description, {"type": "object", "properties": properties, "required": ["action"]})


def system_prompt(instructions: str, corner: Size, numbers: bool, tools: Sequence[ToolSpec]) -> str:
    may_stop = not tools or any(tool.name == "terminate" for tool in tools)
    specs = [tool_spec(corner, numbers, may_stop), *(tool for tool in tools if tool.name in STAND_ALONE)]
    listed = "\n".join(json.dumps({"type": "function", "function": vars(spec)}, ensure_ascii=False) for spec in specs)
    return f"{instructions}\n\nYour functions:\n<tools>\n{listed}\n</tools>\n\n{REPLY}"
