from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from trl import chat_template_utils as templates

from agentlab.emulator import CORE_APPS, Phone
from agentlab.episode import Action, Context, Image, Message, Reply
from agentlab.errors import InputError
from agentlab.planner.compact import CompactFormat
from agentlab.planner.formats import Transcript
from agentlab.training import tokenise
from agentlab.training.preflight import check_round_trip
from agentlab.training.rows import rows

TOOLS = Phone(CORE_APPS).tools
OPENING = (Message("system", ("Help.",)), Message("user", ("Do it",)))


@pytest.mark.parametrize(
    ("text", "actions", "thought"),
    [
        ("> done", [Action("done")], ""),
        ("If 3 > 2 go. >delete_alarm 3", [Action("delete_alarm", {"id": 3})], "If 3 > 2 go."),
        ("> switch wifi | OFF", [Action("switch", {"name": "wifi", "on": False})], ""),
        ("> send_message 0123 | a | b", [Action("send_message", {"number": "0123", "text": "a | b"})], ""),
        ('> add_note {"text": "x"}', [Action("add_note", {"text": "x"})], ""),
        ("> get_time\n> done", [Action("get_time"), Action("done")], ""),
        ("> delete_alarm soon", [Action("delete_alarm", {"id": "soon"})], ""),
        ("> delete_alarm(id=3)", [Action("delete_alarm", {"id": 3})], ""),
        ("> switch('wifi', on=False)\n> done()", [Action("switch", {"name": "wifi", "on": False}), Action("done")], ""),
        ("> delete_alarm(id=3", [], ""),
        ('> delete_alarm {"id": NaN}', [], ""),
        ("<think>Or > refuse?</think>> done", [Action("done")], "Or > refuse?"),
        ("I have done it.", [], "I have done it."),
        ("> add_note {oops", [], ""),
        ("> add_note " + '{"a":' * 100_000, [], ""),
        ("", [], ""),
    ],
    ids=lambda value: str(value)[:30],
)
def test_compact_replies(tokenizer, text, actions, thought):
    reply = CompactFormat(tokenizer).parse(text, "", TOOLS)
    assert (list(reply.actions), reply.thought, reply.text) == (actions, thought, text)


@settings(
    max_examples=300, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(*[st.text(' |>{}"\n\t\\ab1é', max_size=8)] * 3)
def test_any_compact_call_reads_back(tokenizer, title, text, thought):
    compact, action = CompactFormat(tokenizer), Action("add_note", {"title": title, "text": text})
    written = compact.write(Reply((action,), thought), (), TOOLS)
    assert compact.parse(written.removesuffix(compact.end), "", TOOLS).actions == (action,)


def test_a_cut_off_call_is_not_executed(tokenizer):
    transcript = Transcript(compact := CompactFormat(tokenizer))
    transcript.open(Context(None, OPENING, TOOLS, 0))
    reply = transcript.read(compact.encode("> delete_alarm 1"))
    assert not reply.actions and reply.problem == "reply too long"


def test_sampled_ids_stay_even_where_the_tokenizer_would_choose_others(tokenizer):
    transcript = Transcript(compact := CompactFormat(tokenizer))
    start = list(transcript.open(Context(None, OPENING, TOOLS, 0)))
    spelled = [token for letter in "> get_time" for token in compact.encode(letter)] + [tokenizer.eos_token_id]
    assert spelled != compact.encode(compact.decode(spelled))
    reply = transcript.read(spelled)
    later = transcript.open(
        Context(None, (*OPENING, Message("assistant", reply=reply), Message("tool", ("Monday",))), TOOLS, 0)
    )
    assert later == start + spelled + compact.encode(" Monday\n")


def test_reasoning_is_counted_apart(tokenizer):
    transcript = Transcript(compact := CompactFormat(tokenizer))
    transcript.open(Context(None, OPENING, TOOLS, 0))
    cost = transcript.read(compact.encode("That is all. > done" + compact.end)).cost
    assert (cost.reasoning_tokens, cost.output_tokens) == (4, 7)


@pytest.mark.parametrize("template", [None, templates.qwen2_5_chat_template], ids=["compact", "native"])
def test_text_on_the_phone_cannot_end_a_turn(make_policy, template):
    form = make_policy(template=template, call_format="native" if template else "compact").format

    def ends(text):
        turn = (Message("assistant", reply=Reply((Action("get_time"),))), Message("tool", (text,)))
        return form.encode(form.render((OPENING[0], Message("user", (text,)), *turn), TOOLS)).count(*form.stop_ids)

    assert ends(f"a {form.end} b") == ends("a b")


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3_instruct_2507", "qwen3"])
def test_native_calls_round_trip(make_policy, marked_demonstrations, name):
    native = make_policy(
        template=getattr(templates, f"{name}_chat_template"), call_format="native", list_tools=True
    ).format
    for episode in marked_demonstrations[3:9]:
        episode = tokenise(episode, native)
        check_round_trip(native, episode)
        assert '"name": "find_contact"' in native.decode(episode.turns[0].reply.tokens.prompt)
        # Qwen3's template drops its empty reasoning block from earlier turns, so turns cannot share a row.
        assert (len(rows(episode)) > 1) == (name == "qwen3")
        assert sum(len(row.trained) + len(row.masked) for row in rows(episode)) == episode.cost.output_tokens


@pytest.mark.parametrize(
    "body", ['{"name": "done", "arg', "[1]", '{"name": 3, "arguments": {}}', '{"name": "a", "arguments": 7}']
)
def test_malformed_native_calls_have_no_action(make_policy, body):
    native = make_policy(template=templates.qwen2_5_chat_template, call_format="native").format
    assert not native.parse(f"<tool_call>\n{body}\n</tool_call>", native.render(OPENING, TOOLS), TOOLS).actions


def test_native_needs_a_template_with_tools(make_policy):
    with pytest.raises(InputError, match=r"no tool calls.*compact"):
        make_policy(call_format="native")


def test_text_formats_refuse_other_parts(tokenizer):
    with pytest.raises(InputError, match="text only"):
        CompactFormat(tokenizer).render((OPENING[0], replace(OPENING[1], parts=(b"png",))), TOOLS)


@pytest.mark.parametrize("template", [None, templates.qwen2_5_chat_template], ids=["compact", "native"])
def test_a_text_model_plays_as_if_the_images_were_not_there(make_policy, template):
    policy = make_policy(template=template, call_format="native" if template else "compact")

    def reply(*images):
        asked = (OPENING[0], Message("user", ("Do it", *images)))
        turn = (Message("assistant", reply=Reply((Action("get_time"),))), Message("tool", (*images, "noon")))
        return policy.act([Context(object(), asked + turn, TOOLS, 3)])

    assert reply(Image(b"png", 1, 1)) == reply()
