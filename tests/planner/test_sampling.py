import random

import pytest
import torch
from transformers.generation import utils

from agentlab.planner.sampling import Request, sample


@pytest.fixture
def late_stop(monkeypatch):
    """The check that transformers uses on MPS. The events that it waits for exist only on a GPU."""

    class Event:
        def __init__(self, **_):
            self.record = self.synchronize = lambda: None

    monkeypatch.setattr(utils.DeferredStopCheck, "is_supported", staticmethod(lambda *_, **__: True))
    monkeypatch.setattr("torch.Event", Event)


def test_a_stop_that_is_noticed_a_step_late(make_policy, late_stop):
    policy, passes = make_policy(fast=False), []
    policy.model.register_forward_hook(lambda *_: passes.append(1))
    every_token = frozenset(range(len(policy.tokenizer)))
    request = Request(0, 0, [5, 6], 9, every_token, random.Random(0))
    policy.sampler.advance([request], policy.choose)
    assert (len(request.output), len(passes)) == (1, 2)


def test_a_finished_row_does_not_run_past_the_window(make_policy):
    policy = make_policy("gpt2", fast=False)
    table = policy.model.transformer.wpe
    table.weight.data = table.weight.data[:12]
    long, short = (Request(n, 0, [5] * n, 12 - n, frozenset({0}), random.Random(0)) for n in (10, 2))
    while waiting := [request for request in (long, short) if not request.done]:
        policy.sampler.advance(waiting, policy.choose)
    assert len(long.ids) == len(short.ids) == 12


def test_samples_follow_the_distribution():
    shares = torch.tensor([0.0, 0.6, 0.3, 0.1, 0.0])
    requests = [Request(i, 0, [], 1, frozenset(), random.Random(i)) for i in range(4000)]
    sample(requests, shares.log().expand(4000, -1), 1.0)
    counts = torch.tensor([request.output[0] for request in requests]).bincount(minlength=5)
    assert counts[0] == counts[4] == 0 and (counts / 4000 - shares).abs().max() < 0.03
