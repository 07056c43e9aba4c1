"""Copy a finished `agentlab run` into the repository: its results, the README's figure and the notebooks' outputs."""

import shutil
import sys
from pathlib import Path

import nbformat

from agentlab.experiments import read_results
from agentlab.viz import success_figure

ROOT = Path(__file__).resolve().parents[1]
LIVE_WIDGET = "application/vnd.jupyter.widget-view+json"  # dies with its kernel; the static form beside it stays


def main(out: Path) -> None:
    results = read_results(out)
    if results.manifest["config"]["profile"] != "laptop" or results.manifest["resumed"]:
        sys.exit(f"{out}: record an unbroken run of the laptop profile into a new folder, so that its time is whole")
    target = ROOT / "data" / "results" / "main"
    target.mkdir(parents=True, exist_ok=True)
    for pattern in ("episodes.csv", "curve_*.csv", "sample.jsonl", "manifest.json"):
        for file in out.glob(pattern):
            shutil.copyfile(file, target / file.name)
    success_figure(results).savefig(ROOT / "docs" / "main.png", dpi=150)
    for file in (out / "notebooks").glob("*.ipynb"):
        executed = {cell.id: cell for cell in nbformat.read(file, 4).cells}
        notebook = nbformat.read(ROOT / "notebooks" / file.name, 4)
        for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
            if cell.source != executed[cell.id].source:
                sys.exit(f"{file.name}: cell {cell.id} has changed since the run")
            cell.outputs, cell.execution_count = executed[cell.id].outputs, count
            for output in cell.outputs:
                output.get("data", {}).pop(LIVE_WIDGET, None)
                if "execution_count" in output:
                    output.execution_count = count
        nbformat.write(notebook, ROOT / "notebooks" / file.name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
