"""Persistent memory: records with provenance in one SQLite file, found by keywords and by meaning."""

from agentlab.harness.memory.records import Record, as_evidence
from agentlab.harness.memory.store import Memory

__all__ = ["Memory", "Record", "as_evidence"]
