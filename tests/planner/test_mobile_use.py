import base64
import io
import json
from types import SimpleNamespace

import PIL.Image
import pytest

from agentlab.emulator.screen import actions
from agentlab.emulator.screen.nodes import Bounds, Node
from agentlab.emulator.screen.view import read_screen
from agentlab.episode import Action, Context, Image, Message, Observation, Reply, Turn
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.harness.harness import conversation
from agentlab.planner import MobileUse
from agentlab.planner.mobile_use import smart_resize
from agentlab.tasks import gui_oracle

SIZE = (1080, 2400)
PIXELS, GRID = MobileUse(), MobileUse(grid=True)
HYBRID = tuple(tool.spec for tool in actions.app.tools.values())
SAVE = Node("Button", Bounds(0, 0, 100, 40), "Save", clickable=True)
SCREEN = read_screen((Node("Frame", Bounds(0, 0, 100, 200), package="notes", children=(SAVE,)),))
BACK = '{"name": "mobile_use", "arguments": {"action": "system_button", "button": "Back"}}'


def call(action, **arguments):
    return (
        f"<tool_call>\n{json.dumps({'name': 'mobile_use', 'arguments': {'action': action, **arguments}})}\n</tool_call>"
    )


def context(*turns, image=True, tools=HYBRID):
    messages = conversation("Be brief.", "Save it.", turns, SCREEN.prompt)
    if image:
        PIL.Image.new("RGB", (100, 200)).save(png := io.BytesIO(), "PNG")
        messages = (*messages[:-1], Message(messages[-1].role, (*messages[-1].parts, Image(png.getvalue(), 100, 200))))
    return Context(0, messages, tools, 99, screen=SCREEN)


@pytest.mark.parametrize(
    ("size", "limit", "resized"),
    [(SIZE, 10**7, (1092, 2408)), (SIZE, 1_003_520, (672, 1484)), ((10, 20), 10**7, (56, 84))],
)
def test_sides_become_multiples_of_28(size, limit, resized):
    assert smart_resize(size, limit) == resized


@pytest.mark.parametrize(
    ("speaker", "coordinate", "point"),
    [
        (PIXELS, [546, 1204], (540, 1200)),
        (PIXELS, [1092, 2408], (1079, 2399)),
        (MobileUse(max_pixels=1_003_520), [336, 742], (540, 1200)),
        (GRID, [333, 666], (360, 1600)),
        (GRID, [0, 1000], (0, 2399)),
        (GRID, [300, 600.0, 366, 732], (360, 1600)),
    ],
)
def test_coordinates_become_the_screens_pixels(speaker, coordinate, point):
    (action,) = speaker.parse(call("click", coordinate=coordinate), SIZE).actions
    assert action == Action("click", {"x": point[0], "y": point[1]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (call("tap", coordinate=[0, 0]), "click(x=0, y=0)"),
        (call("swipe", direction="up"), "drag(direction='up')"),
        (call("swipe", direction="left", coordinate=[333, 0]), "drag(x=360, y=0, direction='left')"),
        (call("drag", start_coordinate=[0, 0], end_coordinate=[333, 0]), "drag(x=0, y=0, x2=360, y2=0)"),
        (call("terminate", status="fail"), "terminate(status='failure')"),
        (call("interact", text="Who?"), "ask_user(question='Who?')"),
        (call("key", text="KEYCODE_ENTER"), "system_button(button='enter')"),
        (call("key", text="clear"), "type(text='', clear=True)"),
        (call("key", text="volume_up"), "cli_command(command='input keyevent KEYCODE_VOLUME_UP')"),
        (call("type", text="a'b\\'").replace("a'", "a\\'"), str(Action("type", {"text": "a'b\\'"}))),
        ('<tool_call>{"name": "click", "arguments": {"coordinate": [333, 0]}}', "click(x=360, y=0)"),
        ('<tool_call>{"name": "list_notes"}', "api_call(name='list_notes', arguments={})"),
    ],
)
def test_what_gui_owl_and_mai_ui_write_is_a_valid_action(text, expected):
    (action,) = GRID.parse(text, SIZE, HYBRID).actions
    assert str(action) == expected
    actions.app.tools[action.name].validate(action.arguments)


@pytest.mark.parametrize(
    ("text", "thought"),
    [
        (
            f"<thinking>\nWhy.\n</thinking>\n<tool_call>\n{BACK}\n</tool_call>\n<conclusion>\nLeft.\n</conclusion>",
            "Why.",
        ),
        (f"<think>Why.</think><tool_call>{BACK}</tool_call>", "Why."),
        (f"Why.\n</think>\n<tool_call>{BACK}</tool_call>", "Why."),
        (f"Action: Go back.\n<tool_call>\n```json\n{BACK}\n```", "Action: Go back."),
        (f"Why. {BACK}", "Why."),
        (f"<tool_call>{BACK}</tool_call><conclusion>It said {call('wait')}</conclusion>", ""),
        ('{"action": "system_button", "button": "back"}', ""),
        ("<tool_call>" + json.dumps({"name": "mobile_use", "arguments": BACK[36:-1]}), ""),
        (f"<thinking>Not {call('wait')}</thinking><tool_call>{BACK}</tool_call>", f"Not {call('wait')}"),
    ],
)
def test_styles_of_reply(text, thought):
    assert PIXELS.parse(text, SIZE) == Reply((Action("system_button", {"button": "back"}),), thought, text)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("I would tap Save.", "no call"),
        (f"<thinking>{call('wait')}</thinking>", "no call"),
        (f"<tool_call>{BACK[:-9]}", "not valid JSON"),
        ("<tool_call>print(1)</tool_call>", "not valid JSON"),
        ("<tool_call>" + "[" * 5000, "not valid JSON"),
        (call("wait", time=float("nan")), "not valid JSON"),
        (call("type", text="\ud83d"), "not valid JSON"),
        ("<tool_call>[1]</tool_call>", "JSON object"),
        ('<tool_call>{"name": [], "arguments": 3}', "needs a name"),
        (call(None), "missing action"),
        (call("wait") + call("fly"), "no action named fly"),
        (call("click"), "click needs coordinate"),
        (call("click", coordinate=["1", True]), "must be [x, y]"),
        (call("click", coordinate=[5, 10**400]), "ends at [999, 999]"),
        (call("swipe", coordinate=[5, 5]), "swipe needs"),
        (call("type"), "type needs text"),
        (call("key", text="power"), "the keys are"),
        (call("wait") * 33, "more than 32"),
    ],
    ids=range(18),
)
def test_a_bad_reply_has_a_problem_and_no_action(text, problem):
    reply = GRID.parse(text, SIZE)
    assert not reply.actions and problem in reply.problem and reply.text == text


BATCH = (
    Action("click", {"x": 360, "y": 1600}),
    Action("double_click", {"element": 2}),
    Action("long_press", {"x": 0, "y": 0, "seconds": 2}),
    Action("type", {"text": '</tool_call></thinking><tool_call>"你好"\n\\\'', "clear": True}),
    Action("open", {"app": "Notes"}),
    Action("drag", {"x": 360, "y": 1600, "x2": 0, "y2": 0}),
    Action("system_button", {"button": "home"}),
    Action("wait", {"seconds": 3}),
    Action("cli_command", {"command": "ls"}),
    Action("api_call", {"name": "add_note", "arguments": {"title": "a"}}),
    Action("ask_user", {"question": "Which?"}),
    Action("terminate", {"status": "success", "answer": "42"}),
    Action("terminate", {"status": "refused"}),
)


@pytest.mark.parametrize("speaker", [PIXELS, GRID], ids=lambda speaker: speaker.name)
def test_all_twelve_actions_are_read_back_as_they_were_written(speaker):
    assert {action.name for action in BATCH} == set(actions.app.tools)
    for batch in (BATCH, *((action,) for action in BATCH)):
        reply = speaker.parse(speaker.write(Reply(batch, "Why."), SIZE), SIZE, HYBRID)
        assert (reply.actions, reply.thought) == (batch, "Why.")


def test_with_the_screen_a_number_is_written_as_a_point():
    text = GRID.write(Reply((Action("type", {"text": "a", "element": 1}),)), SCREEN.size, SCREEN)
    assert GRID.parse(text, SCREEN.size).actions == (Action("click", {"x": 50, "y": 20}), Action("type", {"text": "a"}))
    with pytest.raises(InputError, match="no such element"):
        GRID.write(Reply((Action("click", {"element": 2}),)), SCREEN.size, SCREEN)


def test_history_keeps_conclusions_and_results_but_no_thinking_and_no_old_screen():
    def turn(text, result="ok", error=None):
        return Turn(GRID.parse(text, SIZE), (Observation(result, error, screen=SCREEN.prompt),))

    turns = (
        turn(f"<thinking>Long.</thinking>{call('wait')}<conclusion>\nWaited.\n</conclusion>"),
        turn(f"Action: Ask who.\n{call('ask_user', text='Who?')}", "Ada\n[the elder]"),
        turn(f"<thinking>Long.</thinking>{call('click', coordinate=[5, 6])}"),
        turn("Hm.", "no call", "malformed"),
    )
    assert GRID.chat(context(*turns))[1].parts[0].split("\n") == [
        "Request: Save it.",
        "Done so far:",
        "Step 1: Waited.",
        "Step 2: Ask who.",
        "Result: Ada",
        "[the elder]",
        "Step 3: click [5, 6]",
        "Step 4: no valid call",
        "Result: error: no call",
    ]


@pytest.mark.parametrize(
    ("speaker", "size", "corner"), [(PIXELS, (112, 196), [112, 196]), (GRID, (100, 200), [999] * 2)]
)
def test_the_image_that_is_sent_fits_the_coordinates_that_are_announced(speaker, size, corner):
    system, user = json.loads(json.dumps(speaker.openai_messages(context())))
    png = base64.b64decode(user["content"][1]["image_url"]["url"].removeprefix("data:image/png;base64,"))
    assert PIL.Image.open(io.BytesIO(png)).size == size
    assert system["content"][0]["text"].startswith("Be brief.") and str(corner) in system["content"][0]["text"]


def test_the_prompt_offers_only_what_there_is():
    def shown(speaker, **options):
        text = str(speaker.chat(context(**options)))
        return [word in text for word in ("Save 1", '"element"', "cli_command")]

    assert shown(GRID) == [False, False, True]
    assert shown(GRID, image=False, tools=()) == shown(MobileUse(screen_text=True), tools=()) == [True, True, False]
    with pytest.raises(InputError, match="for_screens"):
        GRID.chat(Context(0, conversation("", "Save it.", ()), (), 99))


@pytest.mark.parametrize("speaker", [PIXELS, GRID], ids=lambda speaker: speaker.name)
def test_reference_solutions_pass_when_written_as_coordinates_and_read_back(speaker, core_suite):
    oracle, said = gui_oracle(), []

    def act(contexts):
        for seen, reply in zip(contexts, oracle.act(contexts), strict=True):
            said.append(speaker.chat(seen)[1].parts[0].partition("The screen:")[0])
            yield speaker.parse(speaker.write(reply, speaker.size(seen), seen.screen), speaker.size(seen), seen.tools)

    policy = SimpleNamespace(name="spoken", act=lambda contexts: list(act(contexts)), release=oracle.release)
    assert all(e.success for e in run_episodes(policy, core_suite.tasks("dev", 24), Harness.for_screens()))
    assert "Step 2" in said[-1] and not any("\n[com." in history for history in said)
