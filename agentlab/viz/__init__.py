"""Widgets, figures and the HTML report. Nothing here loads torch."""

from agentlab.viz.ablation import Ablation, Measure
from agentlab.viz.bands import training_figure
from agentlab.viz.blame import blame_figure
from agentlab.viz.browser import run_browser
from agentlab.viz.care import care_explorer
from agentlab.viz.curves import rl_figure, sft_figure
from agentlab.viz.diagnosis import diagnosis_figure
from agentlab.viz.harness import cost_figure, harness_ablation
from agentlab.viz.histories import LongHistories
from agentlab.viz.judges import judge_figure, judge_table
from agentlab.viz.mask import loss_mask
from agentlab.viz.play import playground
from agentlab.viz.recorded import load_results
from agentlab.viz.report import write_report
from agentlab.viz.review import review_panel
from agentlab.viz.rounds import (
    coevolution_ablation,
    flywheel_ablation,
    log_table,
    response_figure,
    response_table,
    rounds_figure,
    rounds_table,
)
from agentlab.viz.saving import export, exports
from agentlab.viz.scaling import Scaling
from agentlab.viz.stepper import episode_view
from agentlab.viz.studies import (
    calibration_ablation,
    efficiency_ablation,
    interface_ablation,
    masking_ablation,
    role_ablation,
    team_ablation,
)
from agentlab.viz.success import success_figure, template_figure
from agentlab.viz.summary import conclusion, summary_table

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
