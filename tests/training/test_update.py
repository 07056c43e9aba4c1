import random

import pytest
import torch

from agentlab.training import tokenise
from agentlab.training.rows import Row, rows
from agentlab.training.update import Update, plant


def random_rows(seed, count=14):
    """Rows that branch off each other anywhere, with duplicates and rows that are prefixes of others."""
    rng, found = random.Random(seed), [tuple(range(1, 60))]
    for _ in range(count):
        stem = rng.choice(found)
        found.append(
            stem[: rng.randint(20, len(stem))] + tuple(rng.choices(range(1, 500), k=rng.choice([0, 0, 9, 70])))
        )
    return [Row(ids, tuple(sorted(rng.sample(range(12, len(ids)), 5)))) for ids in [*found, found[-1]]]


def check(policy, batch, pack_tokens, plain_logprobs, take_gradient, tolerance=1e-4):
    weights = torch.randn(sum(len(row.trained) for row in batch), generator=torch.Generator().manual_seed(0))
    wanted = torch.cat([plain_logprobs(policy.model, row) for row in batch])
    (wanted @ weights).backward()
    gradient, got = take_gradient(policy.model), torch.full_like(weights, torch.nan)

    def loss(logprobs, tokens):
        got[tokens] = logprobs.detach()
        return logprobs @ weights[tokens]

    Update(policy, batch, pack_tokens).backward(loss)
    assert (got - wanted).abs().max() < 10 * tolerance
    assert gradient.norm() > 0 and (take_gradient(policy.model) - gradient).norm() < tolerance * gradient.norm()


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("pack_tokens", [1, 150, 10_000])
@pytest.mark.parametrize("lora", [False, True, "top"])
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen2", "gpt2", "gemma3_text"])
def test_logprobs_and_gradients_are_the_models_own(
    make_policy, plain_logprobs, take_gradient, architecture, lora, pack_tokens
):
    policy = make_policy(architecture, lora)
    assert policy.fast
    check(policy, random_rows(pack_tokens), pack_tokens, plain_logprobs, take_gradient)


def test_real_episodes(make_policy, marked_demonstrations, plain_logprobs, take_gradient):
    policy = make_policy("qwen3", True, list_tools=True)
    batch = [row for episode in marked_demonstrations[:12] for row in rows(tokenise(episode, policy.format))]
    check(policy, batch, 400, plain_logprobs, take_gradient)


def test_rows_with_nothing_in_common(make_policy, plain_logprobs, take_gradient):
    check(make_policy(), [Row((i, 7, 8, 9), (1, 3)) for i in range(1, 6)], 7, plain_logprobs, take_gradient)


def test_with_gradient_checkpointing(make_policy, plain_logprobs, take_gradient):
    policy = make_policy("qwen3", True)
    policy.model.train().activation_checkpointing_enable()
    check(policy, random_rows(0), 150, plain_logprobs, take_gradient)


def test_bfloat16_stays_close(make_policy, plain_logprobs, take_gradient):
    check(make_policy("qwen3", True, precision="bfloat16"), random_rows(0), 150, plain_logprobs, take_gradient, 0.1)


@pytest.mark.filterwarnings("ignore:.*plain path")
@pytest.mark.parametrize("architecture", ["gemma2", "lfm2"])
def test_the_plain_path(make_policy, plain_logprobs, take_gradient, architecture):
    check(make_policy(architecture), random_rows(0), 300, plain_logprobs, take_gradient)


def test_the_prefix_runs_once_and_only_trained_positions_reach_the_head(make_policy):
    policy, ran, projected = make_policy(), [], []
    batch = [Row((*range(1, 201), *[300 + i] * 20), (210, 219)) for i in range(8)]
    policy.model.get_input_embeddings().register_forward_hook(lambda _, x, __: ran.append(x[0].numel()))
    policy.model.get_output_embeddings().register_forward_hook(lambda _, x, __: projected.append(x[0].shape[1]))
    Update(policy, batch, 50).backward(lambda logprobs, _: logprobs.sum())
    assert (sum(ran), sum(projected)) == (200 + 8 * 19, 16)


def test_frozen_layers_get_no_adapter(make_policy):
    trained = [name for name, p in make_policy(lora="top").model.named_parameters() if p.requires_grad]
    assert len(trained) == 14 and all(".layers.1." in name for name in trained)


def test_trees_keep_to_their_limit():
    _, trees = plant(batch := random_rows(3, count=60), 300)
    assert sorted(index for tree in trees for index in tree.rows) == list(range(len(batch)))
    assert len(trees) > 1 and max(len(tree.ids) for tree in trees) <= 300
