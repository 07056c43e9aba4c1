import copy

import pytest
import torch

from agentlab.errors import InputError
from agentlab.training import Training, sft_trainer
from agentlab.training.trainer import MuonWithAdamW


def test_muon_steps_like_torchs_muon_and_adamw(make_policy):
    ours = make_policy().model
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    hidden = {name: p for name, p in theirs.named_parameters() if "proj" in name}
    rest = [p for name, p in theirs.named_parameters() if name not in hidden]
    optimizers = [
        MuonWithAdamW(ours, 1e-3),
        torch.optim.Muon(list(hidden.values()), 1e-3, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 1e-3, weight_decay=0),
    ]
    for _ in range(3):
        for one, two in zip(ours.parameters(), theirs.parameters(), strict=True):
            one.grad = torch.randn_like(one)
            two.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for before, one, two in zip(start.parameters(), ours.parameters(), theirs.parameters(), strict=True):
        assert (one - two).norm() < 0.05 * (two - before).norm()


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_accelerates_precision_gives_way_to_the_policys(
    make_policy, marked_demonstrations, tmp_path, monkeypatch, precision
):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", precision)
    trainer = sft_trainer(make_policy(), marked_demonstrations[:4], Training(tmp_path, 1, 1e-3))
    assert trainer.accelerator.mixed_precision == "no"
    with pytest.raises(InputError, match="fp16"):
        sft_trainer(make_policy(), marked_demonstrations[:4], Training(tmp_path, 1, 1e-3, trl={"fp16": True}))
