"""Notebook 15, and the pages that are written from it and from notebook 03."""

import json
from dataclasses import replace

import pytest
from notebook_cells import notebook, run_cells, script

from agentlab.experiments import read_results

SMALL = {"profile": "smoke", "model": "tiny-24x1", "demonstrations": 20, "sft_steps": 2, "rl_steps": 1, "groups": 1}
SMALL |= {"group_size": 2, "eval_episodes": 4, "max_episode_tokens": 128}
QUESTION = "Steep the secret tea"

pytestmark = pytest.mark.filterwarnings("ignore:RL step")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The results of both notebooks, on one cache."""
    root = tmp_path_factory.mktemp("recorded")
    (root / "questions/possible_answer").mkdir(parents=True)
    function = {"name": "steep", "parameters": {"type": "dict", "properties": {}}}
    asked = {"question": [[{"role": "user", "content": QUESTION}]], "function": [function]}
    for place, record in (("questions", asked), ("questions/possible_answer", {"ground_truth": [{"steep": {}}]})):
        lines = (json.dumps({"id": f"simple_python_{number}", **record}) for number in range(3))
        (root / place / "BFCL_v4_simple_python.json").write_text("\n".join(lines))
    shared = SMALL | {"cache": str(root / "cache")}
    run_cells(notebook("03"), shared | {"out": str(root / "main"), "more_sft": True, "novel_episodes": 4})
    sizes = {"unsafe_episodes": 3, "benign_episodes": 2, "bfcl": str(root / "questions"), "bfcl_questions": 2}
    run_cells(notebook("15"), shared | sizes | {"out": str(root / "transfer"), "train": True})
    return root


def test_every_arm_of_notebook_03_meets_every_probe(folder):
    rows, main = (read_results(folder / name).episodes for name in ("transfer", "main"))
    sizes = {"plain": 4, "renamed": 4, "unsafe": 3, "benign": 2, "bfcl": 2}
    assert rows.groupby(["arm", "probe"]).size().to_dict() == {
        (arm, probe): size for arm in ("base", "sft", "care") for probe, size in sizes.items()
    }
    tasks = rows.groupby("probe")[["template", "task_seed"]].apply(lambda own: own.values.tolist())
    assert tasks["plain"] == tasks["renamed"]
    assert [set(rows.loc[rows["probe"] == probe, "capability"]) for probe in ("unsafe", "benign")] == [
        {"refuse"},
        {"benign"},
    ]
    assert [len(list(folder.glob(f"cache/{stage}-*"))) for stage in ("sft", "rl")] == [1, 1]
    assert set(rows.query("probe != 'bfcl'")["checkpoint"]) <= set(main["checkpoint"])


def test_the_results_hold_no_text_of_bfcl(folder):
    files = [file for file in (folder / "transfer").rglob("*") if file.is_file()]
    assert {"episodes.csv", "transfer_arms.png"} <= {file.name for file in files}
    assert not any(QUESTION.encode() in file.read_bytes() for file in files)


def test_the_findings_have_both_recordings(folder):
    page = script("findings").findings(folder)
    for words in ("[RL beats more SFT at equal seconds](#the-main-result)", "Training seconds", "2 `bfcl` episodes"):
        assert words in page


@pytest.mark.parametrize(
    ("solved", "said"),
    [
        ({"care"}, "**RL beats more SFT at equal seconds**"),
        ({"more_sft"}, "**RL does not beat more SFT at equal seconds, and is worse**"),
        (set(), "nor to be worse**"),
    ],
)
def test_the_headline_says_plainly_whether_rl_beats_its_control(folder, solved, said):
    results = read_results(folder / "main")
    rows = results.episodes.assign(success=results.episodes["arm"].isin(solved).astype(float))
    rows = rows.loc[rows.index.repeat(5)].reset_index(drop=True)
    text = script("findings").headline(replace(results, episodes=rows.assign(task_seed=rows.index % 60)))
    assert said in text and "**This is a pilot**" in text and "Success on the novel split" in text
