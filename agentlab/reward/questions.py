# forwarder
# ruff: noqa
from agentlab.reward.judges import OUTCOME, SCORE, STEP, answered, ask, each_reply, moves, read_label, recount
