"""The manual's examples run, and print what their comments say."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.filterwarnings("ignore:RL step")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.stem
)
def test_the_examples_of(page, run_page, few_tasks, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert run_page(page), "none of its examples is run"
