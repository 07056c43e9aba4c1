"""Initial weights with which a tiny model can copy from its context before any training.

On a screen only a few tokens of each row are trained, and from random weights a model would spend most of its training
discovering how to copy. The wiring knows nothing of tasks, screens or tokens, and training is free to undo it.

The residual stream starts as [the token | room for the token before it | room for the one before that | a constant].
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
    """Two heads of layer 0 fetch the two tokens before each position. Heads above it look for the present token there.

    In layer 1, one finds what followed it and one what came second. In layer 2, one finds what followed the last two
    tokens. Every head above layer 0 passes on the token that it attends to, so it has only to learn where to look.
    """
    width, size, heads = model.config.hidden_size, model.config.head_dim, model.config.num_attention_heads
    room = min(16, width // 4)
    token, layers = width - 2 * room - 1, [layer.self_attn for layer in model.model.layers]
    back = (0, token, token + room)  # where the stream holds the token that is so many positions back
    embedding = model.get_input_embeddings().weight.zero_()
    embedding[:, :token] = TOKEN_NORM * normalize(torch.randn(len(embedding), token))
    embedding[:, -1] = TOKEN_NORM / 2
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.mul_(QUIET)
        layer.mlp.down_proj.weight.mul_(QUIET)

    def carry(layer: int, head: int, source: int, target: int, count: int, strength: float) -> None:
        attention, own = layers[layer], slice(head * size, (head + 1) * size)
        half = (strength * TOKEN_NORM * (token / count / width) ** 0.5) ** 0.5 * torch.eye(count)
        attention.v_proj.weight[own].zero_()[:count, source : source + count] = half
        attention.o_proj.weight[:, own].zero_()[target : target + count, :count] = half

    def cleared(layer: int, head: int, dimensions: list[int], sharpness: float) -> list[torch.Tensor]:
        attention = layers[layer]
        attention.q_norm.weight[dimensions] = attention.k_norm.weight[dimensions] = sharpness
        return [each.weight[head * size : (head + 1) * size].zero_() for each in (attention.q_proj, attention.k_proj)]

    # Rotary embedding turns dimension i with i + size / 2. A query turned back by n steps peaks n positions back.
    angles, gains = model.model.rotary_emb.inv_freq[:3], FIRM * torch.tensor([1.3, 1.0, 0.8])
    fast = [*range(3), *range(size // 2, size // 2 + 3)]
    for head, steps in enumerate((1, 2)):
        query, key = cleared(0, head, fast, 2.2)
        query[fast, -1] = torch.cat([gains * (steps * angles).cos(), -gains * (steps * angles).sin()])
        key[:3, -1] = gains
        carry(0, head, 0, back[steps], room, 0.8)

    slow = [i + half for i in reversed(range(size // 2)) for half in (0, size // 2)][:16]
    # For each head, the pairs (n, m): the token n back from here must be the token m back from where it looks.
    for (layer, head), pairs in {(1, 0): [(0, 1)], (1, 1): [(0, 2)], (2, 0): [(0, 1), (1, 2)]}.items():
        if layer < len(layers):
            count = min(room, len(slow) // len(pairs))
            query, key = cleared(layer, head, slow[: count * len(pairs)], 1.6)
            for number, (here, there) in enumerate(pairs):
                own = slow[number * count : (number + 1) * count]
                query[own, back[here] : back[here] + count] = FIRM * torch.eye(count)
                key[own, back[there] : back[there] + count] = FIRM * torch.eye(count)

    count = min(size, token)
    for layer in range(1, len(layers)):
        for head in range(heads):
            start = head * count % (token - count + 1)
            carry(layer, head, start, start, count, 1.5)
