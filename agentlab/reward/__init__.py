"""Rewards and advantages."""

from agentlab.reward.care import CareSchedule, GroupScore, care_advantages, score_group

__all__ = ["CareSchedule", "GroupScore", "care_advantages", "score_group"]
