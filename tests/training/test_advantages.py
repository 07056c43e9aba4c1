from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from agentlab.episode import Verdict
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.planner import oracle
from agentlab.reward import CareSchedule, Judgement, TrajectoryRelative
from agentlab.training.advantages import Experience, care, rewarded, score_step

WON, LOST, BROKEN = (("success", False), ("failure", False), ("environment_error", False))
GARBLED, WON_GARBLED = ("failure", True), ("success", True)


@pytest.fixture
def rollouts(core_suite):
    """Three of each of two tasks, told apart by their seeds, with these outcomes."""
    tasks = [core_suite.task("set_alarm"), core_suite.task("text_contact")]
    episodes = run_episodes(oracle(), tasks)

    def make(outcomes, judgements=(None,) * 6):
        for index, ((outcome, malformed), judgement) in enumerate(zip(outcomes, judgements, strict=True)):
            episode = replace(episodes[index // 3], seed=index, verdict=Verdict(outcome, index / 5, ""))
            episode = rewarded(episode, tasks[index // 3], Harness(), judgement=judgement)
            yield replace(episode, metadata=episode.metadata | {"malformed": malformed})

    return lambda *given: list(make(*given))


def score(estimator, episodes, size=3, schedule=None):
    scored, metrics = score_step(episodes, size, estimator, schedule)
    return [s.advantages[0] for s in scored], [s.weight for s in scored], [s.episode.seed for s in scored], metrics


def test_advantages_are_against_every_reward_so_far(rollouts):
    experience = Experience(TrajectoryRelative(replay=False))
    score(experience, rollouts([WON, WON, LOST, BROKEN, GARBLED, WON_GARBLED]))
    advantages, weights, trained, _ = score(experience, rollouts([LOST] * 5 + [BROKEN]))
    rewards = np.array([1, 1, 0, -0.5, 0.5, *[0] * 5])
    assert advantages == pytest.approx([-rewards.mean() / rewards.std()] * 5 + [0], rel=1e-4)
    assert weights == pytest.approx([1 / 6] * 3 + [1 / 4] * 2 + [0]) and trained == [*range(6)]


def test_a_stored_success_joins_only_a_group_of_its_task_that_failed_whole(rollouts):
    experience = Experience(TrajectoryRelative())
    assert score(experience, rollouts([WON, WON_GARBLED, LOST, LOST, LOST, LOST]))[2] == [*range(6)]
    advantages, _, trained, metrics = score(experience, rollouts([LOST, LOST, BROKEN, LOST, LOST, LOST]))
    assert trained == [0, 0, 2, 3, 4, 5]
    assert [advantage > 0 for advantage in advantages] == [False, True, False, False, False, False]
    assert (metrics["replayed"], metrics["success"]) == (1, 0)
    assert metrics["running_mean"] == pytest.approx(1.5 / 11)


def test_a_stored_experience_opens(rollouts):
    experience = Experience(TrajectoryRelative())
    experience.load(Path(__file__).parents[1] / "fixtures" / "experience-v1")
    assert experience.running.count == 6
    assert score(experience, rollouts([LOST] * 6))[3]["replayed"] == 0  # its success is of a task of core@1
    then = [replace(episode, suite="core@1", goal="Wake me at 10:15") for episode in rollouts([LOST] * 6)]
    assert score(experience, then)[3]["replayed"] == 1


def test_a_judges_grade_is_the_reward_and_the_verifier_has_no_say(rollouts):
    said = [Judgement(label) for label in ("1", "3", None, "environment_error", "3", "5")]
    advantages, weights, _, metrics = score(care, rollouts([WON] * 5 + [BROKEN], said), 6, CareSchedule())
    assert advantages == pytest.approx([-(2**0.5), 0.5**0.5, 0, 0, 0.5**0.5, 0], rel=1e-4)
    assert weights == pytest.approx([1 / 3, 1 / 3, 0, 0, 1 / 3, 0])
    assert [metrics[name] for name in ("success", "unscored", "environment_errors")] == [1, 2, 1]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (lambda group: [1.0], "one advantage for each of the group's 3"),
        (lambda group: None, "one advantage for each"),
        (lambda group: [[1.0] * 99] * 3, "99 advantages for an episode of"),
        (lambda group: np.zeros(3) * np.nan, "not finite"),
    ],
)
def test_a_slip_in_an_estimator_is_explained(rollouts, estimator, message):
    with pytest.raises(InputError, match=message):
        score(estimator, rollouts([WON] * 6))
