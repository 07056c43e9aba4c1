import asyncio
import gc
import http.server
import json
import threading

import psutil
import pytest

from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import Rollout, run_episodes
from agentlab.harness.mcp import McpPhone
from agentlab.planner import oracle
from agentlab.tasks import DONE, Suite, Task, added, mcp_app, step
from agentlab.tasks.backends import OwnBackends, recorded_phone
from agentlab.tasks.tool_backends import mcp_client

COUNT, PID = step("count"), step("pid")


def task_for(app, *steps, checks=()):
    return Task("Go", Suite("mcp", apps=[app]).apps, solution=(*steps, DONE), checks=checks)


def seen(episode):
    return [str(each) for turn in episode.turns for each in turn.observations]


def test_each_episode_has_a_process_of_its_own_which_ends_with_it(server_command):
    app = mcp_app("shop", server_command)
    assert {name: tool.writes for name, tool in app.tools.items()} == {
        "count": True,
        "pid": False,
        "fail": True,
        "typed": True,
    }
    episodes = run_episodes(oracle(), [task_for(app, PID, COUNT, checks=(added("count", by=1),))] * 3)
    assert [(episode.success, seen(episode)[1]) for episode in episodes] == [(True, "1")] * 3
    assert len(pids := {int(seen(episode)[0]) for episode in episodes}) == 3
    assert not any(map(psutil.pid_exists, pids))


def test_a_shared_session_comes_back_after_a_failure_and_ends_with_its_app(server_command):
    app = mcp_app("shop", server_command, shared=True, capacity=1)
    steps = [COUNT, COUNT, step("fail", how="die"), COUNT, PID]
    *episodes, last = run_episodes(oracle(), [task_for(app, each) for each in steps])
    assert [seen(episode)[:1] for episode in episodes] == [["1"], ["2"], [], ["1"]]
    assert psutil.pid_exists(pid := int(seen(last)[0]))
    del app
    gc.collect()
    assert not psutil.pid_exists(pid)


def test_results_and_errors_become_observations(server_command):
    steps = [step("fail", how=how) for how in ("politely", "parameters", "picture", "structured", "flood")]
    task = task_for(mcp_app("shop", server_command, shared=True), *steps, step("count", by="many"))
    [episode] = run_episodes(oracle(), [task])
    assert [turn.error for turn in episode.turns[:2] + episode.turns[5:]] == [
        "tool_error",
        "invalid_argument",
        "invalid_argument",
        None,
    ]
    assert seen(episode)[:5] == ["error: sold out", "error: no such shelf", "[image]", '{"x": 1}', "x" * 20_000 + "…"]


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (step("fail", how="die"), "Connection closed"),
        (step("fail", how="hang"), "gave no answer in 0.05 s"),
        (step("fail", how="inside"), "bad key"),
        (step("typed"), "typed breaks its schema: missing x"),
    ],
)
def test_a_broken_server_is_an_environment_error(server_command, call, reason):
    app, children = mcp_app("shop", server_command), psutil.Process().children()
    app.tools["fail"].backend.timeout = 0.05 if "no answer" in reason else 30
    [episode] = run_episodes(oracle(), [task_for(app, call)])
    assert episode.success is None
    assert episode.verdict.reason.startswith("the MCP server of shop")
    assert reason in episode.verdict.reason
    assert set(psutil.Process().children()) <= set(children)


def test_a_tool_that_cannot_load_blocks_no_other(server_command, tmp_path):
    nullable = {"type": "object", "properties": {"day": {"type": "string", "nullable": True}}, "required": ["day"]}
    tools = [
        {"name": "remote", "inputSchema": {"type": "object", "properties": {"x": {"$ref": "other.json"}}}},
        {"name": "due", "inputSchema": nullable},
        {"name": "due", "inputSchema": {"type": "object"}},
        {"description": "It has no name."},
        {"name": "listy", "inputSchema": {"type": "array"}},
        {"name": "bare", "description": None},
        {"name": "untyped", "inputSchema": {"properties": {"n": True}}, "outputSchema": {"type": "banana"}},
        {"name": "2 step", "inputSchema": {"type": "object"}, "icons": "none"},
        {"name": "done", "inputSchema": {"type": "object", "properties": None, "required": None}},
    ]
    (path := tmp_path / "tools.json").write_text(json.dumps(tools))
    with pytest.warns(UserWarning) as warned:
        app = mcp_app("shop", [*server_command, path], shared=True)
    for name, warning in zip(("results of untyped", "(remote)", "(listy)"), warned, strict=True):
        assert name in str(warning.message)
    calls = [step("due", day=None), step("bare"), step("untyped", n=1), step("tool_2_step", a=1), step("tool_done")]
    assert list(app.tools) == [call.action.name for call in calls]
    [episode] = run_episodes(oracle(), [task_for(app, *calls)])
    arrived = [["due", {"day": None}], ["bare", {}], ["untyped", {"n": 1}], ["2 step", {"a": 1}], ["done", {}]]
    assert [json.loads(text) for text in seen(episode)[:5]] == arrived


def test_a_server_that_never_starts(server_command, monkeypatch):
    monkeypatch.setattr(mcp_client, "START_SECONDS", 0.05)
    with pytest.raises(EnvironmentFailure, match=r"did not start in 0\.05 s"):
        mcp_app("shop", [*server_command, "mute"], timeout=0.01)


def test_a_server_gets_the_named_variables_and_the_episode_does_not(server_command, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "made-up-key-1")
    monkeypatch.setenv("OTHER_KEY", "made-up-key-2")
    app = mcp_app("shop", server_command, env=["SHOP_KEY"])
    [episode] = run_episodes(oracle(), [task_for(app, step("fail", how="leak"), step("fail", how="inside"))])
    assert seen(episode) == ["<redacted> None"]
    assert "made-up" not in repr(episode)


def test_a_token_is_sent_as_a_bearer_and_reaches_no_message(monkeypatch):
    sent = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            sent.append(self.headers["Authorization"])
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(500, f"{self.path} {sent[-1]}")

    monkeypatch.setenv("SHOP_KEY", "made-up-key-1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            with pytest.raises(EnvironmentFailure) as failure:
                mcp_app("shop", f"http://127.0.0.1:{server.server_port}/mcp?key=made-up-key-2", token_env="SHOP_KEY")
        finally:
            server.shutdown()
    assert set(sent) == {"Bearer made-up-key-1"}
    assert "made-up" not in str(failure.value)


def test_http_also_from_inside_a_running_loop():
    async def notebook_cell(url):
        task = task_for(mcp_app("phone", url), step("add_alarm", time="5:55"), step("list_alarms"))
        return task, run_episodes(oracle(), [task])[0]

    with McpPhone() as phone:
        task, episode = asyncio.run(notebook_cell(phone.serve_http()))
    assert "5:55" in seen(episode)[1]
    assert run_episodes(oracle(), [task])[0].success is None  # the server has gone


def test_forks_the_sandbox_and_a_recording_send_no_call(server_command):
    app = mcp_app("shop", server_command, shared=True)
    task = task_for(app, step("fail", how="politely"), COUNT, checks=(added("count"),))
    [episode] = run_episodes(oracle(), [task])
    again = Rollout(task, seed=episode.seed, environment=lambda task: recorded_phone(task, episode).fork())
    for turn in episode.turns:
        again.advance(turn.reply)
    assert (again.episode("oracle"), episode.success) == (episode, True)
    live = OwnBackends([task])(task)
    assert all("not connected" in phone.step(COUNT.action).text for phone in (live.fork(), task.phone()))
    assert live.step(COUNT.action).text == "2"


@pytest.mark.parametrize(
    ("server", "options", "message"),
    [
        ("no-such-program --stdio", {}, "no such command: 'no-such-program'"),
        ([], {}, "no such command"),
        ("ftp://127.0.0.1/mcp", {}, "begins with http"),
        ("http://shop.invalid/mcp", {"token_env": "AGENTLAB_UNSET"}, "a token is sent over https"),
        (None, {"timeout": 0}, "timeout must be above 0"),
        (None, {"env": ["AGENTLAB_UNSET"]}, "is not set"),
        (None, {"env": {"KEY": "value"}}, "without their values"),
        (None, {"token_env": "PATH"}, "token_env for a URL"),
        (None, {"only": ["cuont"]}, "did you mean 'count'"),
    ],
)
def test_bad_options_are_refused(server_command, server, options, message):
    with pytest.raises(InputError, match=f"app shop: .*{message}"):
        mcp_app("shop", server_command if server is None else server, **options)


def test_a_missing_extra_is_named(server_command, monkeypatch):
    monkeypatch.setattr(mcp_client, "find_spec", lambda name: None)
    for use in (lambda: mcp_app("shop", server_command), McpPhone):
        with pytest.raises(InputError, match=r"agentlab-mobile\[mcp\]"):
            use()
