import asyncio
import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from mcp import Client, MCPError, StdioServerParameters, stdio_client

from agentlab import cli
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import Harness, replay
from agentlab.harness.mcp import McpPhone
from agentlab.storage import read_episodes


@pytest.fixture
def command():
    return ["-m", "agentlab", "mcp"]


def talk(server, *calls, **options):
    """Everything that the server tells a client that makes these calls."""

    async def converse():
        async with Client(server, **options) as client:
            tools, prompt = (await client.list_tools()).tools, await client.get_prompt("task")
            assert client.server_capabilities.resources is None
            return client.instructions, tools, prompt, [await client.call_tool(*call) for call in calls]

    return asyncio.run(converse())


def calls_of(task):
    return [(step.action.name, step.action.arguments) for step in task.solution]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_client_plays_a_task_and_learns_nothing_of_the_verdict(core_suite, mode):
    task, told = core_suite.task("set_alarm"), []
    for calls, success in ((calls_of(task), True), ([("add_alarm", {"time": "0:01"}), ("done", {})], False)):
        with McpPhone(task) as phone:
            told.append(talk(phone.serve_http(), ("add_alarm", {"time": "noon"}), *calls, ("get_time",), mode=mode))
        assert (phone.episode().success, len(phone.episode().turns)) == (success, 3)
    assert told[0] == told[1]
    instructions, tools, prompt, results = told[0]
    assert instructions == prompt.messages[0].content.text == f"{Harness().instructions}\n{task.goal}"
    assert [(t.name, t.input_schema) for t in tools] == [(t.name, t.parameters) for t in task.phone().tools]
    assert [result.is_error for result in results] == [True, False, False, True]
    assert results[-1].content[0].text == "error: the episode has ended"


def test_a_budget_ends_the_episode_and_says_so(core_suite):
    with McpPhone(core_suite.task("set_alarm"), Harness(max_turns=1)) as phone:
        [result] = talk(phone.serve_http(), ("get_time",))[-1]
    assert result.content[-1].text == "the episode has ended: turn_budget"


def test_a_phone_without_a_goal_never_stops():
    with McpPhone() as phone:
        _, tools, _, results = talk(phone.serve_http(), ("done",), *[("list_alarms",)] * 26)
    hints = {tool.name: tool.annotations.read_only_hint for tool in tools}
    assert (hints["list_alarms"], hints["add_alarm"], "done" in hints) == (True, False, False)
    assert [result.is_error for result in results] == [True] + [False] * 26


def test_the_screen_with_screenshots(core_suite):
    with McpPhone(core_suite.task("set_alarm"), Harness.for_screens(screenshots="plain")) as phone:
        instructions, _, prompt, [result] = talk(phone.serve_http(), ("open", {"app": "alarms"}))
    assert phone.episode().screen in instructions
    assert phone.episode().turns[0].observations[0].screen in result.content[0].text
    assert prompt.messages[1].content.mime_type == result.content[1].mime_type == "image/png"


def test_a_broken_device_is_an_error_of_the_server_and_not_of_the_call(core_suite):
    def broken(task):
        def step(action):
            raise EnvironmentFailure("unplugged")

        phone = task.phone()
        phone.step = step
        return phone

    async def call(url):
        async with Client(url) as client:
            with pytest.raises(MCPError, match="the phone has failed"):
                await client.call_tool("get_time")

    with McpPhone(core_suite.task("set_alarm"), environment=broken) as phone:
        asyncio.run(call(phone.serve_http()))
    assert phone.episode().verdict.reason == "unplugged"


def test_http_is_for_this_machine_and_not_for_web_pages():
    with McpPhone() as phone, McpPhone() as other:
        url = phone.serve_http()
        assert url.startswith("http://127.0.0.1:")
        headers = {"Content-Type": "application/json", "Origin": "http://page.invalid"}
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(urllib.request.Request(url, b"{}", headers))
        with pytest.raises(InputError, match="cannot listen on port"):
            other.serve_http(int(url.split(":")[-1].removesuffix("/mcp")))


def test_the_command_on_stdio_writes_an_episode_that_replays(command, core_suite, tmp_path):
    task, out = core_suite.task("set_alarm", 2, "test"), tmp_path / "episode.jsonl"
    flags = ["--template", "set_alarm", "--index", "2", "--split", "test", "--out", str(out)]
    server = StdioServerParameters(command=sys.executable, args=[*command, *flags], env=dict(os.environ))
    with (tmp_path / "log").open("w") as log:
        talk(stdio_client(server, errlog=log), *calls_of(task))
    [episode] = read_episodes(out)
    assert (episode.success, replay(task, episode)) == (True, episode)
    assert (tmp_path / "log").read_text().startswith("success: every check holds")


def test_the_command_on_http_prints_its_url_and_stops_on_a_signal(command, tmp_path):
    flags = ["--port", "0", "--json", "--out", tmp_path / "episode.jsonl"]
    with subprocess.Popen([sys.executable, *command, *flags], stdout=subprocess.PIPE) as process:
        try:
            talk(json.loads(process.stdout.readline())["url"], ("get_time",))
            (tmp_path / "episode.jsonl").write_text("another server's")
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.stdout.read(), process.wait()) == (b"", 0)
    assert (tmp_path / "episode.jsonl").read_text() == "another server's"
    assert len(read_episodes(tmp_path / "episode-2.jsonl")[0].turns) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--template", "set_alarms"], "did you mean 'set_alarm'"),
        (["--index", "1"], "need --template"),
        (["--out", "."], "already exists"),
        (["--port", "99999"], "cannot listen on port 99999"),
    ],
)
def test_bad_input_exits_with_2(command, capsys, flags, message):
    assert cli.main(["mcp", *flags]) == 2
    assert message in capsys.readouterr().err
