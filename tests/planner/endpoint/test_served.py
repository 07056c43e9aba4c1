"""Exported checkpoints, and a real `transformers serve` on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from huggingface_hub import snapshot_download
from trl import chat_template_utils as templates

from agentlab.cli import main
from agentlab.episode import Context, Message, Reply, ToolSpec
from agentlab.errors import RunError
from agentlab.harness import Harness, run_episodes
from agentlab.planner import EndpointPolicy, LocalPolicy, export_model, oracle
from agentlab.storage import read_episodes
from agentlab.training import Training, sft_trainer, train

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOL_CALLS = templates.qwen3_instruct_2507_chat_template


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """It loads whichever model a request names."""
    log = tmp_path_factory.mktemp("serve") / "log"
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", "--host", "127.0.0.1", "--port", "0"]
    command += ["--device", "cpu", "--dtype", "float32"]
    alone = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with log.open("w") as file:
        process = subprocess.Popen(command, env=os.environ | alone, stdout=file, stderr=file, start_new_session=True)
    try:
        deadline = time.monotonic() + 300
        while not (found := re.search(r"running on (http://127\.0\.0\.1:\d+) ", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield f"{found[1]}/v1"
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # each model has a process of its own
        process.wait()


def taught(policy, tasks, folder, steps):
    """It learns these tasks by heart. Without thoughts, which this server drops from earlier turns that call a tool."""
    shown = run_episodes(oracle(), tasks)
    terse = [replace(e, turns=tuple(replace(t, reply=Reply(t.reply.actions)) for t in e.turns)) for e in shown]
    train(sft_trainer(policy, terse, Training(folder, steps, 2e-2), batch=len(tasks)))
    return policy


def test_smollm2_answers_as_it_does_in_process(server, ask):
    folder = snapshot_download(SMOL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    local = LocalPolicy.load(folder, temperature=0, precision="float32", fast=False)
    context = Context(0, (Message("system", ("Help.",)), Message("user", ("Hi",))), (ToolSpec("done", "", {}),), 3)
    [there], [here] = (
        p.act([context]) for p in (EndpointPolicy(server, folder, temperature=0, call_format="compact"), local)
    )
    assert there.text and there == replace(here, tokens=None)
    assert ask(EndpointPolicy(server, folder, max_tokens=2)).cost.output_tokens in (1, 2)  # it takes tool schemas too
    with pytest.raises(RunError, match="ends in /v1"):
        ask(EndpointPolicy(f"{server}/nowhere", folder))


def test_a_merged_adapter_scores_the_same_when_served(server, make_policy, core_suite, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("torch.cpu.get_capabilities", dict)  # float32 on any processor, as in the server
    policy = taught(make_policy("qwen3"), core_suite.tasks("test", 3), tmp_path, 70)
    policy.save(tmp_path / "base")
    policy = LocalPolicy.load(tmp_path / "base", lora_rank=4, precision="float32")
    taught(policy, core_suite.tasks("test", 4), tmp_path, 30).save(tmp_path / "adapter")
    model = str(tmp_path / "model")
    assert main(["export", str(tmp_path / "adapter"), "--out", model]) == 0
    capsys.readouterr()
    scores, played = [], []
    for name, flags in (("here", [model]), ("there", [server, "--model", model])):
        out = ["--out", str(tmp_path / name), "--json"]
        assert main(["eval", "--policy", *flags, "--episodes", "6", "--temperature", "0", *out]) == 0
        scores.append(json.loads(capsys.readouterr().out)["success_rate"])
        played.append(read_episodes(tmp_path / name / "episodes.jsonl"))
    policy.temperature = 0
    played.append(run_episodes(policy, core_suite.tasks("test", 6)))
    solved = [[[(t.reply.text, t.reply.cost.input_tokens) for t in e.turns] for e in p if e.success] for p in played]
    assert 0 < scores[0] == scores[1] < 1 and solved[0] == solved[1] == solved[2]
    assert max(map(len, solved[0])) > 1
    hot = EndpointPolicy(server, model, temperature=2)  # at 1, a model that knows four tasks by heart seldom varies
    sampled = run_episodes(hot, [core_suite.task("ask_number")] * 12, Harness(max_turns=1))
    assert len({episode.turns[0].reply.text for episode in sampled}) > 1


def test_a_native_checkpoint_returns_real_tool_calls(server, make_policy, core_suite, tmp_path):
    tasks, harness = core_suite.tasks("test", 2), Harness(max_reply_tokens=128, max_episode_tokens=1024)
    policy = taught(
        make_policy("qwen3", template=TOOL_CALLS, call_format="native", temperature=0), tasks, tmp_path, 100
    )
    served = EndpointPolicy(server, str(export_model(policy, tmp_path / "model")), temperature=0)
    there, here = (run_episodes(each, tasks, harness) for each in (served, policy))
    assert served.format.name == "native" and all(episode.success for episode in there + here)
    for mine, theirs in zip(*([turn.reply for e in found for turn in e.turns] for found in (here, there)), strict=True):
        assert (theirs.actions, theirs.cost.input_tokens) == (mine.actions, mine.cost.input_tokens)
    # The server turns down a call that was cut off, and that is the model's failure as it is in process.
    there, here = (run_episodes(each, tasks[:1], Harness(max_reply_tokens=20))[0] for each in (served, policy))
    assert there.turns[0].error == here.turns[0].error == "malformed"
