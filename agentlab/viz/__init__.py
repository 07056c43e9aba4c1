"""Widgets, figures and the HTML report. Nothing here loads torch."""

from agentlab.viz.care import care_explorer
from agentlab.viz.curves import rl_figure, sft_figure
from agentlab.viz.mask import loss_mask
from agentlab.viz.play import playground
from agentlab.viz.report import write_report
from agentlab.viz.stepper import episode_view
from agentlab.viz.success import success_figure, template_figure
from agentlab.viz.summary import conclusion, summary_table

__all__ = [
    "care_explorer",
    "conclusion",
    "episode_view",
    "loss_mask",
    "playground",
    "rl_figure",
    "sft_figure",
    "success_figure",
    "summary_table",
    "template_figure",
    "write_report",
]
