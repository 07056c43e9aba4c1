"""Rewards, advantages and judges."""

from agentlab.reward.care import CareSchedule, GroupScore, care_advantages, score_group
from agentlab.reward.judges import Judge, Judgement, ModelJudge, Panel, confusion
from agentlab.reward.relative import TrajectoryRelative

__all__ = [
    "CareSchedule",
    "GroupScore",
    "Judge",
    "Judgement",
    "ModelJudge",
    "Panel",
    "TrajectoryRelative",
    "care_advantages",
    "confusion",
    "score_group",
]
