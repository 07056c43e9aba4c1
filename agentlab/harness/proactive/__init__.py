"""Proactive help: notifications become events, affairs and proposed tasks, which wait for the user's approval."""

from agentlab.harness.proactive.assistant import Assistant
from agentlab.harness.proactive.records import Affair, Event, Notification, Proposal
from agentlab.harness.proactive.rules import always_propose, never_propose, rules
from agentlab.harness.proactive.scoring import Score, score
from agentlab.harness.proactive.streams import streams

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
