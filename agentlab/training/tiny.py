"""A model of under a million parameters, with a tokenizer made for one suite, to train from scratch offline."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch.nn.functional import normalize
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.harness.threads import by_team, prompts, threads
from agentlab.planner.compact import CompactFormat

END = "<|end|>"
# The space gives a goal's first word the token that it has everywhere else.
TEMPLATE = "{% for message in messages %} {{ message.content }}\n{% endfor %}"
HEAD_WIDTH = 24
DIGIT_PAIRS = [" ".join(f"{n:02}{n:02}" for n in range(100))] * 100  # often enough for each to become a token
# A package, one or two digits, a word, a mark, or white space.
SCREEN_WORD = r" \[[\w.]+\]| ?\d\d?| ?\p{L}[\p{L}_-]*| ?[^\s\p{L}\d]|\s"
ROPE_THETA = 1e6  # so that most of a head's dimensions hardly turn within a context, and can match by content
ROOM = 12  # dimensions for each earlier token, so that all models from a width of 48 are wired alike
TOKEN_NORM = 4.0
QUIET = 0.1  # what is not wired starts with this share of its output
FIRM = 4.0  # queries and keys are normalised, so larger weights change nothing but how fast updates wear them away


def tiny_tokenizer(
    episodes: Sequence[Episode], vocabulary: int | None = None, single_digits: bool = False
) -> PreTrainedTokenizerFast:
    """Byte-level BPE, trained on the episodes as the compact format writes them.

    For tool calls it has 800 tokens at most, and single digits. For screens it has 1,300, any two digits are one
    token, and a label has the same tokens at the start of a line, quoted or not, as after a space. `single_digits`
    gives the first kind for any episodes.
    """
    screens = not single_digits and any(episode.interface != "tools" for episode in episodes)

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

    With `copying` its attention is wired to copy from the start, as `wire_copying` describes.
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


@torch.no_grad()
def wire_copying(model: Any) -> None:
    """Two heads of layer 0 fetch the two tokens before each position. Heads above it look for the present token there.

    In layer 1, one finds what followed it and one what came second. In layer 2, one finds what followed the last two
    tokens. Every head above layer 0 passes on the token that it attends to, so it has only to learn where to look.

    On a screen only a few tokens of each row are trained, and from random weights a model would spend most of its
    training discovering how to copy. The wiring knows nothing of tasks, screens or tokens, and training may undo it.

    The residual stream starts as [the token | room for the token before | room for the one before that | a constant].
    """
    width, size, heads = model.config.hidden_size, model.config.head_dim, model.config.num_attention_heads
    room = min(ROOM, width // 4)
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
