import io
from dataclasses import replace

import PIL.Image
import pytest
import torch
from transformers import AutoConfig
from vision_models import vision_model

from agentlab.episode import Action, Context, Cost, Image, Message, Reply, ToolSpec
from agentlab.errors import InputError
from agentlab.harness import Cast, Harness, PlanningTeam, run_episodes, screenshots, team_oracle
from agentlab.planner import VisionPolicy, load_policy
from agentlab.planner.formats import FIRST_VECTOR
from agentlab.reward import ModelJudge

CALL = '<tool_call>{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [500, 250]}}</tool_call>'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("vision")
    for part in vision_model("idefics3"):
        part.save_pretrained(path)
    return path


@pytest.fixture
def policy(folder):
    return load_policy(str(folder), precision="float32")


@pytest.fixture
def say():
    """Have the model's draws spell a text, with the rest of the policy as it is."""

    def force(policy, text):
        ids = policy.tokenizer.encode(text)

        def choose(requests, logits):
            for request in requests:
                request.ids.append(ids[len(request.output)])
                request.output.append(request.ids[-1])

        policy.choose = choose

    return force


def picture(colour):
    PIL.Image.new("RGB", (100, 200), colour).save(png := io.BytesIO(), "PNG")
    return Image(png.getvalue(), 100, 200)


def context(colour="white", goal="Save it.", seed=0, max_tokens=6):
    messages = (Message("system", ("Be brief.",)), Message("user", (goal, picture(colour))))
    return Context(seed, messages, (ToolSpec("terminate", "Stop.", {}),), max_tokens, seed, screen=object())


def test_a_vision_language_model_is_recognised(policy, folder):
    assert isinstance(policy, VisionPolicy) and policy.format.name == "mobile_use_grid"
    assert load_policy(str(folder), call_format="mobile_use").format.name == "mobile_use"


def test_a_reply_depends_on_its_seed_and_not_on_the_batch(policy):
    one, two = policy.act([context(seed=1), context(seed=2)])
    assert one.text != two.text and policy.act([context(seed=2)])[0].text == two.text


def test_the_screenshot_reaches_the_model(policy):
    seen, draw = [], policy.choose
    policy.choose = lambda *given: seen.append(given[1].clone()) or draw(*given)
    for colour in ("white", "white", "black"):
        policy.act([context(colour, max_tokens=1)])
    assert torch.allclose(seen[0], seen[1], atol=1e-5) and not torch.allclose(seen[0], seen[2])


def test_a_call_is_read_and_its_tokens_are_counted(policy, say):
    say(policy, f"Why.{CALL}<end_of_utterance>")
    (reply,) = policy.act([context(max_tokens=200)])
    assert reply.actions == (Action("click", {"x": 50, "y": 50}),) and reply.thought == "Why."
    assert (reply.cost.output_tokens, reply.cost.reasoning_tokens) == (len(CALL) + 5, 4)
    assert reply.cost.input_tokens > len(policy.format.screens.chat(context())[0].parts[0])


def test_a_prefill_starts_the_reply_and_counts_as_input(policy, folder, say):
    (plain,) = policy.act([context()])
    say(begun := load_policy(str(folder), prefill=CALL[:50]), f"{CALL[50:]}<end_of_utterance>")
    (reply,) = begun.act([context(max_tokens=200)])
    assert reply.text == CALL and reply.actions
    assert reply.cost == Cost(plain.cost.input_tokens + 50, len(CALL) - 49, 0)


def test_it_plays_on_the_simulated_screen(policy, core_suite, say):
    say(policy, f"{CALL}<end_of_utterance>")
    harness = Harness.for_screens(screenshots="marked", max_turns=1)
    (episode,) = run_episodes(policy, core_suite.tasks("dev", 1), harness)
    assert episode.turns[0].observations[0].touched and episode.cost.output_tokens == len(CALL) + 1


def test_a_reply_that_was_cut_off_is_not_run(policy, say):
    say(policy, f"{CALL} and")
    (reply,) = policy.act([context(max_tokens=len(CALL))])
    assert not reply.actions and (reply.text, reply.problem) == (CALL, "reply too long")


def test_control_tokens_in_text_stay_text(policy):
    plain, marked = (policy.act([context(goal=goal, max_tokens=1)])[0] for goal in ("", "<image><end_of_utterance>"))
    assert marked.cost.input_tokens - plain.cost.input_tokens > len("<image><end_of_utterance>")


def test_tiles_cost_tokens(policy, folder):
    tiled = VisionPolicy.load(folder, split_images=True)
    assert tiled.act([context()])[0].cost.input_tokens > policy.act([context()])[0].cost.input_tokens


def test_a_full_context_is_a_problem(policy):
    assert policy.act([context(goal="a" * 4096)])[0].problem == "the model's context is full"


def test_bad_input(folder, tmp_path):
    AutoConfig.for_model("llama").save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not a vision-language model"):
        load_policy(str(tmp_path), call_format="mobile_use")
    with pytest.raises(InputError, match="unknown call format for screenshots 'compact'"):
        load_policy(str(folder), call_format="compact")
    blind = replace(context(), messages=(Message("system", ("",)), Message("user", ("Save it.",))), screen=None)
    with pytest.raises(InputError, match="needs a screen"):
        load_policy(str(folder), call_format="mobile_use_grid").act([blind])


def test_without_a_screen_it_sees_every_image_and_writes_compact_calls(policy, say):
    zoom = ToolSpec("zoom", "Zoom in.", {"type": "object", "properties": {"times": {"type": "integer"}}})
    messages = (
        Message("system", ("Read the chart.",)),
        Message("user", ("Which bar is tallest?", picture("white"))),
        Message("assistant", reply=Reply((Action("zoom", {"times": 2}),))),
        Message("tool", ("Zoomed.", picture("black"))),
    )
    asked = Context(0, messages, (zoom,), 99)
    say(policy, "Closer. > zoom 4<end_of_utterance>")
    assert policy.act([asked])[0].actions == (Action("zoom", {"times": 4}),)
    ids = policy.format.encode_context(shown := policy.format.prompt(asked).given)
    assert sum(token >= FIRST_VECTOR for token in ids) == 2 * 4 and "mobile_use" not in shown
    assert shown.index("zoom times") < shown.index("> zoom 2") < shown.index("Zoomed.")


def test_it_plans_and_judges_from_the_messages_as_they_are(policy, say, core_suite):
    task, policy.format.prefill = core_suite.task("set_alarm"), "<tool_call>"
    say(policy, "> subgoal open Alarms<end_of_utterance>")
    harness = Harness.for_screens(team=PlanningTeam(memory=False), screenshots="plain", max_turns=1)
    [episode] = run_episodes(Cast({"planner": policy}, team_oracle()), [task], harness)
    assert episode.turns[1].reply.actions == (Action("open", {"app": "Alarms"}),)
    say(policy, "Score: 3<end_of_utterance>")
    blind, seeing = (ModelJudge(policy, screenshots=look)([task], [episode])[0] for look in (None, screenshots))
    assert blind.label == seeing.label == "3" and seeing.cost.input_tokens > blind.cost.input_tokens


def test_it_is_shown_worked_examples_as_a_chat(policy):
    said = [("system", "Add."), ("user", "1 and 2"), ("assistant", "three"), ("user", "2 and 2")]
    asked = Context(0, tuple(Message(role, (text,)) for role, text in said), (), 2, role="caller")
    shown = policy.format.prompt(asked).given
    assert shown.index("1 and 2") < shown.index("three") < shown.index("2 and 2")
    assert policy.act([asked])[0].cost.output_tokens > 0
