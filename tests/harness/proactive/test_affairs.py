import json
import shutil
from pathlib import Path

import pytest

from agentlab.errors import InputError, RunError
from agentlab.harness.proactive import Assistant, Notification, affairs
from agentlab.planner import ScriptedPolicy

FIXTURE = Path(__file__).with_name("affairs_v1.json")
MOVED = Notification("Your yoga has been moved to Thursday at 11:00")


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(FIXTURE, tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_opens_and_its_queued_proposal_comes_back(phone, path, encoding):
    path.write_text(json.dumps(json.loads(path.read_text()), indent=1), encoding=encoding, newline="\r\n")
    assistant = Assistant(phone, path=path)
    assert phone.now == 10 * 3600 and [affair.name for affair in assistant.affairs] == ["yoga", "parcel 4417"]
    assert [p.goal for p in assistant.raised] == ["Move yoga to Thursday at 11:00"]
    assert [p.affair for p in assistant.advance("Tuesday 15:00")] == ["parcel 4417"]


def test_the_order_of_keys_does_not_matter(path):
    first = Assistant(path=path)
    path.write_text(json.dumps(json.loads(path.read_text(), object_pairs_hook=lambda pairs: dict(reversed(pairs)))))
    second = Assistant(path=path)
    assert (first.events, first.affairs, first.proposals) == (second.events, second.affairs, second.proposals)


def test_two_assistants_share_a_private_file_and_only_one_runs_a_proposal(phone, tmp_path, saying):
    path = tmp_path / "new" / "affairs.json"
    first, second = Assistant(phone, path=path), Assistant(phone.fork(), path=path)
    first.notify(MOVED)
    assert second.notify(MOVED).reason == "duplicate"
    second.approve(1, saying(("done", {})))
    with pytest.raises(InputError, match="is approved"):
        first.approve(1, saying(("done", {})))
    third = Assistant(path=path)
    assert (third.events, third.proposals) == (second.events, second.proposals)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_call_that_fails_leaves_the_file_as_it_was(phone, path, monkeypatch):
    def script(context):
        raise RunError("wrong key")

    with pytest.raises(RunError):
        Assistant(phone, ScriptedPolicy("broken", script), path=path).notify(Notification("Hello"))
    monkeypatch.setattr(affairs, "MAX_BYTES", path.stat().st_size + 100)
    with pytest.raises(InputError, match="would pass the limit"):
        Assistant(phone, path=path).notify(Notification("Hello " * 100))
    assert path.read_bytes() == FIXTURE.read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('"format_version": 1', '"format_version": 2', "format version 2"),
        ("agentlab-affairs", "other", "not a file of affairs"),
        ('"events": {', '"events": ', "not JSON"),
        ('"status": "queued"', '"status": "later"', r"proposals\.2\.status"),
        ('"event": 2', '"event": 9', r"proposals\.2: its id"),
        ('"affairs": {', '"afairs": {', "affairs is missing"),
    ],
)
def test_another_or_a_damaged_file_is_refused_and_left_alone(path, old, new, why):
    path.write_text(text := path.read_text().replace(old, new))
    with pytest.raises(InputError, match=why):
        Assistant(path=path)
    assert path.read_text() == text
