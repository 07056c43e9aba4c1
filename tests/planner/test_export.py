import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import chat_template_utils as templates

from agentlab.episode import Action, Context, Message, Reply
from agentlab.errors import InputError
from agentlab.planner import LocalPolicy, export_model
from agentlab.planner.chat import Chat
from agentlab.planner.models import with_lora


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
    chat, wanted = Chat("compact").prompt(Context(0, messages, tools, 1)).given, policy.format.render(messages, tools)
    assert AutoTokenizer.from_pretrained(twice).apply_chat_template(chat["messages"], tokenize=False) == wanted
    assert LocalPolicy.load(twice, fast=False).format.render(messages, tools) == wanted


def test_the_configuration_is_as_converters_read_it_and_loads_unchanged(make_policy, tmp_path):
    policy = make_policy("granitemoehybrid")
    folder = export_model(policy, tmp_path / "model")
    written = json.loads((folder / "config.json").read_text())
    assert (written["rope_theta"], written["layer_types"]) == (5e5, ["attention"] * 2)
    ids = torch.tensor([[5, 6, 7]])
    assert torch.equal(AutoModelForCausalLM.from_pretrained(folder)(ids).logits, policy.model(ids).logits)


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
