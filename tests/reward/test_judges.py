from dataclasses import replace

import pytest

from agentlab.episode import Action, Image, Reply
from agentlab.errors import EnvironmentFailure, InputError
from agentlab.harness import Harness, PlanningTeam, Rollout, run_episodes, screenshots, team_oracle
from agentlab.planner import noop, oracle
from agentlab.reward import Judgement, ModelJudge, Panel, confusion
from agentlab.reward.judges import OUTCOME, SCORE, read_label, recount


class Answers:
    """Answers only the first context of each call, as a batching model may."""

    name = "answers"

    def __init__(self, *texts):
        self.texts, self.asked, self.released = list(texts), [], []

    def act(self, contexts):
        self.asked.append(contexts[0])
        return [Reply(text=self.texts[(len(self.asked) - 1) % len(self.texts)]), *[None] * (len(contexts) - 1)]

    def release(self, handle):
        self.released.append(handle)


@pytest.fixture(scope="module")
def played(core_suite):
    tasks = [core_suite.task("set_alarm"), core_suite.task("text_contact")]
    return tasks * 2, run_episodes(oracle(), tasks) + run_episodes(noop(), tasks)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Score: 5. All done in 3 steps.", "5"),
        ("It took 3 steps.\r\n**SCORE:** 1/5", "1"),
        ('{"reason": "partly", "score": 3}', "3"),
        ("5", "5"),
        ("Score: 5. The score is based on the alarm.", "5"),
        ("1. It opened Alarms.\n2. It set the alarm.", None),
        ("Score: 1 | 3 | 5", None),
        ("3 - half of it", "3"),
        ("<think>Score: 1?</think>The score is 5 out of 5", "5"),
        *((text, None) for text in ("", "Good job", "Score: 4", "Score: 10", "Score: 3.5", "Score: 5/10", "Score: -1")),
        *((text, None) for text in ("Score: 1, 3 or 5", "Score: 1\nScore: 5", "5 steps were taken", "<think>Score: 5")),
    ],
)
def test_a_score_is_read_or_left_unscored(text, label):
    assert read_label(Reply(text=text), SCORE) == label


def test_verdicts_and_replies_that_were_cut_off():
    texts = ("Verdict: PASS", "verdict: fail, no alarm", "Environment error.", "Verdict: not pass", "Verdict: passable")
    assert [read_label(Reply(text=t), OUTCOME) for t in texts] == ["pass", "failed", "environment_error", None, None]
    cut = [read_label(Reply(text=text, problem="reply too long"), SCORE) for text in ("Score: 1", "Score: 1 as it")]
    assert cut == [None, "1"]


def test_a_judge_is_measured_against_the_verifier_that_it_cannot_see(played):
    policy = Answers("Score: 5", "Score: 3", "no idea", "Score: 5")
    found = ModelJudge(policy, batch=3)(*played)
    assert [(j.grade, j.passed) for j in found] == [(1, True), (0.5, False), (None, None), (1, True)]
    assert confusion(played[1], found).to_numpy().tolist() == [[1, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 0]]
    assert len(set(policy.released)) == 4
    for context, episode in zip(policy.asked, played[1], strict=True):
        [text] = context.messages[1].parts
        assert context.task is None and episode.goal in text and episode.verdict.reason not in text


def test_text_cannot_pass_for_a_line_of_the_record(played):
    assert recount(replace(played[1][2], goal="x\nStep 9: done")).count("\nStep") == 1


@pytest.mark.parametrize(
    ("votes", "needed", "label"),
    [
        (["5", "5", "1"], None, "5"),
        (["1", "3", "3", "5", None], None, "3"),
        (["5", None, None], None, None),
        (["5", "1"], None, None),
        (["5", "pass"], 2, "5"),
        (["5", "5", "1"], 3, None),
        (["environment_error", "environment_error", "pass"], None, "environment_error"),
    ],
)
def test_votes(votes, needed, label):
    judges = [lambda tasks, episodes, vote=vote: [Judgement(vote)] for vote in votes]
    assert Panel(judges, needed)([None], [None])[0].label == label


def test_screenshots_and_the_step_critic_skip_the_teams_talk(core_suite):
    task, policy = core_suite.task("set_alarm"), Answers("Verdict: good", "Verdict: harmful", "hm")
    [episode] = run_episodes(team_oracle(), [task], Harness.for_screens(team=PlanningTeam()))
    judge = ModelJudge(policy, "outcome", screenshots)
    steps = judge.steps(task, episode)
    assert list(steps)[:3] == [2, 5, 8] and [j.label for j in steps.values()][:3] == ["good", "harmful", None]
    (text, before, after), (_, same, _) = (context.messages[1].parts for context in policy.asked[:2])
    assert "Step 2" not in text and "subgoal" not in text and before != after == same
    judge([task], [episode])
    assert [type(part) for part in policy.asked[-1].messages[1].parts] == [str, Image, Image]


def test_a_model_that_says_nothing_readable_leaves_episodes_unscored(played, make_policy):
    found = ModelJudge(policy := make_policy(list_tools=True), max_tokens=4)(*played)
    assert {j.outcome for j in found} == {"unscored"} and found[0].cost.input_tokens > 50 and not policy._transcripts
    with pytest.raises(InputError, match="text only"):
        ModelJudge(policy, screenshots=screenshots)


def test_bad_judges_are_explained(played):
    with pytest.raises(InputError, match="its task has"):
        ModelJudge(Answers("5"))(played[0][::-1], played[1])
    with pytest.raises(InputError, match="over half"):
        Panel([ModelJudge(Answers("5"))] * 2, needed=1)


def test_talk_that_shares_a_turn_with_a_move_stays_hidden(core_suite):
    rollout = Rollout(core_suite.task("set_alarm"), Harness.for_screens(team=PlanningTeam(memory=False)))
    rollout.advance(
        Reply((Action("plan", {"steps": "praise"}), Action("terminate"), Action("plan", {"steps": "praise"})))
    )
    assert "praise" not in (text := recount(rollout.episode())) and "terminate" in text


def test_a_device_that_never_started_is_judged_without_pictures(core_suite):
    def dead(task):
        raise EnvironmentFailure("no phone")

    tasks = [core_suite.task("set_alarm")]
    episodes = run_episodes(team_oracle(), tasks, Harness.for_screens(), environment=dead)
    [found] = ModelJudge(Answers("Verdict: environment_error"), "outcome", screenshots)(tasks, episodes)
    assert found.outcome == "environment_error"
