"""Persistent memory: records with provenance in one SQLite file, found by keywords and by meaning."""

from agentlab.harness.memory.evidence import as_evidence
from agentlab.harness.memory.memory import Memory
from agentlab.harness.memory.records import Record

__all__ = ["Memory", "Record", "as_evidence"]
