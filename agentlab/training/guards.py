# forwarder
# ruff: noqa
from agentlab.training.trainable import MAX_WEIGHT, for_evaluation, check_trainable, checked_weight
