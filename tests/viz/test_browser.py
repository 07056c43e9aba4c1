"""Every widget in a real JupyterLab, and the report, driven through chromium.

Set AGENTLAB_SCREENSHOTS to a folder to keep a picture of each.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
import pytest

from agentlab.viz import write_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH (on Debian: apt-get install chromium)")
playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect

PATIENCE = 240  # seconds for any one thing to happen on a loaded machine
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "extensionmanager-extension/plugin": {"enabled": False},
    "notebook-extension/tracker": {"windowingMode": "none"},  # so that cells off the screen are in the page
    "docmanager-extension/plugin": {"autosave": False},
}
CELLS = {
    "setup": (
        "from agentlab import storage, viz\n"
        "from agentlab.experiments.results import read_results\n"
        "results, sample = read_results(FOLDER), storage.read_episodes(FOLDER + '/sample.jsonl')"
    ),
    "figure": "viz.success_figure(results)",
    "figure_after_pyplot": "import matplotlib.pyplot as plt\nplt.close(plt.figure())\nviz.sft_figure(results)",
    "episodes": "viz.episode_view(sample)",
    "playground": "viz.playground()",
    "care": "viz.care_explorer()",
    "mask": "viz.loss_mask([(MARKUP, 'context'), ('\\n', 'context'), ('bad', 'masked'), (' good', 'trained')])",
    "conclusion": "results.episodes['arm'] = results.episodes['arm'].replace('care', MARKUP)\nviz.conclusion(results)",
}


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        expect.set_options(timeout=PATIENCE * 1000)
        chromium = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS, timeout=PATIENCE * 1000)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def server(tmp_path_factory, folder, markup):
    """The address of a notebook of CELLS, in a JupyterLab that reads none of the user's settings."""
    pytest.importorskip("jupyterlab", reason="JupyterLab is not installed")
    home = tmp_path_factory.mktemp("lab")
    for name, values in SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    kernel = home / "data" / "kernels" / "python3"
    kernel.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "Test", "language": "python"}))
    sources = {**CELLS, "setup": f"FOLDER, MARKUP = {str(folder)!r}, {markup!r}\n{CELLS['setup']}"}
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources.values()])
    book.metadata.kernelspec = {"name": "python3", "display_name": "Test"}
    nbformat.write(book, home / "widgets.ipynb")

    token = secrets.token_hex(16)
    folders = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_PATH": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    environment = {**os.environ, **{name: str(home / part) for name, part in folders.items()}, "JUPYTER_TOKEN": token}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.terminals_enabled=False",
        "--LanguageServerManager.autodetect=False",
    ]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        process = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
    try:
        yield f"http://127.0.0.1:{listening_port(process, home)}/lab/tree/widgets.ipynb?token={token}"
    finally:
        stop(process)


def listening_port(process, home):
    for _ in range(PATIENCE * 10):
        assert process.poll() is None, (home / "log").read_text()
        for connection in psutil.Process(process.pid).net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN:
                return connection.laddr.port
        time.sleep(0.1)
    pytest.fail(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


def stop(process):
    kernels = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.kill()
    process.wait()
    for kernel in kernels:
        with suppress(psutil.NoSuchProcess):
            kernel.kill()


def open_page(browser, address, requests):
    page = browser.new_page(viewport={"width": 1250, "height": 1200})
    page.set_default_timeout(PATIENCE * 1000)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    return page


@pytest.fixture(scope="module")
def requests():
    return []


@pytest.fixture(scope="module")
def lab(browser, server, requests):
    """The output of each cell by name, once all have run."""
    page = open_page(browser, server, requests)
    page.wait_for_function(
        """() => {
            const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
            return kernel?.connectionStatus === "connected" && kernel.status === "idle";
        }"""
    )
    page.evaluate("() => { jupyterapp.shell.collapseLeft(); jupyterapp.commands.execute('notebook:run-all-cells'); }")
    cells = page.locator(".jp-Notebook .jp-CodeCell")
    errors = page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
    expect(cells.nth(len(CELLS) - 1).locator(".jp-OutputArea-output").or_(errors).first).to_be_attached()
    assert errors.all_inner_texts() == []
    yield {name: cells.nth(index).locator(".jp-OutputArea") for index, name in enumerate(CELLS)}
    page.close()


def photograph(target, name, **options):
    if folder := os.environ.get("AGENTLAB_SCREENSHOTS"):
        target.screenshot(path=Path(folder, f"{name}.png"), **options)


def press(output, name):
    output.get_by_role("button", name=name, exact=True).click()


def enter(output, name, text):
    field = output.get_by_label(name, exact=True)
    field.fill(text)
    field.press("Enter")


def slide(output, name, value):
    readout = output.locator(".widget-slider", has_text=name).locator(".widget-readout")
    readout.fill(value)
    readout.press("Enter")


def test_a_figure_shows_once_with_and_without_pyplot(lab):
    for name in ("figure", "figure_after_pyplot"):
        expect(lab[name].locator(".jp-OutputArea-output")).to_have_count(1)
        expect(lab[name].locator("img")).to_have_count(1)


def test_picking_and_stepping_through_episodes(lab, markup):
    view = lab["episodes"]
    view.get_by_label("Episode").select_option(index=8)
    expect(view).to_contain_text(f"Goal: {markup}")
    view.get_by_label("Episode").select_option(index=6)
    expect(view).to_contain_text("The phone after turn 5")
    press(view, "Previous")
    expect(view.locator("tr.now")).to_contain_text("added messages")
    expect(view.locator("mark")).to_contain_text("bring the keys")
    photograph(view, "episode_view")
    slide(view, "Turn", "0")
    expect(view.locator(".phone")).to_contain_text("airplane on")
    press(view, "Next")
    expect(view.locator("tr.now")).to_contain_text("find_contact")


def test_a_call_by_hand_and_then_the_oracle(lab):
    view = lab["playground"]
    view.get_by_label("Task", exact=True).select_option(label="text_offline")
    expect(view).to_contain_text("Please message Ruth")
    view.get_by_label("name", exact=True).fill("Ruth")  # and no Enter: the click alone must send it
    press(view, "Call")
    expect(view.locator("tr.now")).to_contain_text("Ruth Miller")
    press(view, "One turn")
    expect(view.locator("tr.now")).to_contain_text("airplane mode is on")
    view.get_by_label("Tool", exact=True).select_option(label="switch")
    view.get_by_label("on", exact=True).select_option(label="False")
    view.get_by_label("name", exact=True).select_option(label="airplane")
    press(view, "Call")
    expect(view.locator("mark")).to_have_text("airplane off")
    photograph(view, "playground")
    press(view, "To the end")
    expect(view).to_contain_text("success: every check holds")
    expect(view.locator(".turns tbody tr")).to_have_count(5)
    press(view, "Undo")
    expect(view.locator(".turns tbody tr")).to_have_count(4)
    press(view, "Restart")
    expect(view).to_contain_text("No turns.")


def test_a_typed_goal_and_the_playgrounds_messages(lab, markup):
    view = lab["playground"]
    enter(view, "Goal", markup)
    expect(view).to_contain_text(f"Goal: {markup}")
    press(view, "One turn")
    expect(view.get_by_role("alert")).to_contain_text("this goal has none")
    view.get_by_label("Policy", exact=True).select_option(label="a model")
    expect(view.get_by_label("Model", exact=True)).to_be_visible()
    press(view, "One turn")
    expect(view.get_by_role("alert")).to_contain_text("name or folder")
    photograph(view, "playground_message")
    view.get_by_label("Policy", exact=True).select_option(label="noop")
    press(view, "To the end")
    expect(view).to_contain_text("not judged: the task has no checks")


def test_the_care_sliders(lab):
    view = lab["care"]
    expect(view).to_contain_text("Denominator 0.400: the floor")
    photograph(view, "care_floor")
    view.get_by_role("checkbox").uncheck()
    expect(view).to_contain_text("Denominator 0.015")
    slide(view, "lambda_efficiency", "0.2")
    expect(view).to_contain_text("Denominator 0.029")
    slide(view, "successes", "4")
    expect(view).to_contain_text("Outcome consolidation")
    slide(view, "p_low", "0.6")
    slide(view, "lambda_progress", "0.5")
    expect(view).to_contain_text("success + 0.5 * progress")
    photograph(view, "care_progress")
    slide(view, "p_high", "0.5")
    expect(view.get_by_role("alert")).to_contain_text("p_low < p_high")


def test_the_loss_mask_differs_by_more_than_colour(lab, markup):
    tokens = lab["mask"].locator("pre")
    expect(tokens).to_contain_text(markup)
    expect(tokens.locator("del")).to_have_css("text-decoration-line", "line-through")
    expect(tokens.locator("b")).to_have_css("font-weight", "700")
    photograph(lab["mask"], "loss_mask")


def test_the_conclusion_shows_a_name_as_it_is_written(lab, markup):
    expect(lab["conclusion"].locator("strong").nth(2)).to_have_text(f"{markup} against SFT.")
    photograph(lab["conclusion"], "conclusion")


def test_the_lab_parsed_no_markup_and_asked_only_its_own_server(lab, server, requests):
    page = lab["setup"].page
    parsed = page.locator("u#leak, mjx-container")
    assert parsed.evaluate_all("(found) => found.map((each) => each.parentElement.textContent)") == []
    assert "leak" not in page.title()
    assert [url for url in requests if not url.startswith((server.split("/lab/")[0], "data:", "blob:"))] == []


def test_the_report_offline(browser, folder, markup):
    address, requests = write_report(folder).as_uri(), []
    page = open_page(browser, address, requests)
    shown = page.locator("article:visible")
    expect(shown).to_have_count(1)
    expect(shown).to_contain_text("success: every check holds")
    press(page, "Previous")
    expect(shown.locator("tr.now")).to_contain_text("added messages")
    expect(page.locator("#turn")).to_have_text("Turn 4 of 5")
    photograph(page, "report", full_page=True)
    press(page, "Next")
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    press(page, "SFT: failure")
    page.get_by_label("Task", exact=True).select_option(index=2)
    expect(shown).to_contain_text(f"Goal: {markup}")
    expect(shown.locator("h3")).to_have_text("SFT")
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 4
    assert (page.locator("u#leak").count(), page.title()) == (0, "agentlab report")
    assert [url for url in requests if not url.startswith("data:")] == [address]
