import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.harness.harness import conversation
from agentlab.planner import LocalPolicy, load_policy
from agentlab.planner.models import pick_precision

FIXTURE = Path(__file__).parents[1] / "fixtures" / "checkpoint-v1" / "agentlab.json"


@pytest.fixture
def folder(make_policy, tmp_path):
    make_policy().save(tmp_path / "model")
    return tmp_path / "model"


def test_an_adapter_plays_the_same_after_saving(folder, core_suite, tmp_path):
    policy = LocalPolicy.load(folder, lora_rank=2, precision="float32", name="x")
    for parameter in (p for p in policy.model.parameters() if p.requires_grad):
        torch.nn.init.normal_(parameter, std=0.1)
    policy.save(tmp_path / "adapter")
    again = load_policy(str(tmp_path / "adapter"), precision="float32", name="x")
    tasks, harness = core_suite.tasks("dev", 3), Harness(max_reply_tokens=5)
    assert not again.format.list_tools
    assert run_episodes(again, tasks, harness) == run_episodes(policy, tasks, harness)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_settings_open(folder, encoding):
    (folder / "agentlab.json").write_text(FIXTURE.read_text(), encoding=encoding, newline="\r\n")
    assert LocalPolicy.load(folder).format.list_tools == "names"


@pytest.mark.parametrize(("version", "line"), [(1, "\nadd_alarm time\n"), (2, "\n> add_alarm time (24-hour time")])
def test_a_checkpoint_keeps_the_list_that_it_was_trained_on(folder, core_suite, version, line):
    (folder / "agentlab.json").write_text((FIXTURE.parents[1] / f"checkpoint-v{version}" / FIXTURE.name).read_text())
    LocalPolicy.load(folder).save(folder.with_name("again"))
    messages, tools = conversation("Help.", "Wake me", ()), core_suite.task("set_alarm").phone().tools
    assert line in LocalPolicy.load(folder.with_name("again")).format.render(messages, tools)


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format_version": 3}', "version 3"), ("{", "not valid JSON"), ("[]", "object")]
)
def test_bad_settings_name_the_file(folder, text, cause):
    (folder / "agentlab.json").write_text(text)
    with pytest.raises(InputError, match=f"agentlab.json: .*{cause}"):
        LocalPolicy.load(folder)


def test_pickled_weights_are_refused(folder):
    torch.save({}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors"):
        LocalPolicy.load(folder)
    (folder / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(folder)}))
    shutil.copy(folder / "pytorch_model.bin", folder / "adapter_model.bin")
    with pytest.raises(InputError, match="pickled"):
        LocalPolicy.load(folder)


def test_cut_off_weights_name_the_folder(folder):
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:999])
    with pytest.raises(InputError, match="model: cannot be loaded"):
        LocalPolicy.load(folder)


def test_a_model_without_its_tokenizer_is_refused(folder):
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(InputError, match=r"model: cannot be loaded.*tokenizer"):
        LocalPolicy.load(folder)


def test_a_missing_folder_is_not_looked_for_on_the_hub(tmp_path):
    with pytest.raises(InputError, match="not a model folder"):
        LocalPolicy.load(tmp_path / "nothing")


def test_an_unreachable_hub_offers_the_tiny_profile(tmp_path):
    with socket.socket() as closed:  # bound and not listening, so it refuses connections
        closed.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
            "NO_PROXY": "*",
        }
        command = [sys.executable, "-m", "agentlab", "eval", "--policy", "some/model"]
        done = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    assert done.returncode == 1 and "PROFILE=tiny" in done.stderr and "Traceback" not in done.stderr
    assert "Retrying" not in done.stderr


@pytest.mark.parametrize(("features", "dtype"), [({}, torch.float32), ({"avx512_bf16": True}, torch.bfloat16)])
def test_precision_follows_the_processor(monkeypatch, features, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert pick_precision("auto", torch.device("cpu")) == dtype
