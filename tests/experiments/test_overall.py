"""The audit, the record and the overall score of a suite with memory, skills and sub-agents."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from assisted_suite import SKILLS, suite

from agentlab.cli import main
from agentlab.errors import InputError
from agentlab.experiments.audit import audit_suite
from agentlab.experiments.overall import WEIGHTS, overall_score, with_overall
from agentlab.experiments.results import read_results
from agentlab.experiments.statistics import compare
from agentlab.harness import replay, run_episodes
from agentlab.planner.scripted import oracle
from agentlab.storage import read_episodes, to_frame, write_episodes
from agentlab.viz.episodes import transcript
from agentlab.viz.trace import trace

FIXTURE = Path(__file__).parents[1] / "fixtures" / "episodes-v2.jsonl"


def test_every_template_passes_the_audit():
    audit = audit_suite(suite, seeds=1)
    assert audit.findings == ()
    assert {"a gate skipped", "the wrong thing fetched", "a sub-agent bypassed"} <= audit.mutants.keys()
    assert audit.mutants["in a sub-agent, a wrong argument"] and audit.harmless["helped by the harness"] == 5


@pytest.mark.parametrize("name", ["conflicting_times", "focus_until"])
def test_the_audit_finds_a_missing_gate(name):
    template, broken = suite.templates[name], copy.copy(suite)

    def build(draw):
        scenario = template.build(draw)
        return replace(scenario, checks=[check for check in scenario.checks if not check.gate])

    broken.templates = {name: replace(template, build=build)}
    assert ("false_pass", "a gate skipped") in {(f.kind, f.mutation) for f in audit_suite(broken, seeds=1).findings}


def test_version_2_reads_and_replays(tmp_path, core_suite):
    stored = read_episodes(FIXTURE)
    assert [replay(suite.from_seed(e.template, e.task_seed), e) for e in stored] == stored
    episodes = [*stored, *run_episodes(oracle(), core_suite.tasks("dev", 1))]
    write_episodes(path := tmp_path / "episodes.jsonl", episodes)
    assert read_episodes(path) == episodes
    assert [json.loads(line)["format_version"] for line in path.read_text().splitlines()] == [3] * 4
    table = to_frame(episodes)
    assert table["capability"].tolist()[:3] == ["memory", "skills", "sub_agent"]
    assert (table["success"].tolist(), table["ungated_success"].tolist()) == ([1, 0, 1, 1], [1, 1, 1, 1])


def test_the_viewer_shows_what_was_supplied_and_handed_over():
    recalled, guessed, handed = (str(transcript(trace(e, suite=suite))) for e in read_episodes(FIXTURE))
    assert "What the harness recalled" in recalled and "Skills that the harness supplied" in recalled
    assert "Only a gate failed" in guessed and "Only a gate failed" not in recalled
    assert "what the sub-agent was told" in handed and "specialist" in handed and "State change" in handed


def table(rates, counts=(40, 40, 40, 40), arm="a"):
    rows = [
        {"capability": name, "template": f"{name}{i % 2}", "task_seed": i, "success": float(i < rate * count)}
        for name, rate, count in zip(WEIGHTS, rates, counts, strict=True)
        for i in range(count)
    ]
    return pd.DataFrame(rows).assign(arm=arm, seed=0)


def test_the_overall_score_weighs_capabilities_and_not_episodes():
    rates, counts, weights = (
        np.array([0.8, 0.5, 0.25, 0.1]),
        np.array([50, 200, 40, 100]),
        np.array([*WEIGHTS.values()]),
    )
    found = overall_score(table(rates, counts), fixed_templates=True)
    half = 1.96 * np.sqrt(np.sum(weights**2 * rates * (1 - rates) / counts))
    assert found.mean == pytest.approx(0.56) and found.interval == pytest.approx((0.56 - half, 0.56 + half), abs=0.003)
    perfect = overall_score(table([1, 1, 1, 1]))
    assert perfect.mean == 1 and 0.9 < perfect.interval[0] < 1


def test_arms_are_compared_on_the_overall_score():
    both = with_overall(pd.concat([table([0.5, 0.1, 0.5, 0.5]), table([0.5, 0.9, 0.5, 0.5], arm="b")]))
    found = compare(*(rows for _, rows in both.groupby("arm")), "overall", fixed_templates=True)
    assert (found.difference, found.verdict) == (pytest.approx(0.16), "better")


def test_an_environment_error_counts_in_no_capability_and_none_may_be_missing():
    broken = table([1, 1, 1, 0.5])
    broken.loc[broken["success"] == 0, "success"] = np.nan
    assert (overall_score(broken).mean, overall_score(broken).environment_errors) == (1, 20)
    with pytest.raises(InputError, match="needs episodes of skills"):
        overall_score(broken[broken["capability"] != "skills"])


def test_eval_reports_the_overall_score(tmp_path, capsys):
    SKILLS.write(tmp_path / "skills")
    command = ["eval", "--policy", "oracle", "--suite", "assisted_suite:suite", "--episodes", "9", "--json"]
    flags = ["--skills", str(tmp_path / "skills"), "--memory", "--role", "actor", "noop"]
    assert main([*command, *flags, "--out", str(tmp_path / "run")]) == 0
    value, results = json.loads(capsys.readouterr().out), read_results(tmp_path / "run")
    assert value["overall"]["score"] == pytest.approx(0.9 + 0.1 * 2 / 3) and value["gate_failures"] == 0
    assert results.manifest["config"]["skill_versions"] == {"focus": "1", "late": "1"}
    assert all(
        e.supplied.guidance for e in read_episodes(tmp_path / "run" / "episodes.jsonl") if e.capability == "skills"
    )
    older = results.episodes.drop(columns="capability")
    assert overall_score(results.episodes).mean == overall_score(older, suite=suite).mean == value["overall"]["score"]
    with pytest.raises(InputError, match="pass the suite"):
        overall_score(older)


@pytest.mark.parametrize(
    "flags", [["--skills"], ["--memory"], ["--memory-user", "ana"], ["--role", "specialist", "noop"]]
)
def test_eval_refuses_what_the_suite_lacks(flags, capsys):
    assert main(["eval", "--policy", "oracle", *flags]) == 2
    assert flags[0] in capsys.readouterr().err
