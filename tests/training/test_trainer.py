import copy

import torch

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
