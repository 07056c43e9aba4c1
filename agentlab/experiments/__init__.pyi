from .admission import admit
from .bfcl.scoring import score_bfcl
from .config import Config, listed, resolve
from .evaluation import evaluate, with_columns
from .forks import blame
from .judging import blamed, judged
from .results import Results, read_results
from .rounds.logs import round_logs
from .rounds.loop import Loop
from .run import Run
from .statistics import compare, compare_weighted, estimate

__all__ = [
    "Config",
    "Loop",
    "Results",
    "Run",
    "admit",
    "blame",
    "blamed",
    "compare",
    "compare_weighted",
    "estimate",
    "evaluate",
    "judged",
    "listed",
    "read_results",
    "resolve",
    "round_logs",
    "score_bfcl",
    "with_columns",
]
