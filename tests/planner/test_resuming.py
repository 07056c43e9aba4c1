import pytest
import torch

from agentlab.harness import Harness, run_episodes
from agentlab.planner import resuming
from agentlab.planner.resuming import ResumingSampler, can_resume
from agentlab.training.rows import rows

pytestmark = pytest.mark.filterwarnings("ignore:.*plain path")
BUDGETS = {"max_turns": 5, "max_reply_tokens": 4, "max_malformed": 9, "max_repeats": 9}


@pytest.mark.parametrize("architecture", ["lfm2", "qwen3_5_text", "gemma2"])
@pytest.mark.parametrize("history", [None, 2])
def test_turns_resume_and_give_the_models_own_probabilities(
    make_policy, core_suite, plain_logprobs, architecture, history
):
    policy = make_policy(architecture, lora=True)
    played = run_episodes(policy, core_suite.tasks("dev", 3), Harness(**BUDGETS, max_history=history))
    found = [row for episode in played for row in rows(episode)]
    assert isinstance(policy.sampler, ResumingSampler) and len(found) == (9 if history else 3)
    assert policy.sampler.tokens_run < 1.5 * sum(len(row.ids) for row in found)
    for row in found:
        assert torch.allclose(plain_logprobs(policy.model, row), torch.tensor(row.logprobs), atol=1e-3)


def test_without_room_it_reads_again_and_writes_the_same(make_policy, core_suite, monkeypatch):
    tasks, (roomy, tight) = core_suite.tasks("dev", 2), (make_policy("lfm2") for _ in range(2))
    first = run_episodes(roomy, tasks, Harness(**BUDGETS))
    monkeypatch.setattr(resuming, "cache_budget", lambda _: 0)
    second = run_episodes(tight, tasks, Harness(**BUDGETS))
    assert [t.reply.text for e in first for t in e.turns] == [t.reply.text for e in second for t in e.turns]
    assert tight.sampler.tokens_run > 2 * roomy.sampler.tokens_run


def test_a_model_whose_cache_cannot_be_joined_is_found_out(make_policy, monkeypatch):
    model, joined = make_policy("lfm2").model, resuming._joined
    monkeypatch.setattr(resuming, "_joined", lambda caches: joined([caches[-1]] * len(caches)))
    assert not can_resume(model, torch.float32)
