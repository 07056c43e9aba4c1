"""An evaluation resumes from its journal, and leaves a user's memory alone."""

import pytest

from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.experiments.evaluation import evaluate, record
from agentlab.harness import Harness, Memory
from agentlab.planner import random_policy
from agentlab.planner.scripted import ScriptedPolicy
from agentlab.viz import write_report


class Watched:
    """Notes the tasks that it is asked about. Its service is down for the tasks at the places `down`."""

    def __init__(self, policy, interrupt_at=None, down=()):
        self.name, self.release = policy.name, policy.release
        self.policy, self.interrupt_at, self.down, self.seen = policy, interrupt_at, down, {}

    def act(self, contexts):
        places = [self.seen.setdefault(context.task.template, len(self.seen)) for context in contexts]
        if self.interrupt_at in places:
            raise KeyboardInterrupt
        replies = self.policy.act(contexts)
        return [Reply(failure="down") if at in self.down else reply for at, reply in zip(places, replies, strict=True)]


def noting():
    """Notes each goal, so that the id which it is told counts all that was noted before."""

    def script(context):
        yield Reply((Action("add_memory", {"text": context.task.goal}),))
        yield Reply((Action("done"),))

    return ScriptedPolicy("noting", script)


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "ana.db", user="ana", embedder=None) as memory:
        memory.add("Lives in Paris")
        memory.remind("Take the pill", at="2020-01-01 08:00")
        yield memory


def test_a_resumed_model_gives_the_episodes_of_an_unbroken_run(make_policy, core_suite, tmp_path):
    policy, options = make_policy(), {"episodes": 6, "batch": 2, "seed": 3}
    harness = Harness(max_reply_tokens=4)
    with pytest.raises(KeyboardInterrupt):
        evaluate(Watched(policy, interrupt_at=4), core_suite, harness, journal=tmp_path, **options)
    resumed = evaluate(second := Watched(policy), core_suite, harness, journal=tmp_path, **options)

    def written(episodes):
        return [(e.template, e.verdict, [turn.reply.tokens.output for turn in e.turns]) for e in episodes]

    assert 2 <= len(second.seen) <= 3
    assert written(resumed) == written(evaluate(policy, core_suite, harness, **options))


def test_only_environment_errors_are_played_again(core_suite, tmp_path):
    first = evaluate(Watched(random_policy(), down=(1, 4)), core_suite, episodes=6, journal=tmp_path)
    assert [place for place, episode in enumerate(first) if episode.success is None] == [1, 4]
    again = evaluate(second := Watched(random_policy()), core_suite, episodes=6, journal=tmp_path)
    assert list(second.seen) == [first[1].template, first[4].template]
    assert again == evaluate(random_policy(), core_suite, episodes=6)
    assert again == evaluate(Watched(random_policy(), interrupt_at=0), core_suite, episodes=6, journal=tmp_path)
    for other in ({"seed": 1}, {"split": "dev"}, {"episodes": 2}):
        with pytest.raises(InputError, match="another evaluation"):
            evaluate(random_policy(), core_suite, journal=tmp_path, **{"episodes": 6} | other)


def test_episodes_share_a_copy_of_the_memory_and_stay_private(core_suite, memory, tmp_path):
    before = (tmp_path / "ana.db").read_bytes()
    episodes = evaluate(noting(), core_suite, Harness(memory=memory), episodes=3)
    assert [episode.turns[0].observations[0].text for episode in episodes] == ["added #3", "added #4", "added #5"]
    assert "Take the pill" in episodes[0].supplied.recalled and (tmp_path / "ana.db").read_bytes() == before
    out = tmp_path / "out"
    record(out, {"noting": episodes}, seed=0, temperature=1, command="", config={}, suite="core@1", seconds=0)
    write_report(out)
    modes = {file.name: file.stat().st_mode & 0o777 for file in out.iterdir() if b"the pill" in file.read_bytes()}
    assert modes == dict.fromkeys(["episodes.jsonl", "sample.jsonl", "report.html"], 0o600)


@pytest.mark.parametrize("down", [(), (1,)])
def test_the_copy_resumes_as_the_saved_episodes_left_it(core_suite, memory, tmp_path, down):
    harness, journal = Harness(memory=memory), tmp_path / "journal"
    with pytest.raises(KeyboardInterrupt):
        evaluate(Watched(noting(), interrupt_at=3, down=down), core_suite, harness, episodes=5, journal=journal)
    assert {file.stat().st_mode & 0o777 for file in journal.iterdir()} == {0o600}
    resumed = evaluate(second := Watched(noting()), core_suite, harness, episodes=5, journal=journal)
    assert resumed == evaluate(noting(), core_suite, harness, episodes=5) and len(second.seen) == (4 if down else 2)


@pytest.mark.parametrize(
    ("file", "user", "cause"), [("ana.db", "anna", "did you mean 'ana'"), ("x.db", "ana", "no rec")]
)
def test_a_memory_that_matches_nothing_is_refused(core_suite, memory, tmp_path, file, user, cause):
    with Memory(tmp_path / file, user=user, embedder=None) as mistyped, pytest.raises(InputError, match=cause):
        evaluate(noting(), core_suite, Harness(memory=mistyped), episodes=1)


def test_too_many_tasks_are_refused_before_one_is_drawn(core_suite, monkeypatch):
    monkeypatch.setattr(core_suite, "task", None)
    with pytest.raises(InputError, match=r"at most 1,000,000, .* not 2,000,000,000"):
        evaluate(noting(), core_suite, episodes=2 * 10**9)
