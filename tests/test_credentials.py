import json
import shlex

import pytest

from agentlab.credentials import refuse_secrets
from agentlab.errors import InputError
from agentlab.experiments.provenance import publishable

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
