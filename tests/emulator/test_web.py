"""Real Chromium, on two servers that these tests start: the task's own, and one that no page may reach."""

import asyncio
import os
from contextlib import closing
from functools import partial
from http.server import BaseHTTPRequestHandler

import programs
import psutil
import pytest
from programs import do

from agentlab.emulator.web import Browser, LocalServer, Site, chromium
from agentlab.episode import Action, Reply
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import Harness, run_episodes
from agentlab.planner import ScriptedPolicy, oracle
from agentlab.tasks import Task
from agentlab.tasks.solvers import STOP

pytestmark = programs.browser
FORM = """<title>Form</title><h1>Order <b>now</b></h1><label>Name <input value="An"></label>
<input type="password" aria-label="PIN"><select aria-label="Size"><option>S<option>L</select>
<label><input type="checkbox"> Gift</label><div id="more">More</div><p hidden>secret</p><button disabled>Later</button>
<button onclick="document.title = 'sent'">Send</button><a href="/two">Next</a><a href="/two" target="_blank">Aside</a>
<button onclick="confirm('Sure?') && (document.title = 'sure')">Clear</button><p style="margin-top: 900px">The end</p>
<script>more.addEventListener("click", () => setTimeout(() => more.textContent = "Less", 30))</script>"""


class Pages(BaseHTTPRequestHandler):
    def __init__(self, pages, asked, *given):
        self.pages, self.asked = pages, asked
        super().__init__(*given)

    def do_GET(self):
        self.asked.append(self.path)
        page = self.pages.get(self.path, "")
        self.send_response(302 if page.startswith("http") else 200)
        self.send_header(*(("Location", page) if page.startswith("http") else ("Content-Type", "text/html")))
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    servers = []

    def serve(pages):
        asked = []
        servers.append(server := LocalServer(partial(Pages, pages, asked)))
        server.asked = asked
        return server

    yield serve
    for server in servers:
        server.server_close()


@pytest.fixture
def visit(serve):
    opened = []

    def visit(pages, **options):
        opened.append(browser := Browser(Site(serve(pages).url, **options)))
        browser.reset()
        return browser

    yield visit
    for browser in opened:
        browser.close()


def test_a_form_is_read_and_filled_in(visit):
    page = visit({"/": FORM}, probe="[...document.querySelectorAll('input, select')].map(each => each.value)")
    assert page.observe().split("\n") == [
        *("[Form | / | more below]", "Order now 1 text", "Name | An 2 field", "PIN 3 password field empty"),
        *("S | Size | select: S, L 4", "Gift 5 off", "More 6", "Later 7 disabled", "Send 8"),
        *("Next 9", "Aside 10", "Clear 11"),
    ]
    do(page, "type", "Name", text="na ü日")
    do(page, "type", "PIN", text="2468")
    do(page, "select", "Size", option="L")
    assert do(page, "select", "Size", option="XL").error == "not_found"
    do(page, "click", "Gift")
    do(page, "click", "More")
    shown = page.observe()
    assert page.evidence() == ["Anna ü日", "2468", "L", "on"]
    assert "2468" not in shown and "Gift 5 on" in shown and "Less 6" in shown
    assert (page.picture().width, page.picture().height) == (800, 600) and page.picture(marks=True) != page.picture()
    do(page, "scroll", direction="down", notches=20)
    assert page.observe() == "[Form | / | more above]\nThe end 1 text"


def test_links_tabs_and_urls(visit):
    page = visit({"/": FORM, "/two": "<title>Two</title>"})
    assert do(page, "back").error == "precondition"
    do(page, "click", "Next")
    assert page.observe() == "[Two | /two]"
    do(page, "back")
    do(page, "click", "Aside")
    assert page.observe() == "[Two | /two | tab 2 of 2]"
    do(page, "tab", number=2, close=True)
    do(page, "goto", url="two", new_tab=True)
    do(page, "tab", number=1)
    assert page.observe().startswith("[Form | / | tab 1 of 2") and do(page, "tab", number=3).error == "not_found"


@pytest.mark.parametrize(
    ("name", "label", "arguments"),
    [("back", None, {}), ("select", "Size", {"option": "L"}), ("scroll", None, {"direction": "down"})],
)
def test_an_action_whose_answer_is_lost_with_its_page_is_not_repeated(visit, monkeypatch, name, label, arguments):
    from playwright.async_api import Error

    page = visit({"/": FORM, "/two": FORM})
    do(page, "click", "Next")
    evaluate, sent = page.page.evaluate, []

    async def losing(script, given):
        if not any(word in script for word in ("history.back", "choose", "scroll")):
            return await evaluate(script, given)
        sent.append(script)
        found = await evaluate(script, given)
        if len(sent) == 1:
            raise Error("Execution context was destroyed, most likely because of a navigation")
        return found

    monkeypatch.setattr(page.page, "evaluate", losing)
    assert do(page, name, label, **arguments).error is None
    assert len(sent) == 1 and page.observe().startswith("[Form | /")


def test_a_page_reaches_its_own_hosts_and_no_others(serve, visit, tmp_path):
    other, allowed = serve({}), serve({})
    (file := tmp_path / "private.txt").write_text("private words")
    tries = f"""<a href="{other.url}/link">Link</a><a href="/away">Away</a><a href="{file.as_uri()}">File</a>
    <img src="{other.url}/img"><iframe src="{other.url}/frame"></iframe><iframe src="{file.as_uri()}"></iframe>
    <img src="{allowed.url}/img"><script>fetch("{other.url}/fetch"); navigator.sendBeacon("{other.url}/beacon");
    new WebSocket("{other.url.replace("http", "ws")}/socket");
    new Worker(URL.createObjectURL(new Blob(['fetch("{other.url}/worker")'])))</script>"""
    page = visit({"/": tries, "/away": f"{other.url}/redirect"}, hosts=[allowed.url.removeprefix("http://")])
    assert [do(page, "click", label).error for label in ("Link", "Away", "File")] == ["not_found", "not_found", None]
    for url in (other.url, file.as_uri(), "javascript:alert(1)", "chrome://version", "data:text/html,x", "http://["):
        assert do(page, "goto", url=url).error == "permission_denied"
    assert "private words" not in page.observe() and "Link 1" in page.observe()
    assert other.asked == [] and "/img" in allowed.asked


def test_episodes_share_no_storage_and_no_clipboard(serve):
    url = serve({"/": '<input value="mine"><input><script>localStorage.n = +(localStorage.n || 0) + 1</script>'}).url
    site = Site(url, "[localStorage.n, document.querySelectorAll('input')[1].value]")
    for keys, pasted in ((("ctrl+a", "ctrl+c"), "mine"), ((), "")):
        with closing(Browser(site)) as page:
            page.reset()
            do(page, "click", "mine")
            for chord in (*keys, "tab", "ctrl+v"):
                do(page, "key", keys=chord)
            assert page.evidence() == ["1", pasted]


def test_a_page_cannot_forge_a_line_and_is_read_in_frames_and_shadows(visit):
    shadow = '<div><template shadowrootmode="open"><button>Within</button></template></div>'
    page = visit({"/": f'<pre>a\nPay 9</pre><iframe src="/in"></iframe>{shadow}', "/in": "<input aria-label=Deep>"})
    do(page, "type", "Deep", text="x")
    assert page.observe().split("\n")[1:] == ['"a Pay 9" 1 text', "Deep | x 2 field focused", "Within 3"]


def test_a_real_site_sends_and_confirms_nothing_unasked(serve):
    def solver(seen):
        yield seen.click("Clear")
        yield seen.click("Send")
        yield Action("key", {"keys": "enter"})
        yield STOP

    url = serve({"/": FORM}).url
    assert not Site(url)(None).real and Site(url, hosts=["example.invalid"])(None).real
    task = Task("Order", environment=Site(url, "document.title", real=True), verifier="sent".__eq__, solver=solver)
    [alone], [asked] = (run_episodes(oracle(), [task], Harness(approve=each)) for each in (None, lambda _: True))
    assert [turn.error for turn in alone.turns] == [None, "not_approved", "not_approved", None] and not alone.success
    assert 'dismissed a dialog: "Sure?"' in alone.turns[0].observations[0].text and asked.success


def test_a_control_that_is_partly_covered_is_listed_and_takes_its_click(visit):
    style = "position: absolute; left: {}px; width: 40px; height: 40px"
    button = f'<button style="{style}"' + ' onclick="document.title = {!r}">{}</button>'
    page = visit({"/": "".join(button.format(x, name, name) for x, name in ((8, "C"), (0, "A"), (8, "B")))})
    assert [label for each in page.look().elements for label in each.labels] == ["A", "B"]
    do(page, "click", "A")
    assert page.observe().startswith("[A")


def test_a_crashed_browser_is_an_environment_error_and_is_replaced(serve):
    def script(context):
        if not killed:
            started = {p: " ".join(p.cmdline()) for p in psutil.Process().children(True) if programs.running(p)}
            killed.extend(p for p, line in started.items() if "debugging-pipe" in line and "--type=" not in line)
            for process in killed:
                process.kill()
            psutil.wait_procs(killed, 60)
            yield Reply((Action("hover", {"element": 8}),))  # a click on Send would not be tried twice
        yield Reply((Action("click", {"element": 8}),))
        yield Reply((STOP,))

    task = Task("Send", environment=Site(serve({"/": FORM}).url, "document.title"), verifier="sent".__eq__)
    killed = []
    [again] = run_episodes(ScriptedPolicy("killer", script), [task])
    assert again.success and again.metadata["rerouted"][0].startswith("the browser failed")


def test_a_page_that_hangs_is_an_environment_error(visit, monkeypatch):
    page = visit({"/": '<button onclick="for (;;);">Spin</button>'})
    page.look()
    monkeypatch.setattr(chromium, "TIMEOUT", 0.5)
    with pytest.raises(EnvironmentFailure, match="no answer"):
        page.step(Action("click", {"element": 1}))
    monkeypatch.undo()


def test_it_runs_inside_an_event_loop_as_in_a_notebook(visit):
    async def cell():
        return visit({"/": "Hello"}).evidence()

    assert asyncio.run(cell()) == "Hello"


def test_no_process_outlives_a_killed_run(serve):
    program = f"from agentlab.emulator.web import Site\nSite({serve({}).url!r})(None).reset()"
    started, left = programs.left_after_a_kill(program)
    assert len(started) > 2 and left == []


def test_bad_input_names_its_cause(visit, monkeypatch):
    for options, message in (
        ({"url": "file:///tmp/a.html"}, "LocalServer.of_folder"),
        ({"url": "http://localhost", "hosts": "a.org"}, "must be a list"),
        ({"url": "http://localhost", "hosts": ["*"]}, "must be a list"),
    ):
        with pytest.raises(InputError, match=message):
            Site(**options)
    with pytest.raises(InputError, match="not a JavaScript expression"):
        visit({}, probe="a b").evidence()
    assert visit({}, probe="nothing.here").evidence() is None
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(InputError, match="apt-get install chromium"):
        visit({})
