"""A key goes to the server that it is for, and to no other server, file or message."""

import json

import pytest

from agentlab.cli import main
from agentlab.errors import InputError, RunError
from agentlab.planner import EndpointPolicy
from agentlab.planner.endpoint.connection import key_for

KEY = "Zq7-0123456789"
URL = "https://host.example/v1"


def test_a_key_in_extra_body_is_refused_before_anything_is_written(mock, tmp_path, capsys):
    body = json.dumps({"headers": {"api-key": KEY}})
    assert main(["eval", "--policy", f"{mock.url}#m", "--extra-body", body, "--out", str(tmp_path / "out")]) == 2
    written = "".join(path.read_text() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY not in "".join(capsys.readouterr()) + written and not mock.requests


@pytest.mark.parametrize(
    ("base", "url", "sent"),
    [
        ("", "https://api.openai.com/v1", True),
        ("", "http://api.openai.com/v1", False),
        ("", "https://api.openai.com.host.example/v1", False),
        ("", URL, False),
        ("", "http://localhost:8000/v1", False),
        ("https://HOST.example:443/", URL, True),
        (URL, "https://api.openai.com/v1", False),
        ("http://[::1]:8000/v1", "http://[::1]:8000/v1", True),
        ("http://localhost:8000/v1", "http://localhost:8001/v1", False),
        ("http://host.example/v1", "http://host.example/v1", False),
    ],
)
def test_the_usual_key_belongs_to_one_server(monkeypatch, base, url, sent):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", base)
    assert key_for(url, None).value == (KEY if sent else "")


def test_no_key_is_sent_to_another_machine_in_the_clear(monkeypatch):
    monkeypatch.setenv("HOST_KEY", KEY)
    with pytest.raises(InputError, match="in the clear"):
        EndpointPolicy("http://host.example/v1", "m", key_variable="HOST_KEY")


def test_nothing_of_another_provider_reaches_a_server(mock, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}")
    ask(mock.policy())
    ask(mock.policy(key_variable="OPENAI_API_KEY"))
    mock.script = [(307, b"", {"Location": f"{mock.url.replace('127.0.0.1', 'localhost')}/chat/completions"})]
    assert ask(mock.policy(key_variable="OPENAI_API_KEY")).actions
    assert mock.keys == [None, f"Bearer {KEY}", f"Bearer {KEY}", None]


def test_a_key_that_a_server_repeats_is_hidden(mock, ask, monkeypatch, tmp_path):
    monkeypatch.setenv("OTHER", f"{KEY}\r\n")
    upstream = f"Bad {KEY} and api_key=theirs".encode()
    mock.script = [mock.says(f"Got {KEY}"), (400, upstream, {}), mock.error(401, f"Wrong {KEY}")]
    policy = mock.policy(key_variable="OTHER", cache=tmp_path)
    assert ask(policy).text == "Got <key>" and ask(policy, seed=1).failure.endswith("Bad <key> and api_key=<redacted>")
    with pytest.raises(RunError, match=r"key in OTHER was refused.*Wrong <key>"):
        ask(policy, seed=2)
    [cached] = tmp_path.glob("*.json")
    assert KEY not in cached.read_text() and mock.keys == [f"Bearer {KEY}"] * 3
    monkeypatch.setenv("OTHER", f"“{KEY}”")
    with pytest.raises(InputError, match=r"^OTHER: holds characters"):
        mock.policy(key_variable="OTHER")
