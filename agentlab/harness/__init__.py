"""The harness, teams of roles, memory and the episode loop."""

from agentlab.harness.harness import Harness
from agentlab.harness.loop import replay, run_episodes, screenshots
from agentlab.harness.memory import Memory, as_evidence
from agentlab.harness.precedents import Precedents
from agentlab.harness.rollout import Rollout
from agentlab.harness.team_oracle import team_oracle
from agentlab.harness.teams import Cast, PlanningTeam, ReflectingTeam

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
