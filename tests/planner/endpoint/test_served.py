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
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import chat_template_utils as templates

from agentlab.cli import main
from agentlab.episode import Action, Context, Message, Reply, ToolSpec
from agentlab.errors import InputError, RunError
from agentlab.harness import Harness, run_episodes
from agentlab.planner import EndpointPolicy, LocalPolicy, export_model, oracle
from agentlab.planner.endpoint.chat import Chat
from agentlab.planner.models import with_lora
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


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_export_is_an_ordinary_model_with_the_adapter_in_it(make_policy, tmp_path, precision):
    make_policy().save(tmp_path / "base")
    policy = LocalPolicy.load(tmp_path / "base", precision="float32")
    ids = torch.tensor([[5, 6, 7]])
    before = policy.model(ids).logits
    policy.model = with_lora(policy.model, 4, seed=0)
    for name, parameter in policy.model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.1)
    folder = export_model(policy, tmp_path / "deep" / "model", precision=precision)
    (tmp_path / "base").rename(tmp_path / "gone")
    model, wanted = AutoModelForCausalLM.from_pretrained(folder), policy.model(ids).logits
    assert not list(folder.glob("adapter*")) and model.dtype == getattr(torch, precision)
    error, learnt = ((logits - wanted).abs().max() for logits in (model(ids).logits, before))
    assert error < (1e-4 if precision == "float32" else learnt / 5)


@pytest.mark.parametrize("list_tools", [True, False])
@pytest.mark.parametrize("template", [None, "qwen3_chat_template", "llama3_1_chat_template", "gemma_chat_template"])
def test_the_exported_template_gives_the_trained_prompt(make_policy, core_suite, tmp_path, template, list_tools):
    policy = make_policy(template=template and getattr(templates, template), list_tools=list_tools)
    policy.tokenizer.bos_token = policy.tokenizer.eos_token
    tools, batch = core_suite.task("set_alarm").phone().tools, Reply((Action("get_time"), Action("done")), "Go.")
    messages = (Message("system", ("Help.",)), Message("user", ('Say "{{ é }}"', "\n[home] ")))
    messages += (Message("assistant", reply=Reply(text="")), Message("user", ("error",)))
    messages += (Message("assistant", reply=batch), Message("tool", ("noon",)), Message("tool", ("done",)))
    twice = export_model(export_model(policy, tmp_path / "once"), tmp_path / "twice")
    chat, wanted = Chat("compact").request(Context(0, messages, tools, 1)), policy.format.render(messages, tools)
    assert AutoTokenizer.from_pretrained(twice).apply_chat_template(chat["messages"], tokenize=False) == wanted
    assert LocalPolicy.load(twice, fast=False).format.render(messages, tools) == wanted


def test_what_cannot_be_exported(make_policy, tmp_path):
    make_policy().save(tmp_path / "run" / "cache" / "sft-1")
    make_policy(template="{{ messages[-1].content }}").save(tmp_path / "deaf")
    make_policy(memory_vectors=2).save(tmp_path / "memory")
    causes = {"run": "cache/sft-1", "deaf": "drops the instr", "memory": "continuous memory", "no": "not a checkpoint"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            export_model(tmp_path / name, tmp_path / "out")
    with pytest.raises(InputError, match="already holds"):
        export_model(tmp_path / "deaf", tmp_path / "run")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["deaf", "memory", "run"]
