from dataclasses import replace
from functools import partial
from random import Random

import pytest
import torch

from agentlab.harness import Harness, Rollout, run_episodes
from agentlab.planner.fast import attention, linears, sampler
from agentlab.planner.sampling import Request, sample
from agentlab.tasks import load_suite
from agentlab.training.rows import rows

RAMBLING = Harness(max_reply_tokens=7, max_malformed=4)


def outputs(episodes):
    return [[turn.reply.tokens.output for turn in episode.turns] for episode in episodes]


def worst_gap(policy, episodes, plain_logprobs):
    with torch.no_grad():
        gaps = [plain_logprobs(policy.model, row) - torch.tensor(row.logprobs) for e in episodes for row in rows(e)]
    return torch.cat(gaps).abs().max()


@pytest.fixture
def tasks(core_suite):
    """Unequal prompts, and a group of identical ones."""
    return core_suite.tasks("dev", 7) + [core_suite.task("send_note")] * 4


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen2", "gpt2", "mistral", "gemma3_text"])
def test_logprobs_are_the_models_own(make_policy, tasks, plain_logprobs, architecture, lora, monkeypatch):
    monkeypatch.setattr(linears, "WORTH_PACKING", 1500)  # some layers packed for oneDNN, some not
    policy = make_policy(architecture, lora)
    episodes = run_episodes(policy, tasks, RAMBLING, batch=5)
    assert policy.fast and min(len(episode.turns) for episode in episodes) > 1
    assert worst_gap(policy, episodes, plain_logprobs) < 1e-4


def as_published(model):
    """Round the frozen weights as a checkpoint in bfloat16 has them."""
    for name, parameter in model.named_parameters():
        if "lora" not in name:
            parameter.data = parameter.data.bfloat16().float()


@pytest.mark.parametrize("lora", [False, True, "top"])
@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
def test_narrowed_weights_compute_the_same(make_policy, tasks, plain_logprobs, architecture, lora, monkeypatch):
    monkeypatch.setattr(linears, "WORTH_PACKING", 1)
    policy = make_policy(architecture, lora)
    head = policy.model.get_output_embeddings()
    assert linears.narrowed(head) is None  # float16 would round these
    as_published(policy.model)
    assert linears.narrowed(head) or torch.backends.quantized.engine not in ("x86", "fbgemm")
    assert worst_gap(policy, run_episodes(policy, tasks, RAMBLING), plain_logprobs) < 1e-4


def test_a_narrowed_copy_does_not_outlive_a_change_of_a_frozen_weight(make_policy, tasks, plain_logprobs, monkeypatch):
    monkeypatch.setattr(linears, "WORTH_PACKING", 1)
    policy = make_policy(lora=True)
    as_published(policy.model)
    run_episodes(policy, tasks[:2], RAMBLING)
    policy.model.get_output_embeddings().weight.data.mul_(2)  # as merging an adapter does, without a new version
    assert worst_gap(policy, run_episodes(policy, tasks[:2], RAMBLING), plain_logprobs) < 1e-4


@pytest.mark.parametrize("temperature", [0, 0.2, 1])
def test_batching_guessing_and_the_plain_path_sample_the_same_tokens(make_policy, tasks, temperature):
    def play(batch, **options):
        return outputs(run_episodes(make_policy(temperature=temperature, **options), tasks, RAMBLING, batch=batch))

    alone = play(1, speculate=False)
    for other in (play(4), play(64), play(64, speculate=False), play(64, fast=False)):
        # Rounding can tip a draw that falls on the edge between two tokens.
        assert sum(map(list.__eq__, other, alone)) >= len(tasks) - 2


def test_right_guesses_save_passes(make_policy, tasks):
    def passes(speculate):
        policy, calls = make_policy(temperature=0, speculate=speculate), []
        policy.model.register_forward_hook(lambda *_: calls.append(1))
        policy.act([Rollout(tasks[0], RAMBLING).context()])  # an open episode keeps what the sampler has seen
        run_episodes(policy, tasks[:1] * 8, RAMBLING, batch=1)
        return len(calls)

    assert passes(True) < 0.8 * passes(False)


def test_no_token_is_computed_twice(make_policy, tasks):
    policy = make_policy(list_tools=True, speculate=False)
    episodes = run_episodes(policy, tasks, RAMBLING)
    lengths = [len(rows(episode)[0].ids) for episode in episodes]
    prefix = len(policy.format.encode(RAMBLING.instructions)) + 200  # the tool list has more tokens than that
    assert policy.sampler.tokens_run < sum(lengths) - prefix * (len(tasks) - 1)


def test_identical_episodes_cost_as_much_as_one(make_policy, tasks):
    one, many = make_policy(temperature=0, speculate=False), make_policy(temperature=0, speculate=False)
    run_episodes(one, tasks[:1], RAMBLING)
    run_episodes(many, tasks[:1] * 8, RAMBLING)
    assert many.sampler.tokens_run == one.sampler.tokens_run


def test_long_contexts_and_several_tool_sets(make_policy, tasks, plain_logprobs, monkeypatch):
    monkeypatch.setattr(sampler, "MAX_SEGMENT", 9)
    monkeypatch.setattr(sampler, "MAX_PASS", 20)
    monkeypatch.setattr(attention, "ALONE", 10)
    mixed = [replace(task, apps=task.apps[i % 2 :], goal=task.goal * 3) for i, task in enumerate(tasks)]
    policy = make_policy(list_tools=True)
    assert worst_gap(policy, run_episodes(policy, mixed, RAMBLING, batch=6), plain_logprobs) < 1e-4


def test_a_hundred_turns(make_policy, tasks, plain_logprobs):
    policy, endless = make_policy(), replace(tasks[0], solution=())
    harness = Harness(max_turns=100, max_reply_tokens=3, max_episode_tokens=999, max_malformed=999, max_repeats=999)
    episodes = run_episodes(policy, [endless] * 2, harness)
    assert [(len(e.turns), len(rows(e))) for e in episodes] == [(100, 1)] * 2
    assert worst_gap(policy, episodes, plain_logprobs) < 1e-3


@pytest.mark.parametrize("lora", [False, True])
def test_no_cache_outlives_a_weight_update_even_in_mid_episode(make_policy, tasks, plain_logprobs, lora):
    policy, rollout = make_policy(lora=lora), Rollout(tasks[0], RAMBLING)
    rollout.advance(policy.act([rollout.context()])[0])
    plain_logprobs(policy.model, rows(rollout.episode())[0]).sum().backward()
    torch.optim.AdamW([p for p in policy.model.parameters() if p.requires_grad], lr=0.05, fused=True).step()
    rollout.advance(policy.act([rollout.context()])[0])
    (row,), first = rows(rollout.episode()), len(rollout.turns[0].reply.tokens.output)
    gaps = (plain_logprobs(policy.model, row) - torch.tensor(row.logprobs)).abs()
    assert gaps[:first].max() > 0.1 and gaps[first:].max() < 1e-4


@pytest.mark.parametrize(("architecture", "reason"), [("gemma2", "softcap"), ("lfm2", "conv")])
def test_other_architectures_take_the_plain_path_and_say_so(make_policy, tasks, plain_logprobs, architecture, reason):
    with pytest.warns(UserWarning, match=f"plain path.*{reason}"):
        policy = make_policy(architecture)
    policy.model.generation_config.repetition_penalty = 3.0
    assert worst_gap(policy, run_episodes(policy, tasks[:4], RAMBLING), plain_logprobs) < 2e-3


def test_a_window_that_is_only_in_the_models_mask_takes_the_plain_path(make_policy):
    model = make_policy("gemma3_text").model
    model.model.layers[0].self_attn.sliding_window = None
    assert "does not pass its sliding window" in attention.why_not_fast(model, torch.float32)


@pytest.mark.parametrize("budget", [120_000, 400_000])
@pytest.mark.parametrize("families", [1, 2])
def test_the_cache_keeps_within_its_budget(make_policy, tasks, plain_logprobs, monkeypatch, budget, families):
    tasks = [replace(task, apps=task.apps[i % families :]) for i, task in enumerate(tasks * 3)]

    def play():
        policy, held = make_policy(), []
        hook = policy.model.register_forward_hook(
            lambda *_: held.append(sum(each.cache.bytes for each in policy.sampler._families.values()))
        )
        episodes = run_episodes(policy, tasks, RAMBLING)
        hook.remove()
        assert worst_gap(policy, episodes, plain_logprobs) < 1e-4
        return outputs(episodes), max(held)

    unbounded, needed = play()
    monkeypatch.setattr(sampler, "cache_budget", lambda _: budget)
    bounded, most = play()
    assert most <= budget < needed / 2
    assert sum(map(list.__eq__, bounded, unbounded)) >= len(tasks) - 2  # rounding can tip a draw


def test_the_last_long_episode_does_not_grow_the_slots_of_those_that_ended(make_policy):
    def held(count):
        own = make_policy().sampler
        requests = [Request(i, 0, [5, 6, 7 + i, 8], 1, frozenset(), Random(0)) for i in range(count)]
        own.advance(requests, partial(sample, temperature=0))
        for request in requests[1:]:
            own.release(request.handle)
        own.advance([Request(0, 0, [5, 6, 7, *[8] * 400], 1, frozenset(), Random(0))], partial(sample, temperature=0))
        return own._families[0].cache.bytes

    assert held(32) == held(2)


def test_an_episode_that_is_away_gives_up_the_only_slot(make_policy, tasks, plain_logprobs, monkeypatch):
    monkeypatch.setattr(sampler, "cache_budget", lambda _: 1)
    policy, rollouts = make_policy(), [Rollout(task, RAMBLING) for task in tasks[:2]]
    for rollout in rollouts * 2:
        rollout.advance(policy.act([rollout.context()])[0])
    assert worst_gap(policy, [rollout.episode() for rollout in rollouts], plain_logprobs) < 1e-4


def test_off_the_cpu_no_mask_goes_with_grouped_keys(monkeypatch):
    calls = []
    monkeypatch.setattr(attention, "scaled_dot_product_attention", lambda *given, **how: calls.append((given, how)))
    query, key = (torch.empty(1, heads, 5, 8, device="meta") for heads in (4, 2))
    attention.masked_attention(query, key, key, torch.empty(5, 5, device="meta"), 1.0)
    [(given, how)] = calls
    assert [each.shape[1] for each in given[:3]] == [4, 4, 4] and not how["enable_gqa"]


def test_bfloat16_stays_close(make_policy, tasks, plain_logprobs):
    policy = make_policy(lora=True, precision="bfloat16")
    episodes = run_episodes(policy, tasks[:4], RAMBLING)
    assert policy.fast and 0 < worst_gap(policy, episodes, plain_logprobs) < 0.3


def test_a_full_context_is_an_observation(make_policy, tasks):
    policy = make_policy()
    policy.window = 10
    (episode,) = run_episodes(policy, tasks[:1])
    assert episode.stop == "malformed" and "context is full" in episode.turns[0].observations[0].text
    assert rows(episode) == []


def test_episodes_with_many_different_prompts_share_their_passes(make_policy, plain_logprobs, monkeypatch):
    tasks = load_suite("full").tasks("dev", 8)

    def play(batch):
        policy, calls = make_policy(speculate=False), []
        hook = policy.model.register_forward_hook(lambda *_: calls.append(len(policy.sampler._families)))
        episodes = run_episodes(policy, tasks, replace(RAMBLING, skills=True), batch=batch)
        hook.remove()
        assert worst_gap(policy, episodes, plain_logprobs) < 1e-4
        return len(calls), max(calls)

    (alone, _), (pooled, caches) = play(1), play(8)
    monkeypatch.setattr(sampler, "SMALL_FAMILY", 0)
    apart, more_caches = play(8)
    assert max(pooled, apart) < alone / 2 and caches == 1 < more_caches
