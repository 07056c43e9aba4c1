import zlib

import numpy as np
import pytest

from agentlab.harness import Memory

SYNONYMS = {"puppy": "dog", "physician": "doctor"}


@pytest.fixture
def embed():
    """Sums of a fixed random vector for each word, in which synonyms are one word. `embed.seen` lists the texts."""

    def vector(word):
        word = word.strip(".,:?!").lower()
        return np.random.default_rng(zlib.crc32(SYNONYMS.get(word, word).encode())).standard_normal(128)

    def embed(texts):
        embed.seen += texts
        return [sum(map(vector, text.split()), np.zeros(128)) for text in texts]

    embed.seen = []
    return embed


@pytest.fixture(params=["keywords", "hybrid"])
def memory(request, embed):
    with Memory(embedder=embed if request.param == "hybrid" else None) as memory:
        yield memory


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory.db"
