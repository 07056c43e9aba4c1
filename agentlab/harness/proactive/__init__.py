"""Proactive help: notifications become events, affairs and proposed tasks, which wait for the user's approval."""

from agentlab.harness.proactive.affairs import Affair, Event, Notification, Proposal
from agentlab.harness.proactive.assistant import Assistant
from agentlab.harness.proactive.benchmark import Score, score, streams
from agentlab.harness.proactive.deciders import always_propose, never_propose, rules

__all__ = [
    "Affair",
    "Assistant",
    "Event",
    "Notification",
    "Proposal",
    "Score",
    "always_propose",
    "never_propose",
    "rules",
    "score",
    "streams",
]
