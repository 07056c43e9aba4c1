import http.server
import json
import threading
from pathlib import Path

import pytest

from agentlab.emulator import Phone, ToolError
from agentlab.episode import Action
from agentlab.errors import InputError
from agentlab.harness import run_episodes
from agentlab.planner import random_policy
from agentlab.planner.compact import read_reply
from agentlab.tasks import Suite, Task, added, schema_app
from agentlab.tasks.tool_backends import declarations, schemas

DROIDCALL = Path(__file__).parents[4] / "shared" / "data" / "mobile-tasks" / "droidcall-api.jsonl"
PROPERTIES = {"minutes": {"type": "integer"}, "label": {"type": "string", "default": "thé"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["minutes"]}
ABOUT = {"name": "timer", "description": "Count down."}
TIMER = {**ABOUT, "parameters": SCHEMA}
STOP = {"name": "stop", "description": "Stop it."}
PYTHONIC = {"minutes": {"type": "int", "required": True}, "label": {"type": "str", "required": False, "default": "thé"}}


def specs(source):
    return Phone([schema_app("clock", source)]).tools


def phone_with(properties, **schema):
    parameters = {"type": "object", "properties": properties, **schema}
    return Phone([schema_app("app", [{"name": "f", "parameters": parameters}])])


@pytest.mark.parametrize(
    "source",
    [
        [{"type": "function", "function": TIMER}],
        {"model": "m", "tools": [{"type": "function", **TIMER}]},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{**ABOUT, "inputSchema": SCHEMA}]}},
        [{**ABOUT, "input_schema": SCHEMA}],
        [{**ABOUT, "arguments": PYTHONIC}],
        [{**ABOUT, "parameters": {"minutes": {"type": "int"}, "label": {"type": "str, optional", "default": "thé"}}}],
        {"Name": "timer", "Description": "Count down.", "PARAMETERS": {**SCHEMA, "type": "OBJECT"}},
        [{**ABOUT, "parameters": {**SCHEMA, "type": "dict"}}, {**ABOUT, "parameters": {**SCHEMA, "type": "dict"}}],
    ],
)
def test_every_format_gives_the_same_tool(source):
    written = json.dumps(source)
    [spec] = specs(source)
    assert (spec.name, spec.description, spec.parameters) == ("timer", "Count down.", SCHEMA)
    assert json.dumps(source) == written


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("layout", ["[{},\r\n{}]", "{}\n{}", "\r\n{}\r\n \r\n{}\r\n\r\n", "{},\r{},"])
@pytest.mark.parametrize("indent", [None, 2])
def test_a_file_reads_however_it_was_saved(tmp_path, encoding, layout, indent):
    text = layout.format(*(json.dumps(tool, indent=indent, ensure_ascii=False) for tool in (TIMER, STOP)))
    (tmp_path / "tools.json").write_bytes(text.encode(encoding))
    assert specs(tmp_path / "tools.json") == specs([TIMER, STOP])


def with_type(kind):
    return json.dumps({"name": "f", "arguments": {"x": {"type": kind}}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no tools"),
        (json.dumps(STOP) + '\n\n{"name": "x",}', "line 3, column 14: not JSON"),
        (json.dumps(STOP) + '\n{"title": "x"}', "line 2: not a tool"),
        (json.dumps([STOP, 7]), "line 1, tool 2: not a tool"),
        ('{"name": " "}', "is no tool name"),
        (json.dumps([STOP, {"name": "stop"}]), "a second, different tool named 'stop'"),
        (json.dumps({"name": "f", "params": SCHEMA}), "under 'params'; call that 'parameters'"),
        (json.dumps({"name": "f", "parameters": {"x": "int"}}), "neither a JSON Schema nor"),
        (json.dumps({"name": "f", "parameters": {"type": "array"}}), "must have the type 'object'"),
        (json.dumps({"name": "f", "parameters": {**SCHEMA, "required": "x"}}), r"\(f\): not a JSON Schema at \$.req"),
        (json.dumps({"name": "f", "parameters": {"$ref": "#"}}), "refers to itself without end"),
        (json.dumps({"name": "f", "parameters": {"$ref": "#/$defs/gone"}}), "is not in the schema"),
        (with_type("Banana"), "unknown type 'Banana'"),
        (with_type("print('ran')"), "unknown type"),
        ("[" * 100 + "]" * 100, "deeper than the limit of 64"),
        ("[" * 100_000, "nested too deeply"),
        ('{"name": "é"}'.encode("cp1252"), "save the file as UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, message):
    (path := tmp_path / "tools.jsonl").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError, match=f"tools.jsonl.*{message}"):
        specs(path)


def test_a_missing_or_oversized_file_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        specs(tmp_path / "tools.json")
    (tmp_path / "tools.json").write_text(json.dumps(TIMER))
    monkeypatch.setattr(declarations, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        specs(tmp_path / "tools.json")


@pytest.mark.parametrize("hidden", [False, True])
def test_a_remote_reference_is_never_fetched(hidden):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        remote = {"$ref": f"http://127.0.0.1:{server.server_port}/x.json"}
        try:
            with pytest.raises(InputError, match="nothing is fetched"):
                phone_with({"x": {"$ref": "#/elsewhere"} if hidden else remote}, elsewhere=remote).step(
                    Action("f", {"x": 1})
                )
        finally:
            server.shutdown()
    assert requests == []


@pytest.mark.parametrize(
    ("schema", "given", "taken"),
    [
        ({"type": "integer"}, "7", 7),
        ({"type": "string"}, 5551, "5551"),
        ({"type": "string"}, "7", "7"),
        ({"type": ["boolean", "null"]}, "on", True),
        ({"type": "Optional[List[str]]"}, '["a"]', ["a"]),
        ({"type": "Dict[str, int] | None"}, None, None),
        ({"type": "Literal['a', 'b']"}, "b", "b"),
        ({"$ref": "#/$defs/small"}, 3, 3),
        (True, {"any": []}, {"any": []}),
    ],
)
def test_a_valid_call_is_recorded_in_its_table(schema, given, taken):
    phone = phone_with({"x": schema, "y": {"default": 2}}, **{"$defs": {"small": {"maximum": 5}}})
    assert phone.step(Action("f", {"x": given})).text == "ok"
    assert phone.state["f"] == {1: {"x": taken, "y": 2}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "missing x"),
        ({"x": 1, "z": 1}, "unexpected z"),
        ({"x": "seven"}, "x: 'seven' is not of type 'number'"),
        ({"x": True}, "x: True is not of type 'number'"),
        ({"x": 0}, "x: 0 is less than the minimum of 1"),
        ({"x": "NaN"}, "x: 'NaN' is not of type 'number'"),
        ({"x": float("nan")}, "arguments are not valid JSON"),
        ({"x": "7" * 200_000}, "arguments are too large"),
        ({"x": json.loads("[" * 99 + "]" * 99)}, "arguments are too large"),
    ],
)
def test_an_invalid_call_is_an_observation(arguments, message):
    phone = phone_with({"x": {"type": "number", "minimum": 1}}, required=["x"])
    seen = phone.step(Action("f", arguments))
    assert (seen.error, seen.text, phone.state["f"]) == ("invalid_argument", message, {})


DRAFT = "http://json-schema.org/draft-0{}/schema#".format
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/properties/x"}}}}
BUNDLED = {"$id": "urn:shop:size", "$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}}
# As servers publish them: the argument's schema, the rest of the tool's, a valid value and an invalid one.
PUBLISHED = {
    "nullable": ({"type": "string", "enum": ["a"], "nullable": True}, {}, None, "b"),
    "nullable ref": ({"$ref": "#/$defs/n", "nullable": True}, {"$defs": {"n": {"type": "integer"}}}, None, "b"),
    "letters": ({"pattern": r"^[\p{L}\p{N} ]+$"}, {}, "Épicerie 买 2", "a!"),
    "named group": ({"type": "string", "pattern": r"^(?<year>\d{4})$"}, {}, "2031", "x31"),
    "go's flag": ({"pattern": "(?i)^ab$"}, {}, "AB", "c"),
    "code point": ({"type": "string", "pattern": r"^\u{1F600}$"}, {}, "😀", []),
    "surrogates": ({"type": "string", "pattern": r"^[\uD800-\uDBFF][\uDC00-\uDFFF]$"}, {}, "😀", []),
    "anything": ({"type": "string", "pattern": "^[^]*[a]$"}, {}, "b\na", []),
    "pattern by $ref": (
        {"anyOf": [{"type": "string", "pattern": r"\p{Lu}"}, {"$ref": "#"}]},
        {"$schema": DRAFT(7)},
        {"x": "É"},
        {"x": "é"},
    ),
    "names": ({"type": "object", "patternProperties": {r"\p{L}": {}}, "additionalProperties": False}, {}, {"é": 1}, []),
    "cents": ({"type": "number", "multipleOf": 0.01}, {}, 19.99, 19.995),
    "recursive": (TREE, {}, {"kids": [{"kids": []}]}, {"kids": [{"kids": 1}]}),
    "bundled": (BUNDLED, {}, [1], ["a"]),
    "anchor": ({"$ref": "#n"}, {"$schema": DRAFT(7), "definitions": {"n": {"$id": "#n", "type": "integer"}}}, 1, "a"),
    "a schema": ({"$ref": DRAFT(7)}, {}, {"type": "string"}, {"type": 1}),
    "old tuple": ({"items": [{"type": "integer"}, {"type": "string"}]}, {}, [1, "a"], ["a", 1]),
    "old bound": ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, {}, 1, 0),
    "wrong draft": ({"type": "number", "exclusiveMinimum": 0}, {"$schema": DRAFT(4), "required": []}, 1, 0),
    "unknown draft": ({"type": "integer"}, {"$schema": "urn:shop:dialect"}, 1, "a"),
    "draft 3": ({"properties": {"a": {"required": True}, "b": {"required": False}}}, {}, {"a": 1}, {"b": 1}),
    "nulls": ({"type": "integer", "enum": None, "description": None, "examples": 1}, {"required": None}, 1, "a"),
    "booleans": ({"properties": {"a": True, "b": False}}, {}, {"a": 1}, {"b": 1}),
    "dependencies": (
        {"dependencies": {"a": {"required": ["b"]}, "c": ["a"]}},
        {"$schema": DRAFT(7)},
        {"b": 1},
        {"a": 1},
    ),
}


@pytest.mark.parametrize(("schema", "rest", "valid", "invalid"), PUBLISHED.values(), ids=PUBLISHED)
def test_what_servers_publish_loads_and_takes_what_is_valid(schema, rest, valid, invalid):
    phone = phone_with({"x": schema}, **rest)
    assert [phone.step(Action("f", {"x": x})).error for x in (valid, invalid)] == [None, "invalid_argument"]
    assert phone.state["f"] == {1: {"x": valid}}


def test_a_pattern_that_takes_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr(schemas, "MATCH_SECONDS", 0.01)
    assert not phone_with({"x": {"pattern": "^(a|aa)+$"}}).step(Action("f", {"x": "a" * 99 + "!"})).error


@pytest.mark.parametrize("name", ["phone", "self", "from", "$filter", "a b", "type", "properties", "required", ""])
def test_an_argument_may_have_any_name(name):
    for phone in (phone_with({name: {"type": "integer"}}), phone_with({}, required=[name])):
        assert not phone.step(Action("f", {name: 1})).error
        assert phone.state["f"] == {1: {name: 1}}


def test_a_schema_without_properties_takes_what_its_function_takes():
    tool = {"name": "f", "inputSchema": {"type": "object"}}
    phone = Phone([schema_app("app", [tool], functions={"f": lambda phone, a=0: a})])
    assert [phone.step(Action("f", {name: 1})).error for name in "ab"] == [None, "invalid_argument"]


def test_every_name_can_be_called():
    names = ["get weather", "get_weather", "a.b/c-d", "3d", "天气", "f(x)", "answer"]
    tools = specs([{"name": name} for name in names])
    called = ["get_weather_", "get_weather", "a.b/c-d", "tool_3d", "tool_天气", "f_x_", "tool_answer"]
    assert [read_reply(f"> {tool.name}", tools).actions[0].name for tool in tools] == called


@pytest.mark.parametrize(
    "schema", [{"type": "Banana"}, {"$ref": "#/required"}, {"default": json.loads("[" * 99 + "]" * 99)}]
)
def test_a_tool_that_cannot_be_read_is_left_out_unless_it_was_asked_for(schema):
    tools = [{"name": "f", "arguments": {"x": schema}}, TIMER]
    with pytest.warns(UserWarning, match=r"left out: schemas, tool 1 \(f\)"):
        assert list(schema_app("clock", tools).tools) == ["timer"]
    with pytest.raises(InputError, match=r"tool 1 \(f\)"):
        schema_app("clock", tools, only=["f", "timer"])


def test_a_schema_may_allow_further_arguments():
    assert not phone_with({}, additionalProperties={"type": "int"}).step(Action("f", {"phone": 1})).error


def test_checks_ignore_letter_case_inside_lists_and_objects():
    phone = phone_with({"to": {}})
    phone.step(Action("f", {"to": [{"name": "ANA"}]}))
    for name, met in (("Ana", 1), ("Ben", 0)):
        assert len(Task("", (), checks=(added("f", to=[{"name": name}]),)).inspect(phone.evidence())[0]) == met


def test_a_function_answers_for_its_tool():
    def timer(phone, minutes, label):
        if minutes > 60:
            raise ToolError("precondition", "too long")
        return {"id": phone.add("timers", minutes=minutes, label=label)}

    phone = Phone([schema_app("clock", [TIMER], functions={"timer": timer}, tables={"timers": {}}, commits="timer")])
    assert [str(phone.step(Action("timer", {"minutes": n}))) for n in (5, 61)] == ['{"id": 1}', "error: too long"]
    assert phone.state == {"timers": {1: {"minutes": 5, "label": "thé"}}}
    assert phone.sensitive(Action("timer"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["timr"]}, "did you mean 'timer'"),
        ({"reads": ["timr"]}, "did you mean 'timer'"),
        ({"reads": ["timer"]}, "nothing gives the results of timer; pass a simulator"),
        ({"reads": ["timer"], "commits": ["timer"]}, "both reads and commits"),
        ({"functions": {"timer": lambda minutes, label: ""}}, "must take the phone and its arguments"),
        ({"tables": {"timer": {}}}, "is taken"),
        ({"simulator": 3}, "needs a policy or a model's name"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        schema_app("clock", [TIMER], **options)


def test_only_passes_over_a_tool_that_cannot_be_read():
    assert list(schema_app("clock", [TIMER, json.loads(with_type("Banana"))], only=["timer"]).tools) == ["timer"]


@pytest.mark.skipif(not DROIDCALL.exists(), reason="DroidCall is not part of the project")
def test_droidcall_loads_and_survives_random_calls(canned):
    app = schema_app("droid", DROIDCALL, simulator=canned('{"result": "content://1"}', '{"error": "cancelled"}'))
    assert (len(app.tools), sum(bool(tool.backend) for tool in app.tools.values())) == (24, 9)
    phone = Phone([app])
    assert (
        phone.step(Action("ACTION_SET_ALARM", {"EXTRA_HOUR": 7, "EXTRA_MINUTES": 5, "EXTRA_DAYS": None})).text == "ok"
    )
    assert phone.step(Action("send_email", {"to": "ana", "subject": "", "body": ""})).error == "invalid_argument"
    episodes = run_episodes(random_policy(), [Task("Do any thing", Suite("droid", apps=[app]).apps)] * 8)
    assert {turn.error for e in episodes for turn in e.turns} == {None, "invalid_argument", "tool_error"}
