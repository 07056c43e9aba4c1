"""The harness and the episode loop."""

from agentlab.harness.harness import Harness
from agentlab.harness.loop import Rollout, replay, run_episodes

__all__ = ["Harness", "Rollout", "replay", "run_episodes"]
