"""Demonstrations, imported trajectories, curation, SFT and RL. The names that need torch are imported on first use."""

from typing import TYPE_CHECKING, Any

from agentlab.training.advantages import care, vanilla
from agentlab.training.controller import Controller
from agentlab.training.curation import curate, mark_errors, masked_by, score_curation
from agentlab.training.curriculum import Curriculum
from agentlab.training.demonstrator import demonstrations
from agentlab.training.rows import token_kinds, tokenise
from agentlab.training.trajectories.exporting import export_trajectories
from agentlab.training.trajectories.importing import import_trajectories, read_trajectories

if TYPE_CHECKING:
    from agentlab.training.fitting import Training, grpo_trainer, sft_trainer, train

__all__ = [
    "Controller",
    "Curriculum",
    "Training",
    "care",
    "curate",
    "demonstrations",
    "export_trajectories",
    "grpo_trainer",
    "import_trajectories",
    "mark_errors",
    "masked_by",
    "read_trajectories",
    "score_curation",
    "sft_trainer",
    "token_kinds",
    "tokenise",
    "train",
    "vanilla",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        from agentlab.training import fitting

        return getattr(fitting, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
