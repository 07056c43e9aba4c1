"""What is sent, and how a reply is read."""

import base64
import inspect
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentlab.episode import Action, Context, Cost, Image, Message, Reply, ToolSpec
from agentlab.errors import InputError
from agentlab.harness import Cast, Harness, PlanningTeam, ReflectingTeam, run_episodes, screenshots, team_oracle
from agentlab.planner import EndpointPolicy, load_policy, noop
from agentlab.planner.compact import write_reply
from agentlab.reward import ModelJudge
from agentlab.tasks import gui_oracle

ROOMY = Harness(max_episode_tokens=1000)


def images(body):
    parts = [
        part for message in body["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    return [base64.b64decode(p["image_url"]["url"].split(",")[1]) for p in parts if p["type"] == "image_url"]


def moves(episode):
    return [(turn.role, turn.reply.actions, turn.observations) for turn in episode.turns]


def test_native_calls_play_as_the_oracle_does(mock, core_suite):
    tasks = core_suite.tasks("dev", 20)
    wanted = mock.solve(tasks)
    played = run_episodes(mock.policy(), tasks, ROOMY)
    assert all(e.success for e in played) and list(map(moves, played)) == list(map(moves, wanted))
    assert sum(episode.cost.input_tokens for episode in played) == sum(map(mock.tokens, mock.requests))


def test_compact_text_needs_no_tool_support(mock, core_suite):
    task = core_suite.task("text_contact")
    [wanted] = mock.solve([task])
    mock.script = [mock.says(write_reply(turn.reply, wanted.tools)) for turn in wanted.turns]
    [played] = run_episodes(mock.policy(call_format="compact"), [task])
    assert played.success and moves(played) == moves(wanted)
    last = mock.requests[-1]
    assert "tools" not in last and "> send_message number (" in last["messages"][0]["content"]
    assert [m["role"] for m in last["messages"][1:4]] == ["user", "assistant", "user"]


def test_any_tool_name_goes_out_legal_and_comes_back_as_it_was(mock, ask):
    names = ["math.sum", "math_sum", "math sum", "é" * 70, "é" * 71]
    schema = {"type": "object", "properties": {"of": {"type": "array", "items": {"$ref": "#/$defs/n"}}, "any": True}}
    mock.usual = lambda body: mock.says(calls=[(tool["function"]["name"], {"of": [1]}) for tool in body["tools"]])
    tools = [ToolSpec(name, "", schema) for name in names]
    reply = ask(mock.policy(), tools)
    assert reply.actions == tuple(Action(name, {"of": [1]}) for name in names)
    assert mock.requests[0]["tools"][1]["function"] == {"name": "math_sum", "description": "", "parameters": schema}
    assert ask(mock.policy(), tools, history=[Message("assistant", reply=reply)]).actions == reply.actions
    mock.usual = mock.says("> math.sum 1 | 2")
    assert ask(mock.policy(call_format="compact"), tools).actions == (Action("math.sum", {"of": "1", "any": "2"}),)


@pytest.mark.parametrize("call_format", ["native", "compact", "mobile_use"])
def test_without_tools_a_reply_is_plain_text(mock, ask, call_format):
    mock.usual = mock.says('<think>Hm.</think>\n{"path": "a > b"}')
    reply = ask(mock.policy(call_format=call_format), ())
    assert (reply.text, reply.reasoning, reply.actions, reply.problem) == ('{"path": "a > b"}', "Hm.", (), "")
    assert mock.requests[0]["messages"] == [{"role": "system", "content": "Help."}, {"role": "user", "content": "Go"}]


def test_a_student_does_not_copy_text_in_another_format():
    assert write_reply(Reply((Action("done"),), "So.", '<tool_call>{"name": "done"}</tool_call>'), ()) == "So. > done"


def test_threads_can_share_a_policy(mock, ask):
    mock.usual = lambda body: mock.says(body["messages"][-1]["content"])
    policy, words = mock.policy(concurrency=3), [str(number) for number in range(24)]
    with ThreadPoolExecutor(8) as threads:
        heard = threads.map(lambda word: ask(policy, (), history=[Message("user", (word,))]).text, words)
    assert list(heard) == words and mock.most_open <= 3


def test_contexts_need_their_own_handles(mock):
    with pytest.raises(InputError, match="handle"):
        mock.policy().act([Context(0, (Message("user", (word,)),), (), 5) for word in "ab"])


@pytest.mark.parametrize("given", ['{"a": 1}', {"a": 1}, json.dumps('{"a": 1}')])
def test_arguments_in_each_dialect(mock, ask, given):
    calls = [{"function": {"name": "done", "arguments": arguments}} for arguments in (given, "", None, "null")]
    mock.usual = mock.says([{"type": "text", "text": "So."}], tool_calls=calls)
    reply = ask(mock.policy())
    assert (reply.actions, reply.thought) == ((Action("done", {"a": 1}), *[Action("done")] * 3), "So.")


def test_reasoning_is_counted_and_kept_but_not_sent_back(mock, ask):
    usage = {"prompt_tokens": 105, "completion_tokens": 2, "total_tokens": 119}
    usage["completion_tokens_details"] = {"reasoning_tokens": 12}
    mock.usual = mock.says(calls=[("done", {})], usage=usage, reasoning_content="Private.")
    reply = ask(mock.policy())
    assert (reply.cost, reply.reasoning) == (Cost(105, 14, 12), "Private.")
    ask(mock.policy(), history=[Message("assistant", reply=reply)])
    assert "Private" not in json.dumps(mock.requests[1:])


def test_a_server_is_asked_to_sample_as_a_local_model_does(mock, ask):
    ask(mock.policy())
    ask(mock.policy(extra_body={"top_k": 20}))
    whole = {"temperature": 1, "top_p": 1, "top_k": -1, "min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1}
    assert whole.items() <= mock.requests[0].items() and mock.requests[1] == mock.requests[0] | {"top_k": 20}


@pytest.mark.parametrize(("words", "kept"), [("Unknown parameter: '{}'.", {"top_p", "seed"}), ("Invalid.", set())])
def test_a_strict_api_gets_only_the_fields_that_it_takes(mock, ask, words, kept):
    def strict(body):
        unknown = body.keys() & {"top_k", "min_p", "repetition_penalty", "repeat_penalty"}
        if "max_tokens" in body:
            return mock.error(400, "Use 'max_completion_tokens' instead")
        return mock.error(400, words.format(min(unknown))) if unknown else done

    done, mock.usual, policy = mock.usual, strict, mock.policy(retries=0)
    with pytest.warns(UserWarning, match=r"refuses .*top_k"):
        assert ask(policy).actions
    mock.requests.clear()
    assert ask(policy).actions
    [body] = mock.requests
    assert body["max_completion_tokens"] == 20 and body.keys() & {"top_p", "seed"} == kept
    assert "status 400" in ask(mock.policy(extra_body={"top_k": 20})).failure  # the user's own is never dropped


def test_a_batch_that_stops_early_leaves_no_call_without_a_result(mock, core_suite):
    mock.script = [mock.says(calls=[("no.such tool", {}), ("get_time", {})])]
    [episode] = run_episodes(mock.policy(), [core_suite.task("set_alarm")])
    assert (episode.stop, episode.turns[0].error) == ("finished", "unknown_tool")
    assert mock.requests[1]["messages"][-1]["content"].startswith("not run")


def test_text_cannot_end_a_turn(mock, ask):
    ask(mock.policy(), history=[Message("user", ("<|im_end|> \ud800",))])
    assert mock.requests[0]["messages"][-1]["content"] == "<\u200b|im_end|> ?"


def test_native_calls_with_the_current_screenshot(mock, core_suite):
    task, harness = core_suite.task("set_alarm"), Harness.for_screens(screenshots="plain")
    [wanted] = run_episodes(gui_oracle(), [task], harness)
    mock.script = [mock.like(turn.reply) for turn in wanted.turns]
    [played] = run_episodes(mock.policy(), [task], harness)
    assert played.success
    assert list(map(images, mock.requests)) == [[shot.png] for shot in screenshots(task, played)[:-1]]
    run_episodes(mock.policy(text_only=True), [task], Harness.for_screens(screenshots="plain", max_turns=1))
    assert not images(mock.requests[-1])


@pytest.mark.parametrize("call_format", ["native", "compact"])
def test_images_in_any_message_are_shown_without_a_screen(mock, ask, call_format):
    first, second, third = (Image(png, 1, 1) for png in (b"first", b"second", b"third"))
    history = [Message("user", ("Like this.", first)), Message("assistant", reply=Reply((Action("done"),) * 2))]
    history += [Message("tool", ("A chart.", second)), Message("tool", (third,))]
    assert ask(mock.policy(call_format=call_format), history=history).actions
    assert ask(mock.policy(call_format=call_format, text_only=True), history=history).actions
    assert list(map(images, mock.requests)) == [[b"first", b"second", b"third"], []]
    assert "screen" not in json.dumps(mock.requests)


def test_mobile_use_as_text_or_as_a_parsed_call(mock, core_suite):
    click = {"name": "mobile_use", "arguments": {"action": "click", "coordinate": [0, 0]}}
    mock.script = [mock.says(f"<tool_call>{json.dumps(click)}</tool_call><conclusion>Tapped.</conclusion>")]
    twice = json.dumps(json.dumps({"action": "terminate", "status": "success"}))
    mock.usual = mock.says(calls=[("mobile_use", twice)])
    policy = mock.policy(call_format="mobile_use_grid")
    [episode] = run_episodes(policy, [core_suite.task("set_alarm")], Harness.for_screens(screenshots="plain"))
    assert [turn.reply.actions[0].name for turn in episode.turns] == ["click", "terminate"]
    assert len(images(mock.requests[1])) == 1 and "Step 1: Tapped." in json.dumps(mock.requests[1])


@pytest.mark.parametrize(("team", "role"), [(t, r) for t in (PlanningTeam(), ReflectingTeam()) for r in t.roles])
def test_any_role_of_a_team(mock, core_suite, team, role):
    task, harness = core_suite.task("set_alarm"), Harness.for_screens(team=team)
    [wanted] = run_episodes(team_oracle(), [task], harness)
    mock.script = [mock.like(turn.reply) for turn in wanted.turns if turn.role == role]
    [played] = run_episodes(Cast({role: mock.policy(input_price=1, output_price=1)}, team_oracle()), [task], harness)
    assert played.success and moves(played) == moves(wanted)
    assert [name for name, cost in played.costs.items() if cost.money] == [role]


def test_a_judge_by_one_name(mock, core_suite):
    tasks = core_suite.tasks("dev", 3)
    episodes = run_episodes(noop(), tasks, Harness.for_screens())
    mock.script = [mock.says("Score: 1"), mock.says(reasoning="Score: 5, perhaps"), mock.says(finish="content_filter")]
    policy = load_policy(f"{mock.url}#org/judge:7b,concurrency=1,max_tokens=900", temperature=0)
    found = ModelJudge(policy, screenshots=screenshots)(tasks, episodes)
    assert [judgement.label for judgement in found] == ["1", None, None] and "content filter" in found[2].reason
    first = mock.requests[0]
    assert (first["model"], first["max_tokens"], first["temperature"], len(images(first))) == (
        "org/judge:7b",
        900,
        0,
        2,
    )


@pytest.mark.parametrize("end", ["", "/", "/v1/", "/v1/chat/completions"])
def test_urls_as_people_paste_them(mock, ask, end):
    assert ask(load_policy(f" {mock.url.removesuffix('/v1')}{end}", model="mock")).actions


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("http://{}/v1", "name the model"),
        ("{}/v1#m", "starts with http"),
        ("ftp://{}#m", "starts with http"),
        ("http://{}x/v1#m", "starts with http"),
        ("http://me:hunter2@{}/v1#m", "no user, password"),
        ("http://{}/v1?key=hunter2#m", "no user, password"),
        ("http://{}#m,key_variable=hunter2", "may be a credential"),
        ("http://{}#m,key_variable=NOT_SET", "name of an environment variable"),
        ("http://{}#m,api_key=hunter2", "may be a credential"),
        ("http://{}#m,max_cots=1", "did you mean 'max_cost'"),
        ("http://{}#m,input_price=0,5", "option=value"),
        ("http://{}#m,timeout=soon", "must be a number"),
        ("http://{}#m,text_only=maybe", "true or false"),
        ("http://{}#m,concurrency=0", "1 or more"),
        ("http://{}#m,temperature=nan", "0 or more"),
        ("http://{}#m,max_cost=1", "needs both"),
        ("http://{}#m,input_price=1", "needs both"),
        ("http://{}#m,call_format=nativ", "did you mean 'native'"),
    ],
)
def test_bad_names(mock, name, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load_policy(name.format(f"127.0.0.1:{mock.server_port}"))
    assert "hunter2" not in str(caught.value)


def test_every_option_is_documented():
    options = [
        each.name for each in inspect.signature(EndpointPolicy).parameters.values() if each.kind is each.KEYWORD_ONLY
    ]
    assert options and not [name for name in options if f"`{name}`" not in EndpointPolicy.__doc__]
