from .advantages import care, vanilla
from .controller import Controller
from .curation import curate, mark_errors, masked_by, score_curation
from .curriculum import Curriculum
from .demonstrator import demonstrations
from .fitting import Training, grpo_trainer, sft_trainer, train
from .rows import token_kinds, tokenise
from .trajectories.exporting import export_trajectories
from .trajectories.importing import import_trajectories, read_trajectories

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
