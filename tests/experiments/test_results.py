import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from agentlab.errors import InputError
from agentlab.experiments import results
from agentlab.experiments.results import read_results, write_results
from agentlab.files import MAX_BYTES

FIXTURE = Path(__file__).parents[1] / "fixtures" / "results-v1"
HEADER = "arm,seed,template,task_seed,success,output_tokens,invalid_calls\n"
BARE = HEADER + "café,0,alarm,7,1,30,0\ncafé,0,alarm,8,,12,1\n"


def episodes(**columns):
    keys = {"arm": "a", "seed": 0, "template": "alarm", "task_seed": [7, 2**63 + 1]}
    return pd.DataFrame(keys | {"success": [True, None], "output_tokens": 30, "invalid_calls": 0} | columns)


def write(folder, table=None, **options):
    defaults = {"command": "agentlab run", "config": {}, "suite": "core@1", "seconds": 2.0}
    return write_results(folder, episodes() if table is None else table, **defaults | options)


def saved(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("path", [FIXTURE, FIXTURE / "episodes.csv"])
def test_format_1_stays_readable(path):
    found = read_results(path)
    assert (found.manifest["suite"], found.folder, len(found.episodes)) == ("core@1", FIXTURE, 60)
    assert found.episodes.loc[found.episodes["success"].isna(), "stop"].tolist() == ["environment_error"]
    assert found.curves["care"].to_dict("list") == {"step": [1, 2], "success": [0.5, 0.625]}


def test_what_is_written_reads_back(tmp_path):
    curve = pd.DataFrame({"step": [1, 2], "loss": [-1e-9, np.nan], "regime": ["low", "=high"]})
    table = episodes(held_out=[False, True], progress=[1 / 3, 1.234])
    found = write(tmp_path, table, curves={"sft": curve}, extra={"steps": np.int64(3), "loss": float("nan")})
    pd.testing.assert_frame_equal(found.episodes, table.assign(success=[1, np.nan], held_out=[0, 1]))
    pd.testing.assert_frame_equal(found.curves["sft"], curve)
    assert found.manifest.keys() >= {"format_version", "command", "config", "commit", "packages", "hardware"}
    assert (found.manifest["steps"], found.manifest["loss"]) == (3, None)
    assert "\na,0,alarm,7,1,30,0,0," in (tmp_path / "episodes.csv").read_text()


def test_text_stays_text(tmp_path):
    words = ["=1+1", "+a", "-b", "@c", "\t=d", "'e", "'=f", " g ", 'h,"i"\r\nj', "k;=l", "007", "1e-4", "NA", "None"]
    table = episodes(task_seed=range(len(words)), success=1, arm=words, note=words, code="007")
    found = write(tmp_path, table).episodes
    assert found["arm"].tolist() == found["note"].tolist() == words
    assert set(found["code"]) == {"007"}
    cells = pd.read_csv(tmp_path / "episodes.csv", dtype=str, keep_default_na=False).to_numpy().ravel()
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "\t"))]


def test_the_manifest_can_be_published(tmp_path):
    config = {
        "model": Path.home() / "my models" / "tiny",
        "hub": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "judge": {"OPENAI_API_KEY": "hunter2", "url": f"http://me:hunter2@{platform.node()}:8000/v1?key=hunter2"},
        "max_reply_tokens": 40,
    }
    command = f"HF_TOKEN=hunter2 agentlab eval --api-key hunter2 --out={tmp_path}/run --policy '/srv/my models/x'"
    manifest = write(tmp_path, config=config, command=command).manifest
    assert manifest["command"] == (
        "HF_TOKEN=<redacted> agentlab eval --api-key <redacted> --out=.../run --policy '.../x'"
    )
    judge = {"OPENAI_API_KEY": "<redacted>", "url": "http://localhost:8000/v1"}
    assert manifest["config"] == config | {"model": ".../tiny", "judge": judge}


def test_writing_does_not_load_torch(tmp_path):
    code = (
        "import sys; from agentlab.experiments.results import *; table = read_results(sys.argv[1]).episodes;"
        "write_results(sys.argv[2], table, command='', config={}, suite='', seconds=0); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, FIXTURE, tmp_path], text=True) == "False\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": episodes(success=[1, 2])}, "line 3: success is '2'"),
        ({"curves": {"../x": pd.DataFrame({"step": [1]})}}, "curve name"),
        ({"extra": {"suite": "other"}}, "may not replace the manifest's suite"),
    ],
)
def test_a_refused_write_leaves_the_old_result(tmp_path, options, message):
    write(tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        write(tmp_path, **options)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_new_episodes_never_lie_beside_the_curves_and_report_of_older_ones(tmp_path):
    write(tmp_path, curves={"rl": pd.DataFrame({"step": [1]})})
    (tmp_path / "report.html").touch()
    assert list(write(tmp_path).curves) == ["rl"] and (tmp_path / "report.html").exists()
    assert not write(tmp_path, episodes(arm="b")).curves and not (tmp_path / "report.html").exists()


def test_a_broken_write_leaves_no_manifest(tmp_path):
    write(tmp_path)
    (tmp_path / "curve_sft.csv").mkdir()
    with pytest.raises(OSError):
        write(tmp_path, curves={"sft": pd.DataFrame({"step": [1]})})
    assert sorted(file.name for file in tmp_path.iterdir()) == ["curve_sft.csv", "episodes.csv"]


@pytest.mark.parametrize(
    "content",
    [
        BARE.replace("\n", "\r\n").encode("utf-8-sig"),
        BARE.replace(",", "\t").encode("utf-16"),
        BARE.replace(",", ";").replace(";1;30", ";1,0;30").encode("cp1252"),
        "My results\n\n" + BARE.replace("task_seed", "Task Seed") + ",,,,,,\n",
        BARE.replace(",1,30", ",TRUE,30").replace(",,", ",NA,").replace(",", ", "),
    ],
)
def test_a_bare_table_reads_the_same_however_it_was_saved(tmp_path, content):
    found = read_results(saved(tmp_path, content))
    assert (found.manifest, found.curves, found.folder) == ({}, {}, None)
    expected = episodes(arm="café", task_seed=[7, 8], success=[1, np.nan], output_tokens=[30, 12], invalid_calls=[0, 1])
    pd.testing.assert_frame_equal(found.episodes, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the header lacks"),
        (HEADER, "no episodes"),
        (b"PK\3\4\xff", "not a text file"),
        (BARE.replace("success", "won"), "line 1: the header lacks the columns success$"),
        (BARE.replace("calls", "calls,seed"), "'seed' appears twice"),
        (BARE + "\na,0,alarm,9,0.5,1,0\n", "line 5: success is '0.5', but must be 0, 1, or empty"),
        (BARE + "a,0,alarm,1.2E+18,1,1,0\n", "line 4: task_seed"),
        (BARE + "a,0,,9,1,1,0\n", "line 4: template"),
        (BARE + "a,0,alarm,9,1,-1,0\n", "line 4: output_tokens"),
        (BARE + 'a,0,alarm,9,1,"1,200",0\n', "line 4: .* thousands separator"),
        (BARE + "a,0,alarm,9", "line 4: 4 cells, but the header has 7"),
        (BARE + 'a,0,"alarm,9,1,1,0\n', "line 4: .* quotation mark"),
    ],
)
def test_bad_tables_name_the_file_line_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_results(saved(tmp_path, content))


def test_missing_and_oversized_inputs(tmp_path):
    with pytest.raises(InputError, match=r"no episodes\.csv"):
        read_results(tmp_path)
    with pytest.raises(InputError, match="No such file"):
        read_results(tmp_path / "absent.csv")
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 200 MiB"):
        read_results(tmp_path / "big.csv")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (json.dumps({"format_version": results.FORMAT_VERSION + 1}), "newer than this agentlab reads"),
        ("[]", "needs a format_version"),
        ('{\n"format_version": ', "line 2: not valid JSON"),
    ],
)
def test_bad_manifests(tmp_path, manifest, message):
    shutil.copy(FIXTURE / "episodes.csv", tmp_path)
    (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(InputError, match=f"manifest.json.*{message}"):
        read_results(tmp_path)


@pytest.mark.parametrize(
    "content",
    [
        "step;success\n1;0,5\n",
        "step\tsuccess\n1\t0.5\n",
        "sep=;\nstep;success\n1;0.5\n",
        "Training curve,\n\nstep,success\n1,0.5\n",
        ",step,success\n0,1,0.5\n",
    ],
)
def test_a_curve_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "episodes.csv").write_bytes((FIXTURE / "episodes.csv").read_bytes())
    (tmp_path / "curve_rl.csv").write_text(content)
    assert read_results(tmp_path).curves["rl"].to_dict("list") == {"step": [1], "success": [0.5]}


@pytest.mark.parametrize("curve", [{"loss": [0.5, 1.5]}, {"note": ["a|b", "c;d", "e,f"]}, {"1": [2], "2": [3]}])
def test_no_row_of_a_curve_is_taken_for_its_header(tmp_path, curve):
    options = {"command": "", "config": {}, "suite": "core@1", "seconds": 0, "curves": {"rl": pd.DataFrame(curve)}}
    assert write_results(tmp_path, read_results(FIXTURE).episodes, **options).curves["rl"].to_dict("list") == curve


def test_a_split_is_one_split_however_it_is_typed(tmp_path):
    content = (FIXTURE / "episodes.csv").read_text().replace(",test,", ",Test,", 1).replace(",test,", ",test.,", 1)
    (tmp_path / "typed.csv").write_text(content)
    assert set(read_results(tmp_path / "typed.csv").episodes["split"]) == {"test"}
