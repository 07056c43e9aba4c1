"""A model of under a million parameters, with a tokenizer made for one suite, to train from scratch offline."""

from collections.abc import Iterator, Sequence

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from agentlab.episode import Episode
from agentlab.harness.harness import conversation, prompts
from agentlab.planner.compact import CompactFormat

END = "<|end|>"
# The space gives a goal's first word the token that it has everywhere else.
TEMPLATE = "{% for message in messages %} {{ message.content }}\n{% endfor %}"
HEAD_WIDTH = 24


def tiny_tokenizer(episodes: Sequence[Episode], vocabulary: int = 800) -> PreTrainedTokenizerFast:
    """Byte-level BPE with single digits, trained on the episodes as the compact format writes them."""

    def texts() -> Iterator[str]:
        compact = CompactFormat(_bpe([], 0), list_tools=False)
        for e in episodes:
            if any(turn.role != "agent" for turn in e.turns):  # each turn of a team has a context of its own
                for turn, (messages, tools) in zip(e.turns, prompts(e), strict=True):
                    yield compact.render(messages, tools) + compact.write(turn.reply, (), tools).removesuffix(END)
                continue
            yield from compact.render(conversation(e.instructions, e.goal, e.turns, e.screen), e.tools).split(END)

    return _bpe(list(texts()), vocabulary)


def _bpe(texts: list[str], vocabulary: int) -> PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    splitters = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(splitters), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary, special_tokens=[END], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END, pad_token=END, chat_template=TEMPLATE)


def tiny_model(tokenizer: PreTrainedTokenizerFast, seed: int = 0, width: int = 96, layers: int = 4) -> Qwen3ForCausalLM:
    """Random weights in the Qwen3 architecture, whose normalised queries and keys learn to copy sooner than Llama's."""
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // HEAD_WIDTH,
        num_key_value_heads=width // HEAD_WIDTH,
        head_dim=HEAD_WIDTH,
        initializer_range=0.05,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=None,
    )
    torch.manual_seed(seed)
    return Qwen3ForCausalLM(config)
