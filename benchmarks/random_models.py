"""Random weights in the Qwen3 architecture and a tokenizer for them, so that a benchmark needs no download."""

import json
from typing import Any

import grpo_workload as work
import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen3Config
from trl.chat_template_utils import qwen2_5_chat_template

from agentlab.tasks import load_suite
from agentlab.training import demonstrations

QWEN3_4B = {
    "vocab_size": 151_936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
}
SMALL = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
}
SHAPES = {"random-4b": QWEN3_4B, "random-4b-shallow": QWEN3_4B | {"num_hidden_layers": 4}, "random-small": SMALL}
START, END = "<|im_start|>", "<|im_end|>"


def random_model(name: str, dtype: torch.dtype, device: torch.device) -> tuple[Any, Any]:
    """The same weights at every call with the same arguments, and their tokenizer."""
    tokenizer = _tokenizer()
    config = Qwen3Config(
        **{"vocab_size": len(tokenizer), **SHAPES[name]},
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    with device:
        return AutoModelForCausalLM.from_config(config, dtype=dtype), tokenizer


def _tokenizer() -> PreTrainedTokenizerFast:
    """It knows the workload's words, so that its texts are about as long as under a published tokenizer."""
    episodes = demonstrations(load_suite("core").tasks("train", 40))
    texts = [
        qwen2_5_chat_template,
        work.HARNESS.instructions,
        *work.OPENINGS,
        *(json.dumps({"type": "function", "function": vars(tool)}) for tool in work.SameToolsPhone.tools),
        *(episode.goal for episode in episodes),
        *(f"{turn.reply.thought} {turn.told}" for episode in episodes for turn in episode.turns),
    ]
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(texts, min_frequency=1, special_tokens=[START, END], show_progress=False)
    pieces.add_tokens(["<tool_call>", "</tool_call>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(pieces.to_str()),
        eos_token=END,
        pad_token=END,
        chat_template=qwen2_5_chat_template,
    )
