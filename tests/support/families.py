"""Stand-ins for the tokenizers of model families: the real chat template and control tokens, and one token a byte."""

import re
from pathlib import Path

import trl
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

TEMPLATES = Path(trl.__file__).with_name("chat_templates")
BAR = "\N{FULLWIDTH VERTICAL LINE}"
CONTROL = re.compile(rf"<[|{BAR}][^<>\s]+>|<\w+\|>|<\w+_of_\w+>|</assistant>")
# The tokenizer's end token, and then the others in the model's generation_config.json.
ENDS = {
    "deepseek": [f"<{BAR}end▁of▁sentence{BAR}>"],
    "diffusion_gemma": ["<eos>", "<turn|>", "<|tool_response>"],
    "gemma3": ["<eos>", "<end_of_turn>"],
    "gemma4": ["<eos>", "<turn|>", "<|tool_response>"],
    "glm": ["<|endoftext|>", "<|user|>", "<|observation|>"],
    "gptoss": ["<|return|>", "<|endoftext|>", "<|call|>"],
    "llama3": ["<|eot_id|>", "<|end_of_text|>", "<|eom_id|>"],
}


def family(name):
    """A tokenizer with the template that TRL ships under this name, and the ids that its model lists as its ends."""
    template = (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")
    ends = next((ends for start, ends in ENDS.items() if name.startswith(start)), ["<|endoftext|>"])
    bytewise = Tokenizer(models.BPE({c: i for i, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    bytewise.pre_tokenizer, bytewise.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    bytewise.add_special_tokens([*ends, "<|python_tag|>", *CONTROL.findall(template)])
    bytewise.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=bytewise, eos_token=ends[0], bos_token="<bos>", chat_template=template
    )
    return tokenizer, tokenizer.convert_tokens_to_ids(ends)
