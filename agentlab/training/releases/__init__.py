"""Immutable releases of data, sampling weights and harness, and their review. docs/releases.md is the manual."""

from agentlab.training.releases.content import Content
from agentlab.training.releases.release import Release
from agentlab.training.releases.store import Releases

__all__ = ["Content", "Release", "Releases"]
