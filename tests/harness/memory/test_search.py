import json
import runpy
import subprocess
import sys
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentlab.errors import InputError, RunError
from agentlab.harness import Memory
from agentlab.harness.memory import embedding, search, store

ROOT = Path(__file__).parents[3]
LOCOMO = ROOT.parent / "shared" / "data" / "memory" / "locomo-first-five.json"
RECALL = runpy.run_path(str(ROOT / "benchmarks" / "memory_recall.py"))
DAY = datetime(2023, 5, 8, 9)
FACTS = [
    "My dog is called Biscuit",
    "I am allergic to peanuts",
    "The dentist is on Harbour Road, and takes bookings by phone on weekdays until five",
    "Order ZX-48213 was refunded",
    "Order ZX-48214 was refunded",
    "We met at the Café Zoë",
    "我把钥匙放在厨房的抽屉里",
    "妈妈的生日是三月五日",
    "我的猫叫咪咪，用iPhone拍了照",  # noqa: RUF001
    "東京のホテルを予約した",
    "मेरी किताब मेज़ पर है",
    "Loved the 🍕",
]
KEYWORD_QUERIES = {
    "BOOKING": 2,
    "zx-48213": 3,
    "cafe zoe": 5,
    "钥匙在哪里": 6,
    "妈妈什么时候过生日": 7,
    "猫": 8,
    "iphone": 8,
    "ホテル": 9,
    "किताब": 10,
    "🍕": 11,
}


def texts(records):
    return [record.text for record in records]


def apart(memory, *said, **fields):
    """Add each text in a sitting of its own."""
    return [memory.add(text, time=DAY + timedelta(hours=n), **fields) for n, text in enumerate(said)]


def test_a_keyword_finds_its_record_in_any_script(memory):
    memory.add_many({"text": text} for text in FACTS)
    assert {query: FACTS.index(memory.search(query)[0].text) for query in KEYWORD_QUERIES} == KEYWORD_QUERIES


def test_any_text_is_a_safe_query(memory):
    memory.add_many({"text": text} for text in FACTS)
    for query in (
        '"dog',
        "dog AND NOT",
        "NEAR(dog",
        "terms:dog*",
        "-dog ^",
        "dog\x00\ud800",
        "dog'; --",
        "dog " * 10**5,
    ):
        assert memory.search(query)[0].text == FACTS[0]
    assert memory.search("") == memory.search(" \n") == memory.search("dog", k=0) == []
    pieces = st.sampled_from(["31 feb ", "2023-13-45 ", "0月0日", "999 years ago ", "in may ", "٣ ", "OR ", '"', "½"])

    @settings(max_examples=60, deadline=None, database=None, derandomize=True)
    @given(st.lists(pieces | st.text(max_size=8)).map("".join))
    def check(query):
        found = memory.search(query, k=3)
        assert len(set(texts(found))) == len(found) <= 3

    check()


def test_meaning_finds_what_keywords_miss(embed):
    for embedder, expected in ((embed, [FACTS[0]]), (None, [])):
        memory = Memory(embedder=embedder)
        apart(memory, *FACTS)
        assert texts(memory.search("puppy", k=1)) == expected


def test_an_answer_is_found_by_its_question_but_not_across_a_pause():
    memory = Memory(embedder=None)
    memory.add("Ben: Bye", time=DAY - timedelta(hours=2))
    question = memory.add("Ana: Which instrument do you play?", time=DAY)
    memory.add("Likes tea", time=DAY, kind="user_model")
    answer = memory.add("Ben: The cello", time=DAY + timedelta(minutes=1))
    assert memory.search("instrument") == [question, answer]


def test_the_speaker_who_is_named_comes_first():
    memory = Memory(embedder=None)
    ana, ben = apart(memory, "Ana: Ben, I adopted a cat", "Ben: Ana, I adopted a dog")
    assert memory.search("What did Ana adopt?") == [ana, ben]
    assert memory.search("What did Ben adopt?") == [ben, ana]


@pytest.mark.parametrize(
    "when",
    [
        *("on 8 May 2023", "on May 8th, 2023", "the 8th of may", "2023-05-08", "in May", "May 2023", "in 2023"),
        *("2023年5月8日", "5月", "10 months ago"),
    ],
)
def test_a_date_in_the_query_finds_its_record(when):
    memory = Memory(embedder=None)
    records = [memory.add(f"Ran {n} km", time=DAY + timedelta(days)) for n, days in enumerate((-200, 0, 300))]
    assert memory.search("ran")[0] == records[2]
    assert memory.search(f"ran {when}", until=records[2].time)[0] == records[1]


def test_yesterday_is_counted_from_the_end_of_the_search():
    memory = Memory(embedder=None)
    records = [memory.add(f"Lunch number {n}", time=DAY + timedelta(n)) for n in range(5)]
    assert memory.search("lunch yesterday", until=records[3].time)[0] == records[2]


def test_recency_importance_and_filters():
    memory = Memory(embedder=None)
    old = memory.add("My gym is Atlas", time="2020-01-01", importance=0.7, kind="user_model")
    new = memory.add("My gym is Orion", time="2025-01-01", kind="long_term")
    assert memory.search("gym") == [old, new]
    assert memory.search("my current gym") == [new, old]
    assert memory.search("gym", since="2024-01-01") == memory.search("gym", kind="long_term") == [new]


def test_of_two_versions_the_later_comes_first_whatever_was_said_beside_it():
    memory = Memory(embedder=None)
    memory.add("I live in Paris", time="2020-01-01")
    later, _ = (memory.add(text, time="2024-01-01") for text in ("I live in Berlin", "My sister is Maria"))
    assert memory.search("Where do I live?")[0] == later


def test_repeats_do_not_crowd_out_another_record(memory):
    *_, other = apart(memory, *["The parcel is late"] * 20, "A parcel went to the neighbour at number nine")
    assert memory.search("parcel", k=2)[1] == other
    assert len(memory.search("parcel", k=1000)) == 21


def test_a_common_word_past_the_budget_still_finds_the_newest(monkeypatch, path):
    monkeypatch.setattr(search, "GLIMPSES", 50)
    monkeypatch.setattr(search, "MAX_MATCHES", 20)
    memory, other = Memory(path, embedder=None), Memory(path, user="other", embedder=None)
    own = other.add("walk")
    entries = ({"text": f"walk n{n} {'' if n % 10 else 'lake'}", "kind": "long_term", "time": DAY} for n in range(101))
    records = memory.add_many(entries)
    other.add("sit")
    assert sorted(record.id for record in memory.search("lake", k=99)) == [record.id for record in records[::10]]
    assert {record.id for record in memory.search("walk")} == {record.id for record in records[-5:]}
    assert memory.search("walk n3")[0] == records[3]
    assert other.search("walk")[0] == own


def test_an_index_that_grew_ranks_as_one_read_afresh(monkeypatch, path, embed):
    monkeypatch.setattr(search, "BLOCK", 4)
    memory, rng = Memory(path, embedder=embed), np.random.default_rng(0)
    for number in range(1, 31):
        text = " ".join(rng.choice(" ".join(FACTS[:4]).split(), 5))
        memory.add(text, time=DAY + timedelta(hours=int(rng.integers(6))), supersedes=() if number % 6 else number - 5)
        found = memory.search("dog order", k=30)
    assert found == Memory(path, embedder=embed).search("dog order", k=30)
    assert len(found) == 25


def test_records_written_without_this_model_are_embedded_once(path, embed):
    apart(Memory(path, embedder=None), *FACTS[:2])
    Memory(path, embedder=lambda texts: np.ones((len(texts), 128))).add(FACTS[2])
    for _ in range(2):
        assert Memory(path, embedder=embed).search("puppy")[0].text == FACTS[0]
    assert embed.seen == ["puppy", *FACTS[:3], "puppy"]


@pytest.mark.parametrize("result", [[[1.0], [2.0]], [[float("nan")]], [1.0], None, "text"])
def test_a_broken_embedder_stores_nothing(result):
    memory = Memory(embedder=lambda texts: result)
    with pytest.raises(InputError, match="one row of finite numbers for each text"):
        memory.add("text")
    assert memory.records() == []


def test_without_the_default_model_there_is_one_notice_and_keywords_work(monkeypatch):
    def load(name):
        raise RunError(f"{name}: the model hub cannot be reached (ConnectError). Try again")

    monkeypatch.setattr(embedding, "_load", load)
    monkeypatch.setattr(embedding, "_model", embedding.cache(embedding._model.__wrapped__))
    with pytest.warns(UserWarning, match="keywords alone.*hub cannot be reached") as notices:
        for memory in (Memory(), Memory()):
            apart(memory, *FACTS)
            assert texts(memory.search("peanut")) == [FACTS[1]]
    assert len(notices) == 1
    with pytest.raises(RunError, match="embedder my/model: the model hub cannot be reached"):
        Memory(embedder="my/model").add("text")


def test_no_torch_is_loaded_until_a_text_is_embedded():
    program = """
import sys
from agentlab.harness import Memory
assert Memory().search("x") == Memory().poll(0) == []
plain = Memory(embedder=None)
assert [plain.add("x")] == plain.search("x")
print("torch" in sys.modules or "transformers" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_a_model_folder_is_shared_and_leaves_the_random_state_alone(tmp_path):
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "dog", "cat"]
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(tmp_path)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(words), **shape), add_pooling_layer=False).save_pretrained(tmp_path)
    state, loads = torch.get_rng_state(), embedding._model.cache_info().misses
    batch = ["dog cat " * 400, "cat", "dog dog cat"]
    together = embedding.Embedder(tmp_path)(batch)
    alone = np.concatenate([embedding.Embedder(str(tmp_path))([text]) for text in batch])
    assert np.allclose(together, alone, atol=2e-3)
    assert embedding._model.cache_info().misses == loads + 1
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(InputError, match=r"embedder .*missing: not a model folder"):
        Memory(embedder=tmp_path / "missing").add("dog")


@pytest.fixture
def _default_model():
    with warnings.catch_warnings(action="ignore"):
        if embedding.Embedder(embedding.DEFAULT_MODEL)(["probe"]) is None:
            pytest.skip("the default model cannot be loaded")


@pytest.mark.usefixtures("_default_model")
def test_the_manuals_recipe_with_the_default_model_works(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "parts" / "memory.md").read_text(encoding="utf-8")
    recipe = page.split("downloads the embedding model -->\n```python\n")[1].split("```")[0]
    monkeypatch.chdir(tmp_path)
    exec(recipe, {})
    assert capsys.readouterr().out == "D1:3 Ana: We adopted a beagle called Biscuit\n"


@pytest.mark.usefixtures("_default_model")
def test_the_default_model_finds_paraphrases_and_does_not_drown_keywords(path):
    memory = Memory(path)
    for text in FACTS:
        memory.add(text, source="chat", time=DAY)
    queries = {"what is the name of our pet?": 0, "foods to avoid": 1, "where to get teeth fixed": 2, **KEYWORD_QUERIES}
    assert {query: FACTS.index(memory.search(query, k=10)[0].text) for query in queries} == queries


def test_the_benchmark_counts_recall_by_question():
    def session(number, *said):
        turns = [{"speaker": "Ana", "dia_id": f"D{number}:{n}", "text": text} for n, text in enumerate(said, start=1)]
        return {f"session_{number}": turns, f"session_{number}_date_time": f"1:56 pm on {number} May, 2023"}

    evidence = [(1, ["D1:1; D2:1"]), (4, ["D1:1"]), (3, []), (5, ["D2:1"])]
    sample = {
        "conversation": session(1, "I play the cello") | session(2, "And drums"),
        "qa": [{"question": "cello?", "category": category, "evidence": cited} for category, cited in evidence],
    }
    results = RECALL["measure"]([sample], embedder=None)
    assert results["all"] == {"questions": 2, "recall": 0.75, "strict": pytest.approx(1 / 3)}


@pytest.mark.skipif(not LOCOMO.is_file(), reason="the conversations are not part of the project")
def test_keywords_alone_keep_their_recall_on_held_out_conversations():
    assert RECALL["measure"](json.loads(LOCOMO.read_bytes())[2:], embedder=None)["all"]["recall"] > 0.72


def stream(memory, texts):
    """A minute apart, as a conversation would be, but in no order."""
    order = np.random.default_rng(0).permutation(len(texts))
    memory.add_many({"text": texts[i], "time": DAY + timedelta(minutes=n)} for n, i in enumerate(order))


@pytest.fixture
def long_history(embed, monkeypatch):
    for module in (search, store):
        monkeypatch.setattr(module, "LONG", 40)
    others = [f"the sister said that her dog is called n{number}" for number in range(60)]
    chatter = [f"w{number} w{number + 1000} w{number + 2000}" for number in range(400)]
    with Memory(embedder=embed) as memory:
        stream(memory, [*others, *chatter, "our puppy answers to Biscuit", *["the physician is Adler"] * 30])
        yield memory


def test_a_record_is_found_in_a_crowd_of_look_alikes_and_copies_are_no_crowd(long_history, monkeypatch):
    def found(query):
        return [record.text for record in long_history.search(query, 3)]

    assert "our puppy answers to Biscuit" in found("our dog is called")
    assert found("the doctor is")[0] == "the physician is Adler"
    monkeypatch.setattr(search, "CROWDED", 0)
    assert "our puppy answers to Biscuit" not in found("our dog is called")


def test_each_alternative_of_a_query_gets_a_place(long_history):
    first, second = long_history.search("Who came first, sister or doctor?", 2)
    assert "sister" in first.text and "physician" in second.text


def test_unrelated_neighbours_lend_a_record_nothing(long_history):
    long_history.search("dog")
    assert long_history._index.talk < 0.2
