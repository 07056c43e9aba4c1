import json
from dataclasses import replace

import pytest

from agentlab.episode import Action
from agentlab.errors import InputError
from agentlab.harness.harness import conversation
from agentlab.training import curate, read_trajectories
from agentlab.training.trajectories.episodes import looks_like_error

ASK = {"role": "user", "content": "Go."}


def calling(*calls, **more):
    listed = [{"id": id, "function": {"name": name, "arguments": arguments}} for id, name, arguments in calls]
    return {"role": "assistant", "content": None, "tool_calls": listed, **more}


def result(text, id=None, **more):
    return {"role": "tool", "tool_call_id": id, "content": text, **more}


def say(text, role="assistant", **more):
    return {"role": role, "content": text, **more}


def read(*messages, rule=None, **fields):
    return read_trajectories([{"messages": [ASK, *messages], **fields}], is_error=rule)[0]


def seen(episode):
    return [[str(each) for each in turn.observations] for turn in episode.turns]


def test_the_context_is_the_conversation_as_it_was_recorded(records):
    for record, e in zip(records, read_trajectories(records), strict=True):
        rebuilt = conversation(e.instructions, e.goal, e.turns)
        said = [(m.role, m.reply.thought or None if m.reply else m.parts[0]) for m in rebuilt]
        assert said == [(message["role"], message["content"]) for message in record["messages"]]


def test_results_find_their_calls_by_id_then_name_then_order():
    episode = read(
        *(calling(("a", "f", "{}"), ("b", "g", "")), result("to g", "b"), result("Error: to f", "a")),
        *(calling(("a", "f", "{}"), ("a", "g", "{}")), result("2", "a", name="g"), result("1", "a")),
        *(calling((None, "f", "{}")), calling((None, "f", "{}")), result("first"), result("second")),
        calling(("a", "f", '"{\\"n\\": 1}"')),
    )
    assert seen(episode) == [["Error: to f", "to g"], ["1", "2"], ["first"], ["second"], []]
    assert [turn.masked for turn in episode.turns] == ["Error: to f", None, None, None, None]
    assert episode.turns[-1].reply.actions == (Action("f", {"n": 1}),)


def test_weights_win_over_the_rule_which_can_be_replaced():
    messages = [
        *(calling(("a", "f", "{}")), result("Error: no", "a")),
        *(calling(("a", "f", "{}"), weight=1), result("Error: busy", "a")),
        *(calling(("a", "f", "{}")), result("NOPE", "a")),
        *(calling(("a", "f", "{}")), result("gone", "a", is_error=True)),
        say("Wrong.", weight=0),
        say("Error: is a word.", "user"),
        say("Right."),
    ]
    assert [turn.masked for turn in read(*messages).turns] == ["Error: no", None, None, "gone", "weight 0", None]
    replaced = read(*messages, rule=lambda text: text == "NOPE")
    assert [turn.masked for turn in replaced.turns] == [None, None, "NOPE", None, "weight 0", None]


@pytest.mark.parametrize(
    "mark", [{"loss": False}, {"train": "no"}, {"loss_weight": 0.0}, {"weight": 1, "loss_scale": 0}, {"masked": True}]
)
def test_every_mark_against_training_holds(mark):
    for wrong in (say("Wrong.", **mark), say([{"type": "text", "text": "Wrong.", **mark}])):
        assert [turn.masked for turn in read(wrong, ASK, say("Right.")).turns] == ["weight 0", None]
    assert not curate([read(say("Wrong."), ASK, say("Right."), **mark)])


@pytest.mark.parametrize(
    ("success", "marks"),
    [
        (False, [{"score": 0}, {"label": False}, {"kto_tag": "false"}, {"Is_Successful": 0}, {"status": "Failed"}]),
        (False, [{"metadata": {"success": False}}, {"extra_info": '{"reward": 0}'}, {"error": "timed out"}]),
        (False, [{"rejected": True}, {"chosen": False}, {"reward": 1, "resolved": False}, {"success": 1, "label": 0}]),
        (False, [{"status": "completed", "reward": 0}, {"info": {"outcome": "failed"}}]),
        (None, [{"Success": None}, {"passed": ""}, {"meta": {"reward": None}}]),
        (True, [{"label": True}, {"label": "weather"}, {"label": None}, {"status": "completed"}, {"error": None}]),
        (True, [{"success": True, "reward": 0.5}, {"success": True, "info": {"success": False}}, {"failed": "false"}]),
    ],
)
def test_every_mark_of_failure_holds(success, marks):
    assert [read(say("Hi."), **mark).success for mark in marks] == [success] * len(marks)


HISTORY = [ASK, say("Earlier."), ASK]


@pytest.mark.parametrize(
    "record",
    [
        {
            "messages": HISTORY,
            "chosen": {"from": "gpt", "value": "Good."},
            "rejected": {"from": "gpt", "value": "Bad."},
        },
        {"messages": [*HISTORY, say("Bad.")], "chosen": "Good.", "rejected": "Bad."},
        {"messages": [*HISTORY, say("Good.")], "rejected_response": "Bad."},
        {"messages": [*HISTORY, say("Good.")], "label": True},
        {"chosen_messages": [*HISTORY, say("Good.")], "rejected_messages": [*HISTORY, say("Bad.")]},
        {"prompt": "Go.", "chosen": [*HISTORY, say("Good.")], "rejected": [*HISTORY, say("Bad.")]},
        {"prompt": HISTORY, "chosen": [say("Good.")], "rejected": [say("Bad.")]},
        {"prompt": HISTORY, "completion": [say("Good.")], "label": True},
        {"instruction": "Go.", "history": [["Go.", "Earlier."]], "chosen": "Good.", "rejected": "Bad."},
    ],
)
def test_of_a_preference_only_the_preferred_reply_is_trained(record):
    (episode,) = curate(read_trajectories([record]))
    assert [(turn.reply.thought, turn.masked) for turn in episode.turns] == [("Earlier.", "weight 0"), ("Good.", None)]


def test_a_log_that_repeats_its_last_reply_is_trained_whole():
    assert [turn.masked for turn in read(say("One."), ASK, say("Two."), completion="Two.").turns] == [None, None]


def test_a_null_that_the_model_wrote_stays():
    for arguments in ('{"n": null}', {"n": None}):
        assert read(calling(("a", "f", arguments))).turns[0].reply.actions == (Action("f", {"n": None}),)


def test_the_default_rule():
    errors = ["Error: x", " ERROR", "error executing tool", "KeyError: 'a'", "Traceback (most recent", "Failed to send"]
    errors += ['{"error": "x"}', '{"status": "Failed"}', '{"success": false}', '"Error: x"', "[ERROR] x", "Error 404"]
    results = ["", "No errors", "Error rate: 2%", "Errors: 0", "Terror: a film", '{"error": null}', '{"errors": []}']
    results += ['{"log": {"error": "old"}}', '{"on": false}', "{error"]
    assert [text for text in errors + results if looks_like_error(text)] == errors


def test_a_models_own_slips_are_masked_and_the_conversation_is_kept():
    episode = read(calling(("a", "f", '{"n": '), weight=1), result("bad JSON", "a"), say(None), say("Sorry."))
    assert [bool(turn.masked) for turn in episode.turns] == [True, True, False]
    assert (episode.turns[0].reply.text, episode.turns[0].reply.actions) == ('f {"n":', ())
    assert read(calling(("a", "f", {"n": float("nan")}))).turns[0].masked


@pytest.mark.parametrize(
    "middle",
    [
        [
            ("function_call", '[{"name": "f", "arguments": {"n": 1}}, {"name": "g"}]'),
            ("observation", '["x", {"y": 2}]'),
        ],
        [
            (
                "gpt",
                '<tool_call>\n{"name": "f", "arguments": {"n": 1}}\n</tool_call>\n<tool_call>{"name": "g"}</tool_call>',
            ),
            ("tool", '<tool_response>\nx\n</tool_response>\n<tool_response>{"y": 2}</tool_response>'),
        ],
    ],
    ids=["llama-factory", "hermes"],
)
def test_sharegpt(middle):
    said = [{"from": who, "value": text} for who, text in [("Human", "Go."), *middle, ("gpt", "Done.")]]
    tools = json.dumps([{"name": "f", "description": "Does f.", "parameters": {"properties": {"n": {}}}}])
    (episode,) = read_trajectories([{"conversations": said, "system": "Help.", "tools": tools}])
    assert (episode.template, episode.instructions, episode.goal) == ("sharegpt", "Help.", "Go.")
    assert episode.turns[0].reply.actions == (Action("f", {"n": 1}), Action("g"))
    assert seen(episode) == [["x", '{"y": 2}'], []]
    assert [(tool.name, tool.description) for tool in episode.tools] == [("f", "Does f."), ("g", "")]


def test_older_and_newer_forms_of_openai_messages():
    messages = [
        say([{"type": "text", "text": "Help."}], "developer"),
        say("Hello."),
        *(say("One.", "user"), say("Two.", "user")),
        {"role": "assistant", "function_call": {"name": "f", "arguments": {"n": 1}}},
        say([{"type": "text", "text": "ok"}], "function", name="f"),
        say(None, refusal="No."),
    ]
    (episode,) = read_trajectories([{"Messages": json.dumps(messages), "functions": [{"name": "f"}]}])
    assert (episode.instructions, episode.goal, episode.turns[0].user) == ("Help.", "", "One.\n\nTwo.")
    assert (seen(episode), episode.turns[2].reply.thought) == ([[], ["ok"], []], "No.")


def test_outcomes_are_kept_and_curation_chooses():
    outcomes = [{"reward": 1.0}, {}, {"reward": 0.5}, {"success": "FALSE"}, {"outcome": "environment_error"}]
    episodes = [read(say("Hi."), **fields) for fields in outcomes]
    assert [(e.success, e.verdict.progress, e.verdict.judged) for e in episodes] == [
        *((True, 1, True), (True, 1, False), (False, 0.5, True), (False, 0, True), (None, 0, True)),
    ]
    assert read(say("Hi."), reward=None).verdict.outcome == "environment_error"
    for masking in ("masked", "random"):
        assert curate([*episodes, read(say("Hi.", weight=0))], masking) == episodes[:2]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"prompt": "x"}, "needs messages .* but has prompt"),
        (ASK, "a single message"),
        (7, "must be a JSON object"),
        ({"messages": "hello"}, "must be a list"),
        ([ASK], "has no assistant message"),
        ([ASK] * 10_001, "the limit is 10,000"),
        ([ASK, say("x", "narrator")], "message 2: unknown role 'narrator'"),
        ([ASK, say("x", weight=0.5)], "message 2: weight must be 0 or 1, not 0.5"),
        ([say([{"type": "image_url"}], "user")], "message 1: holds a part of type image_url"),
        ([ASK, say("x"), result("y")], "message 3: a tool result that follows no call"),
        ([ASK, calling(("a", "f", "{}")), result("y", "b")], "message 3: no call that is waiting has the id 'b'"),
        ([ASK, calling(("a", "f", "{}"), ("b", "f", "{}")), result("y", "b")], "message 2: a call has no result"),
        ({"messages": [ASK, say("x")], "reward": "high"}, "reward must be a number"),
        ({"messages": [ASK, say("x")], "tools": "[{"}, "tools must be a list"),
        ({"messages": [ASK, say("x")], "tools": [{"name": "f", "parameters": {"properties": {"n": 1}}}]}, "tool 1"),
        ([ASK, say("x", train_detail=[{"train": False}])], "message 2: train_detail marks pieces"),
        ({"messages": [say("<image>What?", "user"), say("x")], "images": ["a.png"]}, "holds images"),
        ({"query": "x", "response": "y", "history": ["z"]}, "history must be a list of pairs"),
        ({"messages": [ASK, say("x")], "agentlab_task": {"split": "test"}}, "agentlab_task: suite"),
        ({"messages": [ASK, say(b"x")]}, "holds a bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_left_out_with_its_reason(record, reason):
    with pytest.warns(UserWarning, match=f"row 1: .*{reason}"):
        assert len(read_trajectories([record, [ASK, say("Hi.")]])) == 1


def test_a_dataset_reads_like_its_records(records, content):
    from datasets import Dataset, DatasetDict

    expected = content(read_trajectories(records))
    assert content(read_trajectories(Dataset.from_list(records))) == expected
    for call in (call for record in records for m in record["messages"] for call in m.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])  # now Arrow pads them with nulls
    dataset = Dataset.from_list(records)
    assert content(read_trajectories(dataset.to_iterable_dataset())) == expected
    with pytest.raises(InputError, match="one split of a dataset, not all of train"):
        read_trajectories(DatasetDict(train=dataset))


def test_missing_schemas_can_be_given(records, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(records[0]["tools"], indent=2))
    bare = {key: value for key, value in records[0].items() if key != "tools"}
    (whole,) = read_trajectories(records[:1])
    assert read_trajectories([bare]) == [replace(whole, tools=())]
    for tools in (tmp_path / "tools.json", records[0]["tools"], whole.tools):
        assert read_trajectories([bare], tools=tools) == [whole]
