"""Every widget in a real JupyterLab, and the report, driven through chromium.

Set AGENTLAB_SCREENSHOTS to a folder to keep a picture of each.
"""

import os
import shutil
from pathlib import Path

import pytest
from programs import browser

from agentlab.viz import write_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = browser
playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect

PATIENCE = 240  # seconds for any one thing to happen on a loaded machine
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
BROKEN_WORDS = """(root) => {
    const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), broken = [];
    while (texts.nextNode()) {
        for (const word of texts.currentNode.data.matchAll(/\\w+/g)) {
            const range = new Range();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(`${word[0]} in ${word.input}`);
        }
    }
    return broken;
}"""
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
    "phone": "viz.playground()",
    "replay": (
        "from agentlab import harness, tasks\n"
        "task = tasks.load_suite('core').task('battery_branch')\n"
        "viz.episode_view(harness.run_episodes(tasks.gui_oracle(), [task], harness.Harness.for_screens()))"
    ),
    "review": (
        "from agentlab.training.releases import Content, Releases\n"
        "store = Releases('releases')\n"
        "root = store.propose(Content('Before.'), parent=None, round=0, evidence={})\n"
        "proposal = store.propose(Content('After.'), parent=root, round=1, evidence={})\n"
        "viz.review_panel(store)"
    ),
    "exports": "viz.exports({'a table': viz.summary_table(results)})",
    "runs": "from agentlab.files import bundled\nviz.run_browser(bundled() / 'data/results/teams')",
    "care": "viz.care_explorer()",
    "mask": "viz.loss_mask([(MARKUP, 'context'), ('\\n', 'context'), ('bad', 'masked'), (' good', 'trained')])",
    "conclusion": "results.episodes['arm'] = results.episodes['arm'].replace('care', MARKUP)\nviz.conclusion(results)",
    "waiting": "store.gate(proposal, 'person')",  # the last, since it stops the run
}


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        expect.set_options(timeout=PATIENCE * 1000)
        chromium = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS, timeout=PATIENCE * 1000)
        yield chromium
        chromium.close()


@pytest.fixture(scope="module")
def sources(folder, markup):
    return {**CELLS, "setup": f"FOLDER, MARKUP = {str(folder)!r}, {markup!r}\n{CELLS['setup']}"}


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
    expect(errors.first).to_be_attached()
    assert [text.split(":")[0] for text in errors.all_text_contents()] == ["AwaitingReview"], errors.all_text_contents()
    yield {name: cells.nth(index).locator(".jp-OutputArea-child:visible") for index, name in enumerate(CELLS)}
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
    expect(view.locator("tr.now")).to_contain_text("find_contact")
    slide(view, "Turn", "5")
    expect(view).to_contain_text("The phone after turn 5")
    press(view, "Previous")
    expect(view.locator("tr.now")).to_contain_text("added messages")
    expect(view.locator("mark")).to_contain_text("well done")
    photograph(view, "episode_view")
    slide(view, "Turn", "0")
    expect(view.locator(".phone")).to_contain_text("airplane on")
    press(view, "Next")
    expect(view.locator("tr.now")).to_contain_text("find_contact")


def test_a_call_by_hand_and_then_the_oracle(lab):
    view = lab["playground"]
    view.get_by_label("Task", exact=True).select_option(label="text_offline")
    expect(view).to_contain_text("Write to Jack")
    view.get_by_label("name", exact=True).fill("Jack")  # and no Enter: the click alone must send it
    press(view, "Call")
    expect(view.locator("tr.now")).to_contain_text("Jack Park")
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


def test_clicks_on_the_picture_operate_the_phone(lab):
    view = lab["phone"]
    picture = view.locator(".al-glass")
    picture.click(position={"x": 252, "y": 217})
    press(view, "New alarm")
    press(view, "Time, such as 7:30")
    press(view, "key 9")
    expect(view.locator(".turns tbody tr")).to_have_count(4)
    view.get_by_placeholder("text to type").fill(":05")
    view.get_by_placeholder("text to type").press("Enter")
    expect(view.locator("pre")).to_contain_text("9:05")
    photograph(view, "playground_phone")
    picture.click(position={"x": 255, "y": 43})
    expect(view.locator("mark")).to_contain_text("9:05")


def test_typing_after_a_tap_reaches_the_field_and_no_shortcut(lab):
    view = lab["phone"]
    press(view, "Restart")
    press(view, "Notes")
    press(view, "New note")
    press(view, "Title")
    view.page.keyboard.type("door is opex")  # at once, before the kernel has answered the tap
    view.page.keyboard.press("Backspace")
    view.page.keyboard.type("n")
    expect(view.locator("pre")).to_contain_text("door is open")
    expect(view.locator(".turns tbody tr")).to_have_count(4)
    expect(view.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(len(CELLS))
    photograph(view, "playground_typing")
    press(view, "Previous")
    expect(view).to_contain_text("The screen on which turn 3 acted")
    photograph(view, "playground_previous")


def test_a_double_click_is_one_action_and_enter_makes_the_call(lab):
    view, turns = lab["phone"], lab["phone"].locator(".turns tbody tr")
    press(view, "Restart")
    expect(turns).to_have_count(0)
    view.get_by_role("button", name="Call", exact=True).dblclick()
    view.get_by_role("button", name="Settings", exact=True).dblclick()
    view.get_by_role("button", name="Bluetooth", exact=True).dblclick()
    enter(view, "name", "Ruth")
    expect(view.locator("tr.now")).to_contain_text("Ruth")
    expect(turns).to_have_count(4)


def test_the_picker_goes_back_to_the_task_that_plays(lab):
    view = lab["phone"]
    view.get_by_label("Split", exact=True).select_option(label="train")
    view.get_by_label("Task", exact=True).select_option(label="hotspot_blocked (held out)")
    expect(view.get_by_role("alert")).to_contain_text("has no train split")
    expect(view.get_by_label("Task", exact=True)).to_have_value("add_event")


def test_waiting_for_a_review_is_a_prompt_and_reject_asks_first(lab):
    expect(lab["waiting"]).to_have_count(1)
    expect(lab["waiting"]).to_contain_text("Paused for review")
    photograph(lab["waiting"], "review_waiting")
    view = lab["review"]
    view.get_by_role("button", name="Reject", exact=True).dblclick()
    expect(view.get_by_role("button", name="Yes, reject it")).to_be_visible()
    photograph(view, "review")
    press(view, "Cancel")
    press(view, "Approve")
    expect(view).to_contain_text("already approved (by person)")


def test_a_replay_shows_each_turns_screen(lab):
    view = lab["replay"]
    expect(view).to_contain_text("The text view on which turn 1 acted")
    slide(view, "Turn", "3")
    expect(view.get_by_alt_text("Turn 3", exact=True)).to_have_js_property("naturalWidth", 360)
    expect(view.locator("pre")).to_contain_text("Permissions")
    photograph(view, "episode_view_screens")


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
    slide(view, "successes", "8")
    slide(view, "p_high", "1")
    view.get_by_role("checkbox").check()
    expect(view).to_contain_text("Denominator 0.099: the floor")


def test_an_export_downloads(lab):
    with lab["exports"].page.expect_download() as download:
        lab["exports"].get_by_role("link", name="a table.tex").click()
    assert download.value.suggested_filename == "a table.tex" and "\\toprule" in download.value.path().read_text()


def test_the_run_browser_breaks_no_word_and_overlaps_nothing(lab):
    view = lab["runs"]
    expect(view.locator(".turns")).to_have_count(2)
    first, second = (table.locator("..").bounding_box() for table in view.locator(".turns").all())
    assert first["y"] + first["height"] <= second["y"] or first["x"] + first["width"] <= second["x"]
    assert view.evaluate(BROKEN_WORDS) == []
    photograph(view, "run_browser")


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


def test_a_notebook_that_is_saved_shut_down_and_reopened_shows_static_views(lab):
    """It is the last test in the lab, since it ends the kernel."""
    lab["setup"].page.evaluate(
        """async () => {
            const { context, sessionContext } = jupyterapp.shell.currentWidget;
            await context.save();
            await sessionContext.shutdown();
            jupyterapp.shell.currentWidget.dispose();
            await jupyterapp.commands.execute("docmanager:open", { path: "widgets.ipynb" });
        }"""
    )
    expect(lab["setup"].page.get_by_text("model not found").first).to_be_attached()
    for name, text in {"episodes": "Goal: ", "phone": "Playground.", "review": "+After."}.items():
        expect(lab[name]).to_have_count(1)
        expect(lab[name]).to_contain_text(text)
    photograph(lab["phone"], "reopened")


def pick_task(page, template):
    picker = page.get_by_label("Task", exact=True)
    picker.select_option(label=picker.locator("option", has_text=template).inner_text())


def test_the_report_offline(browser, folder, markup):
    address, requests = write_report(folder).as_uri(), []
    page = open_page(browser, address, requests)
    shown = page.locator("article:visible")
    expect(shown).to_have_count(1)
    expect(page.locator("#turn")).to_contain_text("Turn 1 of")
    pick_task(page, "text_offline")
    expect(shown).to_contain_text("success: every check holds")
    for _ in range(3):
        press(page, "Next")
    expect(shown.locator("tr.now")).to_contain_text("added messages")
    expect(page.locator("#turn")).to_have_text("Turn 4 of 5")
    photograph(page, "report", full_page=True)
    press(page, "Next")
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    press(page, "SFT: failure")
    pick_task(page, "set_alarm")
    expect(shown).to_contain_text(f"Goal: {markup}")
    expect(shown.locator("h3")).to_have_text("SFT")
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 4
    assert (page.locator("u#leak").count(), page.title()) == (0, "agentlab report")
    assert [url for url in requests if not url.startswith("data:")] == [address]

    for template in ("delete_alarm", "text_offline"):  # at least one of them is not the first
        pick_task(page, template)
        press(page, "CARE: success")
        press(page, "Next")
        page.goto("about:blank")
        page.go_back()
        expect(page.locator("option:checked")).to_contain_text(template)
        expect(shown).to_contain_text(f"{template} ·")
        expect(page.locator("#turn")).to_contain_text("Turn 2 of")
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert shown.evaluate(BROKEN_WORDS) == []
