"""A key goes to the server that it is for, and to no other server, file or message."""

import json
import shlex

import pytest

from agentlab.cli import main
from agentlab.errors import InputError, RunError
from agentlab.experiments.provenance import publishable
from agentlab.planner import EndpointPolicy
from agentlab.planner.endpoint.keys import key_for
from agentlab.planner.endpoint.naming import refuse_secrets

KEY = "Zq7-0123456789"
URL = "https://host.example/v1"


@pytest.mark.parametrize(
    "value",
    [
        f"https://me:{KEY}@host.example/v1#m",
        f"https://{KEY}@host.example/v1#m",
        f"{URL}?code={KEY}#m",
        f"{URL}#m,key={KEY}",
        f"{URL}#m,timeout=5, API-Key={KEY}",
        [{"roles": {"planner": f"{URL}?key={KEY}#m"}}],
        {"headers": {"x-api-key": KEY}},
        {"provider": [{"awsSecretAccessKey": KEY}]},
        {"anything": f"Bearer {KEY}"},
        {"anything": f"sk-proj-{KEY}{KEY}"},
        shlex.join(["eval", "--extra-body", json.dumps({"a": {"api_key": KEY}})]),
        json.dumps(json.dumps({"accessToken": KEY})),
    ],
)
def test_a_credential_is_refused_or_hidden_at_any_depth(value):
    with pytest.raises(InputError, match=r"^teacher holds") as refused:
        refuse_secrets(value, "teacher")
    assert KEY not in str(refused.value) + json.dumps(publishable(value))


def test_a_key_is_known_by_its_variable_wherever_it_stands(monkeypatch):
    with pytest.raises(InputError):
        refuse_secrets(f"{URL}#m,key_variable={KEY}", "teacher")
    monkeypatch.setenv("HOST_KEY", KEY)
    with pytest.raises(InputError):
        refuse_secrets(f"https://host.example/{KEY}/v1#m", "teacher")
    assert publishable({"user": KEY}) == {"user": "<redacted>"}


def test_what_only_resembles_a_credential_is_kept():
    value = {
        "teacher": f"{URL}#org/model@2024,key_variable=HOST_API_KEY,max_tokens=9",
        "weights": {"leak_secret": 2, "eos_token": "</s>", "key": "enter", "api_key": ""},
        "templates": "leak_secret,task-with-a-rather-long-name-of-its-own",
        "a_" * 100: "a_" * 10_000,
    }
    refuse_secrets(value, "parameters")
    assert publishable(value) == value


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
