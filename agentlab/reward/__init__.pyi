from .care import CareSchedule, GroupScore, care_advantages, score_group
from .judges import Judge, Judgement, ModelJudge, Panel, confusion
from .relative import TrajectoryRelative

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
