from .advantages import care, vanilla
from .collectors import Collectors
from .controller import Controller
from .curriculum import Curriculum
from .demonstrator import demonstrations
from .general import general_calls
from .grpo import CareTrainer, grpo_trainer
from .masking import curate, mark_errors, masked_by, score_curation
from .rows import token_kinds, tokenise
from .sft import MaskedSFTTrainer, sft_trainer
from .trainer import Training, train
from .trajectories.import_export import export_trajectories, import_trajectories, read_trajectories

__all__ = [
    "CareTrainer",
    "Collectors",
    "Controller",
    "Curriculum",
    "MaskedSFTTrainer",
    "Training",
    "care",
    "curate",
    "demonstrations",
    "export_trajectories",
    "general_calls",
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
