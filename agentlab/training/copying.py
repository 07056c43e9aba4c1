"""Initial weights with which a tiny model can copy from its context before any training.

On a screen only a few tokens of each row are trained, and from random weights a model would spend most of its training
discovering how to copy. The wiring knows nothing of tasks, screens or tokens, and training is free to undo it.

The residual stream starts as [the token | room for the token before it | a constant].
"""

from typing import Any

import torch
from torch.nn.functional import normalize

ROPE_THETA = 1e6  # so that most of a head's dimensions hardly turn within a context, and can match by content
TOKEN_NORM = 4.0
QUIET = 0.1  # what is not wired starts with this share of its output
FIRM = 4.0  # queries and keys are normalised, so larger weights change nothing but how fast updates wear them away


@torch.no_grad()
def wire_copying(model: Any) -> None:
    """The first head of layer 0 fetches the previous token, and that of layer 1 looks for the present token there.

    Every head above layer 0 passes on the token that it attends to, so it has only to learn where to look.
    """
    width, size, heads = model.config.hidden_size, model.config.head_dim, model.config.num_attention_heads
    previous = min(16, width // 3)
    token, layers = width - previous - 1, model.model.layers
    embedding = model.get_input_embeddings().weight.zero_()
    embedding[:, :token] = TOKEN_NORM * normalize(torch.randn(len(embedding), token))
    embedding[:, -1] = TOKEN_NORM / 2
    for layer in layers:
        layer.self_attn.o_proj.weight.mul_(QUIET)
        layer.mlp.down_proj.weight.mul_(QUIET)

    def carry(layer: int, head: int, source: int, target: int, count: int, strength: float) -> None:
        attention, own = layers[layer].self_attn, slice(head * size, (head + 1) * size)
        half = (strength * TOKEN_NORM * (token / count / width) ** 0.5) ** 0.5 * torch.eye(count)
        attention.v_proj.weight[own].zero_()[:count, source : source + count] = half
        attention.o_proj.weight[:, own].zero_()[target : target + count, :count] = half

    carry(0, 0, 0, token, previous, 0.8)
    count = min(size, token)
    for layer in range(1, len(layers)):
        for head in range(heads):
            start = head * count % (token - count + 1)
            carry(layer, head, start, start, count, 1.5)

    first, second = (layer.self_attn for layer in layers[:2])
    for projection in (first.q_proj, first.k_proj, second.q_proj, second.k_proj):
        projection.weight[:size] = 0
    # Rotary embedding turns dimension i with i + size / 2. A query turned back by one step peaks at the last position.
    angles, gains = model.model.rotary_emb.inv_freq[:3], FIRM * torch.tensor([1.3, 1.0, 0.8])
    fast = [*range(3), *range(size // 2, size // 2 + 3)]
    first.q_proj.weight[fast, -1] = torch.cat([gains * angles.cos(), -gains * angles.sin()])
    first.k_proj.weight[:3, -1] = gains
    slow = [i + half for i in reversed(range(size // 2)) for half in (0, size // 2)][:previous]
    second.q_proj.weight[slow, :previous] = second.k_proj.weight[slow, token:-1] = FIRM * torch.eye(previous)
    for attention, dimensions, sharpness in ((first, fast, 2.2), (second, slow, 1.6)):
        attention.q_norm.weight[dimensions] = attention.k_norm.weight[dimensions] = sharpness
