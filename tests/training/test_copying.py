import pytest
import torch

from agentlab.training.tiny import tiny_model


class Vocabulary:
    eos_token_id = 0

    def __len__(self):
        return 300


@pytest.mark.parametrize(("copying", "copies"), [(True, True), (False, False)])
def test_only_a_wired_model_continues_a_repeat_before_any_training(copying, copies):
    model = tiny_model(Vocabulary(), width=72, layers=3, copying=copying)
    once = torch.randperm(300, generator=torch.Generator().manual_seed(0))[:40]
    with torch.no_grad():
        best = model(torch.cat([once, once])[None]).logits[0, 41:-1].topk(3).indices
    assert bool((best == once[2:, None]).any(1).float().mean() > 0.2) is copies  # chance is 0.01
