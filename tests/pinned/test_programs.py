"""Programs that follow an earlier manual keep working. `manual` has its examples, and `names.txt` its names."""

import pkgutil
import shutil
from pathlib import Path

import pytest

from agentlab.emulator import android
from agentlab.emulator.served import PhoneServer

PAGES = Path(__file__).with_name("manual")
PLAIN_PAGES = sorted({page.stem for page in PAGES.iterdir()} - {"tasks", "backends", "endpoints"})


def test_every_name_can_be_imported():
    for name in PAGES.with_name("names.txt").read_text().split():
        assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("page", PLAIN_PAGES)
def test_a_page_that_needs_nothing(run_page, page):
    assert run_page(PAGES / f"{page}.md")


@pytest.mark.filterwarnings("ignore:RL step")
def test_tasks(run_page, few_tasks):
    shorter = {'resolve("smoke", ': 'resolve("smoke", sft_steps=2, rl_steps=1, eval_episodes=2, '}
    results = run_page(PAGES / "tasks.md", shorter)["Using your suite"]["results"]
    assert (results.manifest["suite"], set(results.episodes["template"])) == ("todo@1", {"replace_todo"})


def test_backends_on_a_served_phone(run_page, monkeypatch, tmp_path):
    monkeypatch.setenv("ADBUTILS_ADB_PATH", shutil.which("false"))
    for name in ("ANDROID_ADB_SERVER_HOST", "ANDROID_ADB_SERVER_PORT", "ANDROID_SERIAL"):
        monkeypatch.delenv(name, raising=False)
    with PhoneServer(1) as server, android.android_phones(None, server.port, settle=0, locks=tmp_path) as phones:
        monkeypatch.setattr(android, "android_phones", lambda: phones)
        run_page(PAGES / "backends.md")
        assert phones.health()[0].leases == 2


def test_endpoints(run_page, mock, core_suite, make_policy):
    mock.solve(core_suite.tasks("test", 4) + core_suite.tasks("train", 8))
    team, solve = {"critic": mock.says("Score: 3"), "large": mock.says(calls=[("terminate", {})])}, mock.usual
    mock.usual = lambda body: team.get(body["model"]) or solve(body)
    make_policy().save("student")
    made = run_page(PAGES / "endpoints.md", {"HuggingFaceTB/SmolLM2-135M-Instruct": "student"})
    assert [episode.success for episode in made["Evaluate"]["episodes"]] == [True] * 4
    judged, taught = made["Teams and judges"], made["A teacher"]
    bills = [3 * mock.tokens(body) + 15 * 10 for body in mock.requests if body["model"] in team]
    assert judged["grades"] == [0.5, 0.5] and judged["shared"]["max_cost"].spent == pytest.approx(sum(bills) / 1e6)
    assert len(taught["shown"]) == 8 and len(taught["curve"]) == 2 and Path("runs/student/adapter").is_dir()
