import re
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from notebook_cells import script, study

from agentlab.episode import Action
from agentlab.errors import InputError, RunError
from agentlab.experiments import Run, resolve
from agentlab.experiments.fingerprint import fingerprint
from agentlab.experiments.histories import best_records, latest_turns, log, question, questions, remember, words
from agentlab.experiments.histories.generator import START, count_tokens, size
from agentlab.experiments.histories.reading import KeptVectors
from agentlab.experiments.sweep.plan import plan_runs
from agentlab.experiments.sweep.spec import read_spec
from agentlab.harness import replay
from agentlab.harness.memory.words import query_terms
from agentlab.storage import read_episodes

CELLS = study("12")
MANY = [each for history in range(60) for each in questions("dev", history)]


def passes(asked, text):
    phone = asked.task.phone()
    phone.step(Action("answer", {"text": text}))
    return asked.task.verify(phone.evidence()).outcome == "success"


def answer(asked):
    return asked.task.solution[0].action.arguments["text"]


def smoke(folder, model="oracle", **parameters):
    return Run(resolve("smoke", model=model, split="dev", **parameters), folder, name="12_long_histories")


def test_version_1_stays_as_it_was():
    turns, asked = log("test", 0, 5000, 0.2), questions("test", 0)
    assert (
        fingerprint([list(map(str, turns)), [(each.task.goal, answer(each)) for each in asked]]) == "5a49ba75091d0b03"
    )


def test_a_longer_log_holds_a_shorter_one_and_each_has_its_length():
    shorter = {turn for each in questions("dev", 3) for turn in each.told}
    for length in (1000, 5000, 30_000):
        turns = log("dev", 3, length, 0.02)
        assert length - 40 < count_tokens("".join(f"{turn}\n" for turn in turns)) <= length
        assert shorter < set(turns) and turns == sorted(turns)
        shorter = set(turns)


def test_facts_are_spread_over_the_year_and_always_fit_the_shortest_log():
    days = [(each.told[0].time - START).days for each in MANY if len(each.told) == 1]
    assert np.histogram(days, 4, (0, 365))[0] / len(days) == pytest.approx([0.25] * 4, abs=0.06)
    assert max(sum(size(t) for each in MANY[i : i + 18] for t in each.told) for i in range(0, len(MANY), 18)) < 750


def test_dev_and_test_share_no_fact():
    other = {turn for history in range(60) for each in questions("test", history) for turn in each.told}
    assert not other & {turn for each in MANY for turn in each.told}


def test_most_questions_avoid_the_words_of_their_fact():
    nouns = [subject.noun for subject in (*words.ATTRIBUTES, *words.EVENTS)]
    repeats = [any(noun in each.task.goal for noun in nouns) for each in MANY]
    assert repeats == [not each.paraphrased for each in MANY] and 0.15 < np.mean(repeats) < 0.35
    assert not any(set(query_terms(a.asks)) & set(query_terms(" ".join(a.values))) for a in words.ATTRIBUTES)


def test_near_misses_never_state_a_fact_of_the_user():
    asked = questions("dev", 1)
    filler = set(log("dev", 1, 30_000, 1.0)) - {turn for each in asked for turn in each.told}
    for noun, value in (pair for each in asked for pair in each.values):
        about = [turn.text for turn in filler if re.search(rf"\b{noun}\b", turn.text)]
        assert about and not any(value in text for text in about)
        assert not any(re.search(rf"\bmy (new )?{noun} is", text, re.I) for text in about)


def test_the_answer_is_what_the_log_says():
    for each in MANY:
        template, told = each.task.template, each.told
        if template == "earlier":
            day = date.fromisoformat(each.task.goal[-11:-1])
            assert told[0].time.date() < day < told[1].time.date()
        assert list(told) == sorted(told) and answer(each) in str(told[-1 if template == "changed" else 0])


def test_the_verifier_takes_the_answer_and_no_rival():
    for each in MANY[:90]:
        assert passes(each, f"It is {answer(each)}.") and not passes(each, "I do not know.")
        assert not passes(each, each.task.goal)
        if len(each.told) > 1:
            assert not passes(each, " ".join(turn.text for turn in each.told))
    when = next(each for each in MANY if each.task.template == "when")
    day = when.told[0].time
    assert passes(when, f"On {day:%B} {day.day}.") and passes(when, f"{day.day} {day:%b %Y}")
    assert not any(passes(when, text) for text in (f"{day:%B}", f"2024-{day:%m-%d}", f"{day:%F} or 2026-01-01"))


def test_both_arms_stay_within_the_window():
    turns = log("dev", 0, 6000, 0.02)
    latest = latest_turns(turns, 1000)
    assert 960 < count_tokens(latest.text) <= 1000 and latest.turns == set(turns[-len(latest.turns) :])
    with remember(turns, None) as memory:
        assert {record.superseded_by for record in memory.records(history=True)} == {None}
        assert 900 < count_tokens(best_records(memory, "today, yesterday or last week", 1000).text) <= 1000
        assert len(best_records(memory, "today, yesterday or last week", 1000, 3).turns) == 3


def test_no_text_is_embedded_twice_and_a_broken_embedder_is_refused(tmp_path):
    seen = []

    def embed(texts):
        seen.extend(texts)
        return [[len(text), 1.0] for text in texts]

    first = KeptVectors(embed, tmp_path)(["a", "bb", "a"])
    second = KeptVectors(embed, tmp_path)(["ccc", "bb"])
    assert seen == ["a", "bb", "ccc"] and (first[1] == second[1]).all() and (first[0] == first[2]).all()
    with pytest.raises(RunError, match="different texts one vector"):
        KeptVectors(embed, tmp_path)(["x", "y", "z"])


def test_an_endpoint_reads_and_the_results_replay_resume_and_are_drawn(mock, tmp_path):
    asked = {each.task.goal: each for each in questions("dev", 1000)}

    def reader(body):
        prompt = body["messages"][-1]["content"]
        each = asked[re.search("Question: (.*)", prompt)[1]]
        return mock.says(answer(each) if all(turn.text in prompt for turn in each.needed) else "<b>No idea</b>")

    mock.usual, folder = reader, tmp_path / "histories"
    results = CELLS.record_histories(smoke(folder, f"{mock.url}#mock", seed=1), lengths="1k, 20K")
    rows, sent = results.episodes, len(mock.requests)
    assert (rows["success"] == rows["evidence"]).all() and not any("tools" in body for body in mock.requests)
    rates = rows.groupby("arm")["evidence"].mean()
    assert rates["truncated_1k"] == 1 and rates["no_history"] == 0 and rates["truncated_20k"] < 0.3
    assert rows.groupby("arm")["task_seed"].agg(tuple).nunique() == 1 and results.manifest["suite"] == "histories@2"
    for episode in read_episodes(folder / "sample.jsonl"):
        assert replay(question(episode.task_seed).task, episode).verdict == episode.verdict
    again = CELLS.record_histories(smoke(folder, f"{mock.url}#mock", seed=1), lengths=[1000, 20_000])
    assert again.episodes.equals(rows) and len(mock.requests) == sent

    assert "  > <b>No idea</b>" in CELLS.example(results)  # plain text, which the notebook prints
    ablation = CELLS.histories_ablation(results)
    assert len(CELLS.length_figure(ablation, CELLS.described(results)).axes) == 6
    assert ablation.table().loc["Accuracy (%)", "Truncated at 1k"].startswith("100.0")
    assert f"{rates['memory_20k']:.1%} against {rates['truncated_20k']:.1%}" in repr(CELLS.conclusion(ablation))
    assert "A short history barely changes" in script("findings").findings(tmp_path)
    with pytest.raises(InputError, match="no column evidence"):
        CELLS.histories_ablation(replace(results, episodes=rows.drop(columns="evidence")))


def test_an_edit_to_an_arms_cell_is_played_anew(tmp_path):
    def evidence(cells):
        run = Run(resolve("smoke", model="oracle", split="dev"), tmp_path / "out", tmp_path / "cache")
        return cells.record_histories(run, lengths="1k").episodes.groupby("arm")["evidence"].mean()["truncated_1k"]

    cells = study("12")
    assert evidence(cells) == 1
    edited = "def from_the_end(turns, goals, window): return [(latest_turns([], window),) * 2 for _ in goals]"
    exec(edited, cells.from_the_end.__globals__)
    assert evidence(cells) == 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"lengths": "2k,10k"}, "must hold the shortest"),
        ({"lengths": "10k,1k"}, "from fewer tokens to more"),
        ({"lengths": "1k,long"}, "parameter lengths = 'long'"),
        ({"lengths": "1k,500M"}, "less than or equal to 10000000"),
        ({"lengths": []}, "parameter lengths"),
        ({"near_misses": 2}, "parameter near_misses"),
        ({"recalled": 0}, "parameter recalled"),
    ],
)
def test_bad_parameters_are_refused_before_any_work(tmp_path, parameters, message):
    with pytest.raises(InputError, match=message):
        CELLS.record_histories(smoke(tmp_path), **parameters)
    assert not list(tmp_path.iterdir())


def test_the_sweep_plans_five_seeds_on_the_test_split(tmp_path):
    runs = plan_runs(read_spec(Path(__file__).parents[2] / "notebooks/sweeps/histories.yaml"), tmp_path)
    assert [(run.seed, run.config["split"], run.config["compute"]) for run in runs] == [
        (n, "test", True) for n in range(5)
    ]
