"""Small real models for the tests. Nothing here imports torch until a test asks for a model."""

import copy
import gc
import os
import re
import sys
import threading
from pathlib import Path
from types import ModuleType

import pytest

from agentlab import inputs
from agentlab.tasks import load_suite

BLOCK = re.compile(
    r"^(?:#+ (?P<heading>[^\n]*)|(?P<skip><!-- not run: [^\n]+ -->\n)?```python\n(?P<code>.*?)^```)", re.M | re.S
)
SHAPE = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
ARCHITECTURES = {
    "llama": {**SHAPE, "num_key_value_heads": 2},
    "qwen3": {**SHAPE, "num_key_value_heads": 2, "head_dim": 16},
    "qwen2": {**SHAPE, "num_key_value_heads": 4},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
    "mistral": {**SHAPE, "num_key_value_heads": 2, "sliding_window": 16},
    "gemma3_text": {
        **SHAPE,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "sliding_window": 16,
        "layer_types": ["sliding_attention", "full_attention"],
    },
    "gemma2": {**SHAPE, "num_key_value_heads": 2, "head_dim": 8, "sliding_window": 16},
    "granitemoehybrid": {
        **SHAPE,
        "layer_types": ["attention"] * 2,
        "num_local_experts": 0,
        "mamba_n_heads": 4,
        "position_embedding_type": "rope",
        "rope_theta": 5e5,
    },
    "qwen3_5_text": {
        **SHAPE,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "layer_types": ["linear_attention", "full_attention"],
        **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
    },
    "lfm2": {**SHAPE, "num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
}


def pytest_collection_modifyitems(items):
    """Files go to the workers in this order. With the slow ones first, no worker is left waiting at the end."""
    slow = (
        "test_wheel",
        "test_grpo",
        "test_collectors",
        "sweep/",
        "test_rounds",
        "test_browser",
        "test_served",
        "test_team_studies",
    )
    items.sort(key=lambda item: not any(name in str(item.path) for name in slow))


def pytest_collection_finish():
    """Each trainer collects garbage as it starts, and would otherwise walk every imported module again."""
    gc.freeze()


def pytest_configure():
    """What a test patches into agentlab is no user's edit, and so changes no cache key."""
    inputs.LIBRARIES.append(os.path.dirname(__file__))


@pytest.fixture
def few_tasks(monkeypatch):
    """A run's tokenizer is made from 24 tasks and not from 1,000."""
    from agentlab.experiments import training_data

    tasks_for = training_data.train_tasks
    monkeypatch.setattr(
        training_data,
        "train_tasks",
        lambda suite, use, n, seed: tasks_for(suite, use, 24 if use == "tokenizer" else n, seed),
    )


@pytest.fixture(scope="session")
def core_suite():
    return load_suite("core")


@pytest.fixture
def private_endpoints(monkeypatch, tmp_path):
    """No key, proxy or cache of the user's, and no wait before a retry."""
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("agentlab.planner.endpoint.service.FIRST_WAIT", 0)


@pytest.fixture
def mock(private_endpoints):
    """An OpenAI-compatible server."""
    from mock_endpoint import Mock

    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def marked_demonstrations(core_suite):
    from agentlab.training import demonstrations, mark_errors

    tasks = core_suite.tasks("train", 200)
    return [mark_errors(e, task) for e, task in zip(demonstrations(tasks, mistake_rate=0.3), tasks, strict=True)]


@pytest.fixture(scope="session")
def _shared_tokenizer(marked_demonstrations):
    from agentlab.training.tiny import tiny_tokenizer

    return tiny_tokenizer(marked_demonstrations)


@pytest.fixture
def tokenizer(_shared_tokenizer):
    return copy.deepcopy(_shared_tokenizer)


@pytest.fixture
def make_policy(tokenizer):
    """A policy on seeded random weights. Its adapter, if any, is not zero, so that it matters."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    from agentlab.planner import LocalPolicy
    from agentlab.planner.models import with_lora

    def make(architecture="llama", lora=False, template=None, cls=LocalPolicy, **options):
        own = copy.deepcopy(tokenizer)
        if template:
            own.add_special_tokens({"eos_token": "<|im_end|>", "additional_special_tokens": ["<|im_start|>"]})
            own.chat_template = template
        ids = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), own.eos_token_id)
        shape = {**ARCHITECTURES[architecture], "max_position_embeddings": 16384, "initializer_range": 0.2}
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(architecture, vocab_size=len(own), **ids, **shape)
        )
        if lora:
            model = with_lora(model, 4, seed=0, frozen_layers=0.5 if lora == "top" else 0)
            for name, parameter in model.named_parameters():
                if "lora_B" in name:
                    torch.nn.init.normal_(parameter, std=0.1)
        return cls(model, own, **{"precision": "float32", "list_tools": False, **options})

    return make


@pytest.fixture
def plain_logprobs():
    """A row's log-probabilities from the model's own forward pass, with no agentlab code in between."""
    import torch

    def compute(model, row):
        logits = model(input_ids=torch.tensor([row.ids])).logits[0].float().log_softmax(-1)
        return torch.stack([logits[position - 1, row.ids[position]] for position in row.trained])

    return compute


@pytest.fixture
def take_gradient():
    import torch

    def take(model):
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        gradient = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in trained])
        model.zero_grad()
        return gradient

    return take


@pytest.fixture
def interrupt():
    """Train until a Ctrl-C arrives after so many steps."""
    from transformers import TrainerCallback

    from agentlab.training import train

    def run(trainer, after):
        class Interrupt(TrainerCallback):
            def on_step_begin(self, args, state, *_, **__):
                if state.global_step == after:
                    raise KeyboardInterrupt

        trainer.add_callback(Interrupt())
        with pytest.raises(KeyboardInterrupt):
            train(trainer)

    return run


@pytest.fixture
def run_page(mock, tmp_path, monkeypatch, capsys):
    """Runs a page's Python blocks in order in an empty folder, and gives the variables after each section.

    A block after `<!-- not run: REASON -->` is left out, and one that opens with `# NAME.py` is saved as that file. A
    mock stands in for the endpoint. A `print` that has a comment must print that.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))

    def run(page, replacements=None):
        text, heading, sections = page.read_text(encoding="utf-8"), "", {}
        for old, new in {"http://localhost:8000/v1": mock.url, **(replacements or {})}.items():
            text = text.replace(old, new)
        for block in BLOCK.finditer(text):
            heading, code = block["heading"] or heading, block["code"]
            if code and (name := re.match(r"# (\w+\.py)\n", code)):
                Path(name[1]).write_text(code, encoding="utf-8")
            if code and not block["skip"]:
                exec(compile(code, f"{page.name}, {heading}", "exec"), vars(notebook))
                printed = capsys.readouterr().out.splitlines()
                promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
                assert [line for line in printed if line in promised] == promised, printed
                sections[heading] = dict(vars(notebook))
        return sections

    return run
