"""The harness and the episode loop."""

from agentlab.harness.harness import Harness
from agentlab.harness.loop import replay, run_episodes
from agentlab.harness.rollout import Rollout

__all__ = ["Harness", "Rollout", "replay", "run_episodes"]
