# forwarder
# ruff: noqa
from agentlab.training.demonstrator import (
    teacher_demonstrations,
    _until_passed,
    _play,
    _free_memory,
    _for_student,
    REPLY_TOKENS,
)
