"""Bring finished work into the repository.

record.py OUT      a finished sweep's results, or the outputs of notebooks 01 to 03 from a finished `agentlab run`
record.py          the saved outputs of the notebooks that take a few minutes at most
record.py 07 12    those of these notebooks alone

Each also writes docs/findings.md and the README's headline, which is that of the sweep `main`, as is its figure.
Another processor or precision rounds differently, and so gives another draw of the same experiment.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat

from agentlab.experiments import read_results
from agentlab.experiments.notebook import execute_notebook
from agentlab.experiments.profiles import PROFILES
from agentlab.experiments.results import Results, sample_rows, whole_episodes
from agentlab.storage import write_episodes
from agentlab.viz import compute_figure

ROOT = Path(__file__).resolve().parents[1]
RECORDED = ROOT / "data" / "results"
LIVE_WIDGET = "application/vnd.jupyter.widget-view+json"  # dies with its kernel; the static form beside it stays
SWEEP_SAMPLE = 30  # templates times arms, which keeps a recording to a few megabytes
UNDER_WAY = re.compile(r".*: \d+/\d+, .*(left|so far)\n?")  # progress, of which the last line is enough
FIRST_FIGURE = "04"  # those before it are the main job


def record_run(out: Path, results: Results) -> None:
    if results.manifest["config"]["profile"] != "laptop":
        sys.exit(f"{out}: record a run of the laptop profile")
    for file in (out / "notebooks").glob("*.ipynb"):
        keep_outputs(file)


def record_sweep(out: Path, results: Results) -> None:
    """Under the folder's name. The sample is of the first seed, and is chosen again now that the arms are together.

    In a recording's name a hyphen comes only before a profile, so any other becomes an underscore.
    """
    sweep = results.manifest["sweep"]
    if len(sweep["runs"]) < sweep["planned"]:
        sys.exit(f"{out}: only {len(sweep['runs'])} of {sweep['planned']} runs have finished")
    curves = (f"curve_{name}.csv" for name in results.curves if name != "sft" or "rl" not in results.curves)
    recording = re.sub(rf"-(?!({'|'.join(PROFILES)})$)", "_", out.resolve().name)
    target = _copy(out, recording, ("episodes.csv", *curves, "manifest.json"))
    if recording == "main":
        compute_figure(results).savefig(ROOT / "docs" / "main.png", dpi=150)
    if "probe" in results.episodes:  # one task is in several probes, and BFCL's questions are not ours to publish
        return
    first = results.episodes[results.episodes["seed"] == results.episodes["seed"].iloc[0]]
    rows = sample_rows(first, templates=max(1, SWEEP_SAMPLE // first["arm"].nunique()))
    write_episodes(target / "sample.jsonl", whole_episodes(results, rows).values())


def _copy(out: Path, name: str, patterns: tuple[str, ...]) -> Path:
    target = RECORDED / name
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for file in (file for pattern in patterns for file in out.glob(pattern)):
        shutil.copyfile(file, target / file.name)
    return target


def keep_outputs(file: Path) -> None:
    executed = {cell.id: cell for cell in nbformat.read(file, 4).cells}
    notebook = nbformat.read(ROOT / "notebooks" / file.name, 4)
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        if cell.source != executed[cell.id].source:
            sys.exit(f"{file.name}: cell {cell.id} has changed since the run")
        cell.execution_count = count
        cell.outputs = [each for each in executed[cell.id].outputs if not UNDER_WAY.fullmatch(each.get("text", ""))]
        for output in cell.outputs:
            output.get("data", {}).pop(LIVE_WIDGET, None)
            if "execution_count" in output:
                output.execution_count = count
    nbformat.write(notebook, ROOT / "notebooks" / file.name)


def redraw(numbers: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for source in sorted((ROOT / "notebooks").glob("*.ipynb")):
            if source.name >= FIRST_FIGURE and (not numbers or source.name[:2] in numbers):
                execute_notebook(source, Path(folder, source.name), {}, cwd=ROOT)
                keep_outputs(Path(folder, source.name))


if __name__ == "__main__":
    from findings import write_pages

    if all(re.fullmatch(r"\d\d", word) for word in sys.argv[1:]):
        redraw(sys.argv[1:])
    else:
        found = read_results(given := Path(sys.argv[1]))
        (record_sweep if "sweep" in found.manifest else record_run)(given, found)
    write_pages()
