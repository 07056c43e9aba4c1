from .ablation import INVALID, SUCCESS, TOKENS, Ablation, Measure, load_results
from .arms import colour
from .browser import run_browser
from .episodes import episode_view
from .figures import (
    Chart,
    compute_figure,
    diagnosis_figure,
    draw_curves,
    draw_differences,
    literal,
    rl_figure,
    sft_figure,
    success_figure,
    template_figure,
    tidy,
    training_figure,
)
from .judging import blame_figure, judge_figure, judge_table
from .markup import Conclusion
from .play import playground
from .report import conclusion, summary_table, write_report
from .review import log_table, review_panel
from .saving import captioned, export, exports
from .taps import Panel, panels_of, tap_figure
from .widgets import care_explorer, loss_mask

__all__ = [
    "INVALID",
    "SUCCESS",
    "TOKENS",
    "Ablation",
    "Chart",
    "Conclusion",
    "Measure",
    "Panel",
    "blame_figure",
    "captioned",
    "care_explorer",
    "colour",
    "compute_figure",
    "conclusion",
    "diagnosis_figure",
    "draw_curves",
    "draw_differences",
    "episode_view",
    "export",
    "exports",
    "judge_figure",
    "judge_table",
    "literal",
    "load_results",
    "log_table",
    "loss_mask",
    "panels_of",
    "playground",
    "review_panel",
    "rl_figure",
    "run_browser",
    "sft_figure",
    "success_figure",
    "summary_table",
    "tap_figure",
    "template_figure",
    "tidy",
    "training_figure",
    "write_report",
]
