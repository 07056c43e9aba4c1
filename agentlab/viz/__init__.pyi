from .ablation import Ablation, Measure
from .bands import training_figure
from .blame import blame_figure
from .browser import run_browser
from .care import care_explorer
from .curves import rl_figure, sft_figure
from .diagnosis import diagnosis_figure
from .harness import cost_figure, harness_ablation
from .histories import LongHistories
from .judges import judge_figure, judge_table
from .mask import loss_mask
from .play import playground
from .recorded import load_results
from .report import write_report
from .review import review_panel
from .rounds import (
    coevolution_ablation,
    flywheel_ablation,
    log_table,
    response_figure,
    response_table,
    rounds_figure,
    rounds_table,
)
from .saving import export, exports
from .scaling import Scaling
from .stepper import episode_view
from .studies import (
    calibration_ablation,
    efficiency_ablation,
    interface_ablation,
    masking_ablation,
    role_ablation,
    team_ablation,
)
from .success import success_figure, template_figure
from .summary import conclusion, summary_table

__all__ = [
    "Ablation",
    "LongHistories",
    "Measure",
    "Scaling",
    "blame_figure",
    "calibration_ablation",
    "care_explorer",
    "coevolution_ablation",
    "conclusion",
    "cost_figure",
    "diagnosis_figure",
    "efficiency_ablation",
    "episode_view",
    "export",
    "exports",
    "flywheel_ablation",
    "harness_ablation",
    "interface_ablation",
    "judge_figure",
    "judge_table",
    "load_results",
    "log_table",
    "loss_mask",
    "masking_ablation",
    "playground",
    "response_figure",
    "response_table",
    "review_panel",
    "rl_figure",
    "role_ablation",
    "rounds_figure",
    "rounds_table",
    "run_browser",
    "sft_figure",
    "success_figure",
    "summary_table",
    "team_ablation",
    "template_figure",
    "training_figure",
    "write_report",
]
