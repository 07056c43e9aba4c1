"""The manual's Python blocks, run in order in an empty folder, as the cells of a notebook.

A block after `<!-- not run: REASON -->` is left out, and one that opens with `# NAME.py` is saved as that file. A mock
stands in for the endpoint. A `print` that has a comment must print that.
"""

import re
import shutil
import sys
from pathlib import Path
from types import ModuleType

import pytest

from agentlab.emulator import android
from agentlab.emulator.served import PhoneServer
from agentlab.planner.endpoint.naming import EXAMPLE, OPTIONS

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(
    r"^(?:#+ (?P<heading>[^\n]*)|(?P<skip><!-- not run: [^\n]+ -->\n)?```python\n(?P<code>.*?)^```)", re.M | re.S
)
PLAIN_PAGES = ["phone", "tools", "trajectories", "bfcl", "memory", "diagnosis", "construction"]


@pytest.fixture
def run_page(mock, tmp_path, monkeypatch, capsys):
    """Gives the variables as they were after each section."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))

    def run(page, replacements=None):
        text, heading, sections = (DOCS / f"{page}.md").read_text(encoding="utf-8"), "", {}
        for old, new in {EXAMPLE: mock.url, **(replacements or {})}.items():
            text = text.replace(old, new)
        for block in BLOCK.finditer(text):
            heading, code = block["heading"] or heading, block["code"]
            if code and (name := re.match(r"# (\w+\.py)\n", code)):
                Path(name[1]).write_text(code, encoding="utf-8")
            if code and not block["skip"]:
                exec(compile(code, f"{page}.md, {heading}", "exec"), vars(notebook))
                printed = capsys.readouterr().out.splitlines()
                promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
                assert [line for line in printed if line in promised] == promised, printed
                sections[heading] = dict(vars(notebook))
        return sections

    return run


@pytest.mark.parametrize("page", PLAIN_PAGES)
def test_a_page_that_needs_nothing(run_page, page):
    assert run_page(page)


@pytest.mark.parametrize("page", ["skills", "sub-agents"])
def test_a_page_that_writes_tasks(run_page, page):
    assert run_page(page)


@pytest.mark.filterwarnings("ignore:RL step")
def test_tasks(run_page, few_tasks):
    shorter = {'resolve("smoke", ': 'resolve("smoke", sft_steps=2, rl_steps=1, eval_episodes=2, '}
    results = run_page("tasks", shorter)["Using your suite"]["results"]
    assert (results.manifest["suite"], set(results.episodes["template"])) == ("todo@1", {"replace_todo"})


def test_backends_on_a_served_phone(run_page, monkeypatch, tmp_path):
    monkeypatch.setenv("ADBUTILS_ADB_PATH", shutil.which("false"))
    for name in ("ANDROID_ADB_SERVER_HOST", "ANDROID_ADB_SERVER_PORT", "ANDROID_SERIAL"):
        monkeypatch.delenv(name, raising=False)
    with PhoneServer(1) as server, android.android_phones(None, server.port, settle=0, locks=tmp_path) as phones:
        monkeypatch.setattr(android, "android_phones", lambda: phones)
        run_page("backends")
        assert phones.health()[0].leases == 2


def test_endpoints(run_page, mock, core_suite, make_policy):
    mock.solve(core_suite.tasks("test", 4) + core_suite.tasks("train", 8))
    team, solve = {"critic": mock.says("Score: 3"), "large": mock.says(calls=[("terminate", {})])}, mock.usual
    mock.usual = lambda body: team.get(body["model"]) or solve(body)
    make_policy().save("student")
    made = run_page("endpoints", {"HuggingFaceTB/SmolLM2-135M-Instruct": "student"})
    assert [episode.success for episode in made["Evaluate"]["episodes"]] == [True] * 4
    judged, taught = made["Teams and judges"], made["A teacher"]
    bills = [3 * mock.tokens(body) + 15 * 10 for body in mock.requests if body["model"] in team]
    assert judged["grades"] == [0.5, 0.5] and judged["shared"]["max_cost"].spent == pytest.approx(sum(bills) / 1e6)
    assert len(taught["shown"]) == 8 and len(taught["curve"]) == 2 and Path("runs/student/adapter").is_dir()


def test_every_endpoint_option_is_on_its_page():
    page = (DOCS / "endpoints.md").read_text(encoding="utf-8")
    assert [option for option in OPTIONS if f"`{option}`" not in page] == []
