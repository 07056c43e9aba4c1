"""A model of under a million parameters, with a tokenizer made for one suite, to train from scratch offline."""

from collections.abc import Iterator, Sequence

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.harness.harness import by_team, prompts, threads
from agentlab.planner.compact import CompactFormat
from agentlab.training.copying import ROPE_THETA, wire_copying

END = "<|end|>"
# The space gives a goal's first word the token that it has everywhere else.
TEMPLATE = "{% for message in messages %} {{ message.content }}\n{% endfor %}"
HEAD_WIDTH = 24
DIGIT_PAIRS = [" ".join(f"{n:02}{n:02}" for n in range(100))] * 100  # often enough for each to become a token
# A package, one or two digits, a word, a mark, or white space.
SCREEN_WORD = r" \[[\w.]+\]| ?\d\d?| ?\p{L}[\p{L}_-]*| ?[^\s\p{L}\d]|\s"


def tiny_tokenizer(episodes: Sequence[Episode], vocabulary: int | None = None) -> PreTrainedTokenizerFast:
    """Byte-level BPE, trained on the episodes as the compact format writes them.

    For tool calls it has 800 tokens at most, and single digits. For screens it has 1,300, any two digits are one
    token, and a label has the same tokens at the start of a line, quoted or not, as after a space.
    """
    screens = any(episode.interface != "tools" for episode in episodes)

    def texts() -> Iterator[str]:
        compact = CompactFormat(_bpe([], 0, screens), list_tools=False)
        for e in episodes:
            if by_team(e):  # each turn of a team has a context of its own
                for turn, (messages, tools) in zip(e.turns, prompts(e), strict=True):
                    yield compact.render(messages, tools) + compact.write(turn.reply, (), tools).removesuffix(END)
            for messages, tools, _ in threads(e):
                yield from compact.render(messages, tools).split(END)

    known = [*texts(), *DIGIT_PAIRS * screens]
    return _bpe(known, (1300 if screens else 800) if vocabulary is None else vocabulary, screens)


def _bpe(texts: list[str], vocabulary: int, screens: bool) -> PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    words = pre_tokenizers.Split(Regex(SCREEN_WORD), "isolated") if screens else pre_tokenizers.Digits(True)
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not screens)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence([words, as_bytes]), decoders.ByteLevel()
    if screens:
        spaced = [normalizers.Replace('\n"', '\n" '), normalizers.Replace(Regex(r"\n(?=[^\n])"), "\n ")]
        unspaced = [decoders.Replace("\n ", "\n"), decoders.Replace('\n" ', '\n"')]
        tokenizer.normalizer = normalizers.Sequence(spaced)
        tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), *unspaced])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary, special_tokens=[END], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    template = TEMPLATE.replace("%} {{", "%}{{") if screens else TEMPLATE
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END, pad_token=END, chat_template=template)


def tiny_model(
    tokenizer: PreTrainedTokenizerFast, seed: int = 0, width: int = 96, layers: int = 4, copying: bool = False
) -> Qwen3ForCausalLM:
    """Random weights in the Qwen3 architecture, whose normalised queries and keys learn to copy sooner than Llama's.

    With `copying` its attention is wired to copy from the start.
    """
    if width < HEAD_WIDTH or layers < 1 + copying:
        raise InputError(
            f"a tiny model must be {HEAD_WIDTH} wide or more, with {1 + copying} or more layers, not {width}x{layers}"
        )
    heads = max(width // HEAD_WIDTH, 1 + copying)
    config = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=heads,
        head_dim=HEAD_WIDTH,
        initializer_range=0.05,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=None,
        rope_parameters={"rope_type": "default", "rope_theta": ROPE_THETA if copying else 10_000.0},
    )
    torch.manual_seed(seed)
    model = Qwen3ForCausalLM(config)
    if copying:
        wire_copying(model)
    return model
