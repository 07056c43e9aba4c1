from itertools import pairwise
from pathlib import Path

import nbformat

from agentlab.experiments.notebook import execute_notebook

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "01_phone_and_harness.ipynb"
WIDGET = "application/vnd.jupyter.widget-view+json"


def test_the_phone_notebook_keeps_its_widgets_through_papermill(tmp_path):
    execute_notebook(NOTEBOOK, tmp_path / "out.ipynb", {"profile": "smoke", "eval_episodes": 20}, cwd=tmp_path)
    outputs = [output for cell in nbformat.read(tmp_path / "out.ipynb", 4).cells for output in cell.get("outputs", [])]
    shown = [output.data for output in outputs if "data" in output]
    assert ["Goal: " in static["text/html"] for live, static in pairwise(shown) if WIDGET in live] == [True] * 3
    assert "the oracle solves 20, claiming success at once solves 0" in shown[-1]["text/markdown"]
    assert [output for output in outputs if output.get("name") == "stderr"] == []
