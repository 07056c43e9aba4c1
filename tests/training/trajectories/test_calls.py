"""One conversation as each publisher writes it."""

import json

import pytest

from agentlab.episode import Action, ToolSpec
from agentlab.errors import InputError
from agentlab.training import export_trajectories, read_trajectories

PROPERTIES = {"to": {"type": "string"}, "urgent": {"type": "boolean"}}
SCHEMA = {"name": "page", "description": "Pages.", "parameters": {"type": "object", "properties": PROPERTIES}}
CALLS = [{"name": "page", "arguments": {"to": to, "urgent": True}} for to in ("Ada", "O'Neil, Bo")]
ACTIONS = tuple(Action(**call) for call in CALLS)
RESULTS = [{"sent": True}, {"error": "no pager"}]
TOOLS = json.dumps([{"type": "function", "function": SCHEMA}])
BRACKETS = """[page(to='Ada', urgent=true), page(to="O'Neil, Bo", urgent=True)]"""


def chat(*said, **fields):
    messages = [("user", "Page both."), *said]
    return {"messages": [{"role": role, "content": content} for role, content in messages], **fields}


def tagged(tag, values):
    return "".join(f"<{tag}>\n{value}\n</{tag}>\n" for value in values)


def wrapped(key):
    return [{"name": "page", key: result} for result in RESULTS]


THINK = "<think>\nTwo calls.\n</think>\n\n"
DIALECTS = {
    "hermes": chat(
        ("gpt", THINK + tagged("tool_call", CALLS)),
        ("tool", tagged("tool_response", wrapped("content"))),
        system=f"Signatures are in <tools></tools>: <tools> [{SCHEMA}] </tools> Use {{'name': <function-name>}}",
    ),
    "hermes, with spelt-out newlines and a message a result": chat(
        ("gpt", THINK + tagged("tool_call", CALLS).replace("\n{", "\\n{").replace("}\n", "}\\n")),
        *(("tool", tagged("tool_response", [json.dumps(each)])) for each in wrapped("content")),
        tools=TOOLS,
    ),
    "rendered by qwen": chat(
        ("assistant", "Two calls.\n</think>" + tagged("tool_call", map(json.dumps, CALLS))),
        ("user", tagged("tool_response", map(json.dumps, RESULTS))),
        system=f"<tools>\n{TOOLS[1:-1]}\n</tools>",
    ),
    "ms-swift": chat(
        ("assistant", THINK),
        *(("tool_call", json.dumps(call)) for call in CALLS),
        *(("tool_response", json.dumps(result)) for result in RESULTS),
        tools=TOOLS,
    ),
    "llama-factory": chat(
        ("function_call", THINK + json.dumps(CALLS)), ("observation", json.dumps(RESULTS)), tools=TOOLS
    ),
    "llama-factory v1": chat(
        (
            "assistant",
            [
                {"type": "reasoning", "value": "Two calls."},
                *({"type": "tool_call", "value": json.dumps(c)} for c in CALLS),
            ],
        ),
        ("tool", [{"type": "text", "value": json.dumps(wrapped("content"))}]),
        tools=TOOLS,
    ),
    "toolace": chat(
        ("assistant", f"Two calls. {BRACKETS}"),
        ("tool", json.dumps(wrapped("results"))),
        system=f"You can invoke:\n{json.dumps([SCHEMA]).replace('object', 'dict')}. \nUse [func1(a=1)]",
    ),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_each_dialect_gives_the_same_turn(name, tmp_path, content):
    (episode,) = read_trajectories([DIALECTS[name]])
    (turn,) = episode.turns
    assert (turn.reply.actions, turn.reply.thought, episode.tools) == (ACTIONS, "Two calls.", (ToolSpec(**SCHEMA),))
    assert [json.loads(seen.text) for seen in turn.observations] == RESULTS and "no pager" in turn.masked
    export_trajectories([episode], tmp_path / "out.jsonl")
    assert content(read_trajectories(tmp_path / "out.jsonl")) == content([episode])


def test_xlam():
    flat = {
        "type": {"type": "List[int]"},
        "to": {"type": "str, optional"},
        "times": {"type": "int, default=2"},
        "rule": {"type": "Callable[[float], float]", "description": "Any."},
    }
    tools = json.dumps([{"name": "page", "parameters": flat}])
    (episode,) = read_trajectories([{"id": 0, "query": "Page both.", "answers": json.dumps(CALLS), "tools": tools}])
    assert (episode.goal, episode.turns[0].reply.actions) == ("Page both.", ACTIONS)
    properties = {
        "type": {"type": "array", "items": {"type": "integer"}},
        "to": {"type": "string"},
        "times": {"type": "integer"},
        "rule": {"description": "Any."},
    }
    assert episode.tools[0].parameters == {"type": "object", "properties": properties, "required": ["type", "rule"]}


@pytest.mark.parametrize(
    "record",
    [
        {"instruction": "Two", "input": "words.", "output": "Second.", "history": [["One.", "First."]]},
        {"query": "Two\nwords.", "response": "Second.", "history": [["One.", "First."]]},
        {"conversation": [{"human": "One.", "assistant": "First."}, {"human": "Two\nwords.", "assistant": "Second."}]},
    ],
)
def test_layouts_without_roles(record):
    (episode,) = read_trajectories([{"system": "Help.", **record}])
    assert (episode.instructions, episode.goal, episode.turns[0].user) == ("Help.", "One.", "Two\nwords.")
    assert [(turn.reply.thought, turn.masked) for turn in episode.turns] == [("First.", None), ("Second.", None)]


def reply_to(text, **fields):
    return read_trajectories([chat(("assistant", text), **fields)])[0].turns[0].reply


@pytest.mark.parametrize(
    ("text", "actions"),
    [
        ("[sync(), /a-b.c(page-size=-2)]", [("sync", {}), ("/a-b.c", {"page-size": -2})]),
        (
            '[Feed (Video) V2(from="a)]", p={"d": (1, null)})]',
            [("Feed (Video) V2", {"from": "a)]", "p": {"d": [1, None]}})],
        ),
        ("Thought: Now.\nAction: page\nAction Input: {'to': 'Ada'}", [("page", {"to": "Ada"})]),
        ('```json\n[{"name": "note", "arguments": {"text": "<tool_call>"}}]\n```', [("note", {"text": "<tool_call>"})]),
        ('{"name": "page", "parameters": {"to": "Ada"}}', [("page", {"to": "Ada"})]),
        ('<tool_call>{"name": "sync"}', [("sync", {})]),
    ],
)
def test_calls_in_text(text, actions):
    assert reply_to(text, tools=TOOLS).actions == tuple(Action(*each) for each in actions)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "page", "arguments": {"to": </tool_call>',
        '<tool_call>{"name": "page", "input": {"to": "Ada"}}</tool_call>',
        "<tool_call><function=page></function></tool_call>",
        '<functioncall> {"name": "page"}',
        '[TOOL_CALLS]page{"to": "Ada"}',
        'I will run {"name": "page", "arguments": {}} now.',
        "Action: page Action Input: {} Observation: sent. Final Answer: Done.",
        '[page("Ada")]',
        '[page(to="Ada", to="Bo")]',
        '[page(to=open("a file"))]',
        '[page(to="Ada"',
        'page(to="Ada")',
        "{page=>(to~'Ada')}",
    ],
)
def test_what_looks_like_a_call_is_never_prose(text):
    with pytest.raises(InputError, match="message 2: looks like a call, but cannot be read"):
        reply_to(text, tools=TOOLS)
    (episode,) = read_trajectories([chat(("assistant", text), ("tool", "Error: syntax"), tools=TOOLS)])
    assert episode.turns[0].masked and not episode.turns[0].reply.actions


def test_a_made_up_notation_is_noticed_without_schemas():
    with pytest.raises(InputError, match="looks like a call"):
        reply_to("<Page Staff|to:'Ada'>", system="| function | arguments |\n| Page Staff | to |")


@pytest.mark.parametrize(
    "text",
    [
        "[laughs (softly)]",
        "[The page](https://example.org/?a=1)",
        '["a (n=1)", "b"]',
        '{"name": "Ada", "parameters": {"age": 36}}',
        "page needs a name (who is it for?), so tell me.",
        "Put it in <think></think> tags.",
    ],
)
def test_prose_stays_prose(text):
    assert reply_to(text, tools=TOOLS).thought == text


def test_reasoning_is_no_part_of_an_answer(tmp_path, content):
    record = chat(("assistant", "<think>Or <tool_call>page</tool_call>?</think>No."), ("assistant", "<think>Cut of"))
    (episode,) = read_trajectories([record])
    said = [(turn.reply.reasoning, turn.reply.thought, turn.masked) for turn in episode.turns]
    assert said == [("Or <tool_call>page</tool_call>?", "No.", None), ("Cut of", "", "an empty reply")]
    export_trajectories([episode], tmp_path / "out.jsonl")
    assert read_trajectories(tmp_path / "out.jsonl")[0].turns[0] == episode.turns[0]
