import json
import re
import shutil
from pathlib import Path

import pytest
import torch

from agentlab import cli
from agentlab.episode import Action, Reply
from agentlab.errors import InputError, RunError
from agentlab.experiments import read_results, score_bfcl
from agentlab.experiments.bfcl.questions import read_questions
from agentlab.experiments.bfcl.replies import put
from agentlab.experiments.bfcl.scoring import read_replies, settings_of
from agentlab.planner import EndpointPolicy, LocalPolicy
from agentlab.storage import read_episodes


def cooling(context):
    found = re.search(r"Cool it for (\d+)", context.messages[-1].parts[0])
    return f"[cool(minutes={found[1]})]" if found else "I cannot."


def test_results_pair_and_can_be_published(folder, writer, tmp_path, capsys):
    arms = {"before": writer(lambda _: "[cool(minutes=0)]"), "after": writer(cooling)}
    scores = score_bfcl(arms, folder, out=tmp_path / "out")
    row = scores.summary.set_index(["arm", "category"]).loc["after", "all"]
    assert (row.questions, row.accuracy) == (24, 21 / 24)
    assert (row.low, row.high) == pytest.approx((0.6900, 0.9566), abs=1e-4)
    assert "after, all: 87.5% correct" in repr(scores)
    results = read_results(tmp_path / "out")
    assert results.manifest["suite"] == "bfcl@2" and results.episodes["reason"].str.len().min() > 0
    assert results.episodes.query("arm == 'before' and template == 'multiple'")["right_function"].all()
    for name in ("episodes.csv", "manifest.json"):
        assert not re.search(f"secret|Apple|{re.escape(str(tmp_path))}", (tmp_path / "out" / name).read_text())
    assert cli.main(["compare", str(tmp_path / "out"), "--fixed-templates", "--json"]) == 0
    compared = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (compared["verdict"], compared["tasks"]) == ("better", 24)


def test_an_interrupted_run_asks_nothing_twice(folder, writer, tmp_path):
    def tiring(context):
        if len(first.seen) == 7:
            raise KeyboardInterrupt
        return cooling(context)

    first, second = writer(tiring), writer(cooling)
    with pytest.raises(KeyboardInterrupt):
        score_bfcl(first, folder, out=tmp_path / "out")
    assert len(first.released) == 7 + 16
    (tmp_path / "out/replies/writer/.7.jsonl.draft").write_text('{"format_ver')  # a write that was cut off
    resumed = score_bfcl(second, folder, out=tmp_path / "out")
    assert len(second.seen) == 17
    assert resumed.questions.equals(score_bfcl(writer(cooling), folder).questions)
    with pytest.raises(InputError, match="other inputs"):
        score_bfcl(second, folder, out=tmp_path / "out", max_tokens=9)


def test_stored_replies_of_version_1_open_and_are_left_alone(folder, writer, tmp_path):
    (tmp_path / "out/replies").mkdir(parents=True)
    stored = Path(shutil.copy(Path(__file__).with_name("replies_v1.jsonl"), tmp_path / "out/replies/writer.jsonl"))
    before = stored.read_bytes()
    with pytest.raises(InputError, match="other inputs"):
        score_bfcl(writer(cooling), folder / "BFCL_v4_parallel.json", out=tmp_path / "out")
    assert stored.read_bytes() == before
    assert {name: reply.text for name, reply in read_replies(stored).items()} == {"parallel_0": "> cool 2\n> cool 1"}


def test_a_question_is_an_episode_of_the_test_split(folder, writer, tmp_path):
    score_bfcl(writer(lambda _: "> cool 2\n> cool 1"), folder / "BFCL_v4_parallel.json", out=tmp_path / "out")
    ((episode,),) = map(read_episodes, tmp_path.glob("out/replies/writer/*.jsonl"))
    assert (episode.suite, episode.template, episode.split, episode.success) == ("bfcl@2", "parallel", "test", True)
    assert (episode.goal, [tool.name for tool in episode.tools]) == ("Cool for 1 and for 2.", ["cool"])


@pytest.mark.parametrize("value", ["{(1, 2): 3}", "0x" + "f" * 5000, "'\\ud83d'", "1e999"], ids=range(4))
def test_a_value_that_json_cannot_hold_is_wrong_and_stops_nothing(folder, writer, tmp_path, value):
    policy = writer(lambda _: f"[cool(minutes={value}), cool(minutes=1)]")
    row = score_bfcl(policy, folder / "BFCL_v4_parallel.json", out=tmp_path / "out").questions.iloc[0]
    assert (row.success, row.right_function) == (0, 1) and read_episodes(tmp_path / "out/replies/writer/0.jsonl")


def test_a_new_arm_joins_the_earlier_ones(folder, writer, tmp_path):
    first = score_bfcl({"1": writer(cooling)}, folder, out=tmp_path / "out").questions
    score_bfcl({"2": writer(lambda _: "No.")}, folder, out=tmp_path / "out")
    results = read_results(tmp_path / "out")
    assert results.episodes.groupby("arm")["success"].sum().to_dict() == {"1": 21, "2": 1}
    assert list(results.episodes["reason"][:24]) == list(first["reason"])
    assert list(results.manifest["config"]["arms"]) == ["1", "2"]


def test_a_finished_arm_does_not_answer_for_a_model_that_cannot_be_seen(folder, writer, tmp_path):
    score_bfcl(writer(cooling), folder, out=tmp_path / "out")
    with pytest.raises(InputError, match="nothing shows that this is the same model"):
        score_bfcl(writer(lambda _: "No."), folder, out=tmp_path / "out")


def test_an_endpoint_is_known_by_its_address_and_options(private_endpoints):
    here, there = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
    ways = [(here, {}), (there, {}), (here, {"max_tokens": 9}), (here, {"extra_body": {"top_k": 2}})]
    assert len({str(settings_of(EndpointPolicy(url, "model", **options), False)) for url, options in ways}) == 4


def test_other_questions_replace_nothing(folder, writer, tmp_path):
    score_bfcl({"first": writer(cooling)}, folder, out=tmp_path / "out")
    before = (tmp_path / "out/episodes.csv").read_bytes()
    with pytest.raises(InputError, match="other inputs"):
        score_bfcl({"fewer": writer(cooling)}, folder, out=tmp_path / "out", limit=3)
    edited = folder / "BFCL_v4_multiple.json"
    edited.write_text(edited.read_text().replace("Cool it for 3", "Chill it for 3"))
    with pytest.raises(InputError, match="other inputs"):
        score_bfcl({"edited": writer(cooling)}, folder, out=tmp_path / "out")
    assert (tmp_path / "out/episodes.csv").read_bytes() == before


def test_a_model_is_known_by_all_its_weights_and_its_template(folder, make_policy, tmp_path):
    options = {"limit": 1, "max_tokens": 1, "out": tmp_path / "out"}
    make_policy().save(tmp_path / "base")
    LocalPolicy.load(tmp_path / "base", lora_rank=2).save(tmp_path / "model")
    same, again, edited, prompted = (LocalPolicy.load(tmp_path / "model", fast=False) for _ in range(4))
    assert score_bfcl(same, folder, **options).questions.equals(score_bfcl(again, folder, **options).questions)
    assert same.sampler.tokens_run and not again.sampler.tokens_run
    with torch.no_grad():
        edited.model.get_input_embeddings().weight[-1, -1] += 1
    prompted.tokenizer.chat_template += " "
    for other in (edited, prompted):
        with pytest.raises(InputError, match="made with weights"):
            score_bfcl(other, folder, **options)


@pytest.mark.parametrize(
    ("category", "reply", "verdict"),
    [
        ("parallel", Reply(text="> cool 2\n> cool 1", problem="reply too long"), "no_call"),
        ("irrelevance", Reply(text="> cool 1", problem="reply too long"), "needless_call"),
        ("irrelevance", Reply(text="None fits, as", problem="reply too long"), "correct"),
        ("irrelevance", Reply(text="", problem="the model's context is full"), "no_call"),
    ],
)
def test_a_reply_that_was_cut_off_earns_nothing_by_it(folder, writer, category, reply, verdict):
    scores = score_bfcl(writer(lambda _: reply), folder / f"BFCL_v4_{category}.json")
    assert list(scores.questions["verdict"]) == [verdict]


def test_a_failure_of_the_service_is_no_verdict_and_is_asked_again(folder, writer, tmp_path):
    down = Reply(failure="503")
    flaky = writer(lambda context: down if "Who won" in context.messages[-1].parts[0] else cooling(context))
    total = score_bfcl(flaky, folder, out=tmp_path / "out").summary.iloc[-1]
    assert (total.questions, total.environment_errors) == (23, 1)
    total = score_bfcl(mended := writer(cooling), folder, out=tmp_path / "out").summary.iloc[-1]
    assert (total.questions, len(mended.seen)) == (24, 1)
    with pytest.raises(RunError, match="503"):
        score_bfcl(writer(lambda _: down), folder)


def test_native_calls_get_json_schemas_and_names_without_dots(folder, writer):
    policy = writer(lambda _: Reply((Action("oven_bake", {"dish": "apple pie", "minutes": 40}),)))
    scores = score_bfcl(policy, folder / "BFCL_v4_simple_python.json", native=True)
    (tool,) = policy.seen[0].tools
    assert (tool.name, tool.parameters["type"]) == ("oven_bake", "object")
    assert tool.parameters["properties"]["place"] == {"type": "array", "items": {"type": "number"}}
    assert list(scores.questions["verdict"]) == ["correct"]


def test_other_results_are_not_replaced(folder, writer, tmp_path):
    (tmp_path / "episodes.csv").write_text("mine")
    with pytest.raises(InputError, match="other inputs"):
        score_bfcl(writer(cooling), folder, out=tmp_path)


def test_models_read_the_same_tokens_with_or_without_a_tool_list(folder, make_policy, tmp_path):
    arms = {"listed": make_policy(list_tools=True), "unlisted": make_policy(list_tools=False)}
    options = {"limit": 2, "max_tokens": 3, "out": tmp_path / "out"}
    score_bfcl(arms, folder, **options)
    listed, unlisted = (
        [read_episodes(file)[0].turns[0].reply for file in sorted(tmp_path.glob(f"out/replies/{arm}/*.jsonl"))]
        for arm in arms
    )
    assert len(listed) == 2 and listed == unlisted
    with pytest.raises(InputError, match="made with weights"):
        score_bfcl({"listed": make_policy(lora=True)}, folder, **options)
    with pytest.raises(InputError, match="would not be shown"):
        score_bfcl(arms, folder, native=True)


def test_a_question_is_a_user_turn_of_the_models_own_chat_in_either_call_format(folder, make_policy):
    from trl.chat_template_utils import qwen2_5_chat_template

    messages, tools = put(read_questions([folder])[0], native=False)
    compact, native = (
        make_policy(template=qwen2_5_chat_template, call_format=name).format.render(messages, tools)
        for name in ("compact", "native")
    )
    assert compact == native and compact.count("<|im_start|>user\nFunctions:") == 3
    assert compact.endswith("<|im_end|>\n<|im_start|>assistant\n")


def test_the_command(folder, make_policy, tmp_path, capsys):
    make_policy().save(tmp_path / "model")
    words = ["bfcl", str(folder), "--policy", str(tmp_path / "model"), "--limit", "2", "--max-tokens", "2"]
    assert cli.main([*words, "--arms", "base", "--out", str(tmp_path / "out"), "--json"]) == 0
    value = json.loads(capsys.readouterr().out)
    assert (value["arm"], value["questions"], sum(value["verdicts"].values())) == ("base", 2, 2)
    assert str(tmp_path) not in (tmp_path / "out/manifest.json").read_text()
    for wrong in (["--arms", "a", "b"], ["--limit", "0"], ["--max-tokens", "2000000000"], ["--policy", "oracle"]):
        assert cli.main([*words, *wrong]) == 2
