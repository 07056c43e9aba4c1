"""Whether the fast path computes what the model's own forward pass does."""

from typing import Any

import torch

from agentlab.planner.attention import Unsupported, hooked
from agentlab.planner.cache import Segment, SharedCache


def why_not_fast(model: Any) -> str | None:
    """None if the fast path can serve the model. The configuration shows what a short probe cannot."""
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    if other := sorted(kinds - {"full_attention"}):
        return f"it has layers of type {', '.join(other)}"
    if not kinds and getattr(config, "sliding_window", None):
        return "its attention has a sliding window"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its positions depend on the length of the sequence"
    if not getattr(model, "_supports_attention_backend", False):
        return "its attention cannot be replaced"
    try:
        _probe(model, config)
    except (Unsupported, TypeError, AttributeError, ValueError, IndexError, RuntimeError) as error:
        return str(error).split("\n")[0]
    return None


@torch.no_grad()
def _probe(model: Any, config: Any) -> None:
    prefix, one, two = [5, 6, 7], [8, 9, 10], [11, 12]
    wanted = model(input_ids=torch.tensor([prefix + two], device=model.device), use_cache=False).logits[0, -1].float()
    with hooked(model):
        cache = SharedCache(model, prefix)
        if cache.layers != config.num_hidden_layers:
            raise Unsupported("some of its layers mix tokens by other means than attention")
        got = cache.extend([Segment(0, 3, 0, one, 0), Segment(1, 3, 0, two, 1)])
    rounding = 1e-3 if got.dtype == torch.float32 and model.dtype == torch.float32 else 0.1
    if got.shape[0] != 1 or not (got[0].float() - wanted).norm() <= rounding * wanted.norm():
        raise Unsupported("a probe gave other logits than its own forward pass")
