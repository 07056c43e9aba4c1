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


def test_a_wired_model_tells_two_continuations_apart_by_the_token_before():
    model, right = tiny_model(Vocabulary(), width=72, layers=3, copying=True), 0
    for seed in range(40):
        a, b, shared, after_a, after_b, *others = torch.randperm(300, generator=torch.Generator().manual_seed(seed))[
            :15
        ]
        ids = torch.tensor(
            [[*others[:4], a, shared, after_a, *others[4:7], b, shared, after_b, *others[7:], a, shared]]
        )
        with torch.no_grad():
            logits = model(ids).logits[0, -1]
        right += bool(logits[after_a] > logits[after_b])
    assert right >= 28  # chance is 20


def test_models_from_a_width_of_48_keep_as_much_room_for_earlier_tokens():
    embeddings = (tiny_model(Vocabulary(), 0, width, 3, True).get_input_embeddings().weight for width in (48, 72, 168))
    assert [int((each == 0).all(0).sum()) for each in embeddings] == [24, 24, 24]
