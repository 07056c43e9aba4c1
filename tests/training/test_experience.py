from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from agentlab.harness import run_episodes
from agentlab.planner import oracle
from agentlab.reward import CareSchedule, Judgement, TrajectoryRelative
from agentlab.training.experience import Experience
from agentlab.training.groups import Outcome, score_step

WON, LOST, BROKEN = (Outcome(success, 0.0, 0.0, 1, 0) for success in (True, False, None))
GARBLED = LOST._replace(malformed=True)


@pytest.fixture
def rollouts(core_suite):
    """Three of each of two tasks, told apart by their seeds."""
    episodes = run_episodes(oracle(), [core_suite.task("set_alarm"), core_suite.task("text_contact")])
    return [replace(episodes[index // 3], seed=index) for index in range(6)]


def test_advantages_are_against_every_reward_so_far(rollouts):
    experience = Experience(TrajectoryRelative(replay=False))
    experience.score([WON, WON, LOST, BROKEN, GARBLED, WON._replace(malformed=True)], rollouts, 3)
    score, trained = experience.score([LOST] * 5 + [BROKEN], rollouts, 3)
    rewards = np.array([1, 1, 0, -0.5, 0.5, *[0] * 5])
    assert score.advantages == pytest.approx([-rewards.mean() / rewards.std()] * 5 + [0], rel=1e-4)
    assert score.weights == pytest.approx([1 / 6] * 3 + [1 / 4] * 2 + [0]) and trained == rollouts


def test_a_stored_success_joins_only_a_group_of_its_task_that_failed_whole(rollouts):
    experience = Experience(TrajectoryRelative())
    _, trained = experience.score([WON, WON._replace(malformed=True), LOST, LOST, LOST, LOST], rollouts, 3)
    assert trained == rollouts
    score, trained = experience.score([LOST, LOST, BROKEN, LOST, LOST, LOST], rollouts, 3)
    assert [episode.seed for episode in trained] == [0, 0, 2, 3, 4, 5]
    assert [advantage > 0 for advantage in score.advantages] == [False, True, False, False, False, False]
    assert (score.metrics["replayed"], score.metrics["success"]) == (1, 0)
    assert score.metrics["running_mean"] == pytest.approx(1.5 / 11)


def test_a_stored_experience_opens(rollouts):
    experience = Experience(TrajectoryRelative())
    experience.load(Path(__file__).parents[1] / "fixtures" / "experience-v1")
    assert experience.running.count == 6 and experience.score([LOST] * 6, rollouts, 3)[0].metrics["replayed"] == 1


def test_a_judges_grade_is_the_reward_and_the_verifier_has_no_say():
    labels = ["1", "3", None, "environment_error", "3"]
    outcomes = [WON._replace(progress=i / 5, judgement=Judgement(label)) for i, label in enumerate(labels)]
    score = score_step([*outcomes, BROKEN._replace(judgement=Judgement("5"))], 6, CareSchedule(), True)
    assert score.advantages == pytest.approx([-(2**0.5), 0.5**0.5, 0, 0, 0.5**0.5, 0], rel=1e-4)
    assert score.weights == pytest.approx([1 / 3, 1 / 3, 0, 0, 1 / 3, 0])
    assert [score.metrics[name] for name in ("success", "unscored", "environment_errors")] == [1, 2, 1]
