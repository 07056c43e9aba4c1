"""The manual's examples run, and print what their comments say. Its links lead somewhere."""

import json
import re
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


def prose(path):
    if path.suffix == ".md":
        return re.sub(r"```.*?```", "", path.read_text(), flags=re.S)
    return "\n".join("".join(cell["source"]) for cell in json.loads(path.read_text())["cells"])


def test_every_link_leads_somewhere():
    broken = []
    for page in (*PAGES, *ROOT.glob("C*.md"), ROOT / "benchmarks/README.md", *ROOT.glob("notebooks/*.ipynb")):
        for link, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", prose(page)):
            target = page.parent / link if link else page
            headings = re.findall(r"^#+ (.*)", prose(target), re.M) if anchor and target.is_file() else ()
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            broken += [(page.name, link, anchor)] * (not target.exists() or anchor not in ("", *anchors))
    assert broken == []
