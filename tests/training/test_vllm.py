"""TRL's own vLLM integration, around a stand-in for the engine: a second copy of the model, which only TRL updates."""

from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM
from trl.generation import vllm_generation

from agentlab.errors import InputError
from agentlab.harness import Harness
from agentlab.planner import LocalPolicy
from agentlab.training import Collectors, Training, grpo_trainer, train, vllm

OPTIONS = {"harness": Harness(max_reply_tokens=24), "groups": 1, "group_size": 4}


class Engine:
    """As much of `vllm.LLM` as TRL calls."""

    def __init__(self, model, **_):
        self.model, self.replies = AutoModelForCausalLM.from_pretrained(model), 0
        runner = SimpleNamespace(model_runner=SimpleNamespace(model=self))
        self.llm_engine = SimpleNamespace(model_executor=SimpleNamespace(driver_worker=runner))

    def load_weights(self, named):
        for name, weight in named:
            self.model.get_parameter(name).data.copy_(weight)

    def reset_prefix_cache(self):
        pass

    def generate(self, prompts, sampling_params, use_tqdm):
        return [self._reply(prompt["prompt_token_ids"], sampling_params) for prompt in prompts]

    @torch.no_grad()
    def _reply(self, prompt, asked):
        assert (asked.n, asked.temperature, asked.top_p, asked.top_k, asked.repetition_penalty) == (1, 1, 1, 0, 1)
        ids, scores, self.replies = [], [], self.replies + 1
        while len(ids) < asked.max_tokens and not set(ids[-1:]) & set(asked.stop_token_ids):
            logprobs = self.model(torch.tensor([prompt + ids])).logits[0, -1].log_softmax(-1)
            ids.append(int(logprobs.exp().multinomial(1)))
            scores.append({ids[-1]: SimpleNamespace(logprob=float(logprobs[ids[-1]]), rank=1)})
        return SimpleNamespace(prompt_token_ids=prompt, outputs=[SimpleNamespace(token_ids=ids, logprobs=scores)])


@pytest.fixture
def tasks(core_suite):
    return [core_suite.task("switch_setting", 0, "train")]


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_the_engine_samples_with_each_steps_weights(half_learnt, tasks, tmp_path, monkeypatch, lora_rank):
    monkeypatch.setattr(vllm, "find_spec", lambda name: True)
    monkeypatch.setattr("os.environ", dict(vllm_generation.os.environ))  # TRL sets the ranks there
    for name, value in {
        "LLM": Engine,
        "SamplingParams": SimpleNamespace,
        "is_vllm_available": lambda **_: True,
    }.items():
        monkeypatch.setattr(vllm_generation, name, value, raising=False)
    policy = LocalPolicy.load(half_learnt, lora_rank=lora_rank, precision="float32")
    settings = Training(tmp_path, 3, 3e-3, trl={"use_vllm": True})
    trainer = grpo_trainer(policy, tasks, settings, advantages=lambda group: [1, -1, 1, -1], **OPTIONS)
    curve = train(trainer)
    assert curve["logprob_gap"].max() < 1e-3 and curve["grad_norm"].min() > 0
    assert trainer.vllm_generation.llm.replies >= 12 and policy.sampler.tokens_run == 0


def test_what_cannot_work_is_refused_before_training(half_learnt, tasks, tmp_path):
    policy, settings = LocalPolicy.load(half_learnt), Training(tmp_path, 1, 1e-3, trl={"use_vllm": True})
    with pytest.raises(InputError, match="needs vLLM and a GPU"):
        grpo_trainer(policy, tasks, settings, **OPTIONS)
    with pytest.raises(InputError, match="neither shard nor vLLM"):
        grpo_trainer(policy, tasks, settings, collectors=Collectors(1), **OPTIONS)
    with pytest.raises(InputError, match="two or more processes"):
        LocalPolicy.load(half_learnt, lora_rank=2, shard=True)
