from dataclasses import replace

import pytest
from trl import chat_template_utils as templates

from agentlab import viz
from agentlab.errors import InputError
from agentlab.training import (
    Training,
    curate,
    demonstrations,
    export_trajectories,
    read_trajectories,
    sft_trainer,
    token_kinds,
    tokenise,
    train,
)
from agentlab.training.preflight import check_round_trip
from agentlab.training.rows import Row, within_window

FORMATS = {"compact": {}, "native": {"template": templates.qwen2_5_chat_template, "call_format": "native"}}


def text_of(kind, episode, form):
    return "".join(text for text, each in token_kinds(tokenise(episode, form), form) if each == kind)


@pytest.mark.parametrize("name", FORMATS)
def test_the_loss_sees_the_kept_model_turns_and_nothing_else(sample, make_policy, tmp_path, name):
    policy, episodes = make_policy(**FORMATS[name]), curate(read_trajectories(sample))
    hotspot = next(episode for episode in episodes if "hotspot" in episode.goal)
    for episode in (hotspot, replace(hotspot, tools=())):
        trained, masked, context = (text_of(kind, episode, policy.format) for kind in ("trained", "masked", "context"))
        assert "Shall I switch that off?" in trained and trained.count(policy.format.end) == 4
        assert "hotspot" in masked and masked.count(policy.format.end) == 1
        assert "Yes." in context and "Error: airplane mode is on" in context and "error: Error" not in context
    for episode in episodes:
        check_round_trip(policy.format, tokenise(replace(episode, tools=()), policy.format))
    trainer = sft_trainer(policy, episodes, Training(tmp_path, 6, 1e-2))
    losses = train(trainer)["loss"]
    assert len(trainer.train_dataset) == 23 and losses.iloc[-1] < losses.iloc[0]


@pytest.mark.parametrize("name", FORMATS)
def test_tau_bench_becomes_rows_within_the_window(real, make_policy, tmp_path, name):
    policy, episodes = make_policy(**FORMATS[name]), curate(read_trajectories(real["tau"]))[:2]
    policy.window = 6000
    with pytest.warns(UserWarning, match="2 of 2 rows are longer than the model's window of 6,000 tokens"):
        trainer = sft_trainer(policy, episodes, Training(tmp_path, 1, 1e-3))
    for row in trainer.train_dataset:
        assert len(row["input_ids"]) <= 6000 and row["labels"][-1] in policy.format.stop_ids


def test_a_long_row_ends_after_a_whole_turn():
    long, late, short = Row(tuple(range(10)), (2, 3, 6, 7, 8)), Row(tuple(range(10)), (9,)), Row((1, 2), (1,))
    with pytest.warns(UserWarning, match="2 of 3 rows .* 4 of 7 trained tokens, and 1 whole rows"):
        assert within_window([long, late, short], 8) == [Row((0, 1, 2, 3), (2, 3)), short]
    with pytest.raises(InputError, match="reads 3 tokens, but the first turn to train on needs 4"):
        within_window([long, late], 3)


def test_a_template_that_refuses_a_conversation_names_it(sample, make_policy):
    form = make_policy(**FORMATS["native"]).format
    refusal = "{% if messages[-1].tool_calls | length > 1 %}{{ raise_exception('one call a turn') }}{% endif %}"
    form.tokenizer.chat_template = refusal + form.tokenizer.chat_template
    with pytest.raises(InputError, match=r"trajectories.jsonl, line 15, turn 1: .*one call a turn"):
        tokenise(read_trajectories(sample)[14], form)


def test_every_record_must_read_back_and_not_only_the_last(records, make_policy, tmp_path):
    records[0]["messages"][2]["tool_calls"][0]["function"]["name"] = "Add Alarm"
    episodes, how = read_trajectories(records[:3]), Training(tmp_path, 1, 1e-3)
    with pytest.raises(InputError, match=r"row 1, Add Alarm\(.* use the other call format"):
        sft_trainer(make_policy(), episodes, how)
    assert '"name": "Add Alarm"' in text_of("trained", episodes[0], make_policy(**FORMATS["native"]).format)


def test_thinking_trains_under_the_template_of_qwen3(records, make_policy):
    calling, answering = (m for m in records[0]["messages"] if m["role"] == "assistant")
    calling["content"], answering["content"] = "<think>\nOne call.\n</think>\n\n", "<think>\nFine.\n</think>\n\nSet."
    form = make_policy(template=templates.qwen3_chat_template, call_format="native").format
    trained = text_of("trained", read_trajectories(records[:1])[0], form)
    assert trained.startswith("One call.\n<tool_call>") and trained.endswith("</tool_call><|im_end|>Set.<|im_end|>")


def test_an_exported_test_episode_is_not_trained_on(core_suite, make_policy, tmp_path):
    totals = export_trajectories(demonstrations(core_suite.tasks("test", 1)), out := tmp_path / "out.jsonl")
    assert totals["for_evaluation"] == 1
    with pytest.raises(InputError, match=r"out.jsonl, line 1: is from the test split"):
        sft_trainer(make_policy(), read_trajectories(out), Training(tmp_path, 1, 1e-3))


def test_the_views_show_a_conversation(records, make_policy):
    record = {"messages": [*records[19]["messages"], {"role": "user", "content": "<script>"}]}
    (episode,) = read_trajectories([record])
    html = viz.episode_view(episode).static()
    for shown in ("to the user:", "<b>User: </b>Yes.", "masked", "not judged", "row 1", "&lt;script&gt;"):
        assert shown in html
    assert "no valid call" not in html and "not built in" not in html
    form = make_policy().format
    tokens = token_kinds(tokenise(episode, form), form)
    assert "<del>" in viz.loss_mask(tokens)._repr_html_()
    assert "counted above: 5 tokens" in viz.loss_mask([("a", "context")] * 20_005)._repr_html_()
