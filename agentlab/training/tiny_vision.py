"""A vision-language model of SmolVLM's design and under a million parameters, to train from scratch offline.

It sees 64 pixels a side, so it can learn layouts and cannot read.
"""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText, Idefics3Processor
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from agentlab.episode import Episode
from agentlab.planner.vision import VisionPolicy
from agentlab.training.tiny import END, tiny_model, tiny_tokenizer

SIDE, PATCH, MERGE = 64, 8, 2
TEMPLATE = (
    "{% for m in messages %}{% for p in m.content %}{{ ' ' + p.text if p.type == 'text' else '<image>' }}{% endfor %}"
    f"{END}{{% endfor %}}"
)


def tiny_vision_policy(episodes: Sequence[Episode], seed: int = 0, **options: Any) -> VisionPolicy:
    """With random weights, all of which train, and a tokenizer that is made for the episodes' words."""
    tokenizer = tiny_tokenizer(episodes, single_digits=True)
    images = Idefics3ImageProcessorPil(size={"longest_edge": 2 * SIDE}, max_image_size={"longest_edge": SIDE})
    processor = Idefics3Processor(
        images, tokenizer, image_seq_len=(SIDE // PATCH // MERGE) ** 2, chat_template=TEMPLATE
    )
    language = tiny_model(tokenizer, seed, copying=True)
    tower = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = AutoConfig.for_model(
        "idefics3",
        text_config=language.config.to_dict(),
        vision_config=tower | {"image_size": SIDE, "patch_size": PATCH},
        image_token_id=processor.image_token_id,
        scale_factor=MERGE,
        pad_token_id=None,
        tie_word_embeddings=True,
    )
    torch.manual_seed(seed)
    model = AutoModelForImageTextToText.from_config(config)
    model.get_decoder().load_state_dict(language.model.state_dict())
    defaults: dict[str, Any] = {"name": "tiny", "call_format": "mobile_use_compact", "precision": "float32"}
    return VisionPolicy(model, processor, **defaults | options)
