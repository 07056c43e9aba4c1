from .harness import Harness
from .loop import Cast, run_episodes
from .memory import Memory, as_evidence
from .replays import replay, screenshots
from .rollout import Rollout
from .team_oracles import team_oracle
from .teams import PlanningTeam, Precedents, ReflectingTeam

__all__ = [
    "Cast",
    "Harness",
    "Memory",
    "PlanningTeam",
    "Precedents",
    "ReflectingTeam",
    "Rollout",
    "as_evidence",
    "replay",
    "run_episodes",
    "screenshots",
    "team_oracle",
]
