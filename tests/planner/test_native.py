"""The chat templates of real model families, as TRL ships them, on tiny random models."""

import json

import pytest
from families import family
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig

from agentlab.episode import Action, Context, Message, Reply, ToolSpec
from agentlab.errors import InputError
from agentlab.planner import LocalPolicy, export_model
from agentlab.planner.formats import Transcript
from agentlab.planner.native import NativeFormat

FIELDS = {"text": {"type": "string"}, "on": {"type": "boolean"}, "tags": {"type": "array", "items": {"type": "string"}}}
TOOLS = (ToolSpec("note", "Note.", {"type": "object", "properties": FIELDS}), ToolSpec("done", "", {"type": "object"}))
OPENING = (Message("system", ("Help.",)), Message("user", ("Do it",)))
NOTE, DONE = Action("note", {"text": "0123"}), Action("done")
AS_JSON = '{"name": "note", "arguments": {"text": "0123"}}'
# One of each layout. Their other revisions differ in ways that do not concern a turn.
NATIVE = """deepseekv3 deepseekv3_v4 deepseekv3_v6 gemma4_v2 gemma4_v5 gemma4_v10 glm4moe glm5_3 gptoss laguna_v4
lfm2_2_5_v3 lfm2_2_5_v4 llama3_1 nemotron_3_nano qwen2_5 qwen3 qwen3_6 qwen3_coder_v2 qwen3_thinking_2507"""


def native(name):
    tokenizer, ends = family(name)
    return NativeFormat(tokenizer, stops=ends)


def after(reply, *results):
    return (Message("assistant", reply=reply), *(Message("tool" if reply.actions else "user", (r,)) for r in results))


class Speaker(LocalPolicy):
    """Its draws spell `text`, and then go on without an end."""

    text = ""

    def choose(self, requests, logits):
        for request in requests:
            request.output.append(self.format.encode(self.text + "x" * 9)[len(request.output)])
            request.ids.append(request.output[-1])

    def say(self, text, messages=OPENING, spare=3):
        self.text = text
        (reply,) = self.act([Context(0, messages, TOOLS, len(self.format.encode(text)) + spare)])
        return reply


def speaker(name, call_format, **options):
    tokenizer, ends = family(name)
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("llama", vocab_size=len(tokenizer), **shape))
    model.generation_config = GenerationConfig(eos_token_id=ends)
    return Speaker(model, tokenizer, call_format=call_format, list_tools=False, precision="float32", **options)


@pytest.mark.parametrize("name", NATIVE.split())
def test_every_turn_ends_with_a_stop_and_reads_back(name):
    form, messages = native(name), OPENING
    full = Action("note", {"text": 'It\'s "a", b(c)', "on": False, "tags": ["x", "y"]})
    for reply in (Reply((full,), "Why."), Reply((DONE,), "So."), Reply(thought="Which?"), Reply((NOTE,))):
        *body, last = form.encode(form.write(reply, messages, TOOLS))
        read = form.parse(form.decode(body), form.render(messages, TOOLS), TOOLS)
        assert last in form.stop_ids and not form.stop_ids.intersection(body)
        assert read.actions == reply.actions and read.thought in (reply.thought, "")
        assert read.prose == ("" if reply.actions else reply.thought)
        messages += after(read, "ok")


@pytest.mark.parametrize(
    ("name", "call_format", "text"),
    [
        ("gemma3", "compact", "> note 0123<end_of_turn>"),
        ("phi3", "compact", "> note 0123<|end|>"),  # which only its template names here
        ("gemma4_v5", "native", '<|tool_call>call:note{text:<|"|>0123<|"|>}<tool_call|><|tool_response>'),
        ("llama3_1", "native", '<|python_tag|>{"name": "note", "parameters": {"text": "0123"}}<|eom_id|>'),
    ],
)
@pytest.mark.parametrize("fast", [True, False])
def test_a_model_stops_where_it_ends_its_turn(name, call_format, text, fast):
    reply = speaker(name, call_format, fast=fast).say(text)
    assert (reply.actions, reply.thought) == ((NOTE,), "")


@pytest.mark.parametrize(
    ("name", "call_format", "text"),
    [("gemma3", "compact", "> note 0123"), ("qwen2_5", "native", f"<tool_call>{AS_JSON}</tool_call>")],
)
def test_a_call_at_the_token_limit_is_not_made(name, call_format, text):
    reply = speaker(name, call_format).say(text, spare=0)
    assert (reply.actions, reply.text, reply.problem) == ((), text, "reply too long")


def test_a_compact_transcript_keeps_the_stop_token_that_was_sampled():
    policy = speaker("gemma3", "compact")
    second = policy.say("> done<end_of_turn>", OPENING + after(policy.say("> note 0123<end_of_turn>"), "ok"))
    assert second.tokens.continues and policy.format.decode(second.tokens.prompt) == " ok\n"


@pytest.mark.parametrize("call_format", ["compact", "native"])
def test_checkpoints_and_exports_keep_every_stop(tmp_path, call_format):
    policy = speaker("gemma4_v5", call_format)
    policy.save(tmp_path / "base")
    LocalPolicy.load(tmp_path / "base", lora_rank=2, fast=False).save(tmp_path / "adapter")
    exported = export_model(tmp_path / "adapter", tmp_path / "model")
    ends = family("gemma4_v5")[1]
    assert json.loads((exported / "generation_config.json").read_text())["eos_token_id"] == sorted(ends)
    for folder in (tmp_path / "adapter", exported):
        assert LocalPolicy.load(folder, fast=False).format.stop_ids == set(ends)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qwen2_5", '<tool_call>\n{"name": "note", "arguments": "{\\"text\\": \\"0123\\"}"}\n</tool_call>'),
        ("qwen3_coder", "<function=note>\n<parameter=text>\n0123\n</parameter>\n</function>\n</tool_call>"),
        ("llama3_1", '<|python_tag|>{\n "type": "function",\n "name": "note",\n "parameters": {"text": "0123"}\n}'),
        ("gptoss", '<|channel|>commentary to=functions.note <|constrain|>json<|message|>{"text":"0123"}'),
        (
            "qwen3_thinking_2507",
            f"<tool_call>{AS_JSON}</tool_call>? Yes.</think><tool_call>{AS_JSON}</tool_call>",
        ),
    ],
)
def test_calls_as_models_write_them(name, text):
    form = native(name)
    assert form.parse(text, form.render(OPENING, TOOLS), TOOLS).actions == (NOTE,)


@pytest.mark.parametrize(("name", "header"), [("qwen2_5", "<|start_of_role|>"), ("qwen3_coder", "<|im_start|>")])
def test_a_template_that_trl_does_not_know_gets_the_parser_of_its_syntax(name, header):
    tokenizer, _ = family(name)
    tokenizer.chat_template = "{# edited #}" + tokenizer.chat_template.replace("<|im_start|>", header)
    form, messages = NativeFormat(tokenizer), OPENING + after(Reply((DONE,)), "ok")
    written = form.write(Reply((NOTE,), "Why."), messages, TOOLS).removesuffix(form.end)
    assert form.parse(written, form.render(messages, TOOLS), TOOLS) == Reply((NOTE,), "Why.", written)


def test_an_unknown_syntax_is_refused():
    with pytest.raises(InputError, match=r"no parser is known.*compact"):
        native("inkling")


def test_gemma_4_goes_on_in_one_row_and_each_result_names_its_tool():
    transcript = Transcript(form := native("gemma4_v5"))
    transcript.open(Context(None, OPENING, TOOLS, 0))
    written = form.write(reply := Reply((NOTE, DONE), "Why."), OPENING, TOOLS)
    assert written.startswith("<|channel>thought\nWhy.\n<channel|><|tool_call>call:note")
    reply = transcript.close(reply, form.encode(written))
    transcript.open(Context(None, OPENING + after(reply, "noted", "over"), TOOLS, 0))
    tokens = transcript.close(Reply(), form.encode("<turn|>")).tokens
    assert tokens.continues and form.decode(tokens.prompt) == (
        'response:note{value:<|"|>noted<|"|>}<tool_response|>'
        '<|tool_response>response:done{value:<|"|>over<|"|>}<tool_response|>'
    )


@pytest.mark.parametrize("thought", ["Why.", "<think>\nWhy.\n</think>\n\n"])
@pytest.mark.parametrize(
    ("name", "call", "earlier", "answer"),
    [
        ("qwen3", "Why.\n<tool_call>", "assistant\nWhy.\n<tool_call>", "Done."),
        ("qwen3_thinking_2507", "Why.\n</think>\n\n<tool_call>", "<think>\nWhy.\n</think>", "\n</think>\n\nDone."),
    ],
)
def test_a_thought_is_trained_where_the_model_will_write_it(name, call, earlier, answer, thought):
    form, reply = native(name), Reply((NOTE,), thought)
    later = OPENING + after(reply, "ok")
    assert form.write(reply, OPENING, TOOLS).startswith(call) and earlier in form.render(later, TOOLS)
    assert form.write(Reply(thought="Done.", reasoning="Over."), later, TOOLS) == f"{answer}<|im_end|>"


def test_a_turn_that_was_cut_off_within_its_markup_can_be_shown_again():
    cut = Reply(text="<|channel|>analysis<|message|>Let me", problem="reply too long")
    assert "Let me" in native("gptoss").render(OPENING + after(cut, "error"), TOOLS)
