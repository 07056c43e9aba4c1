from .admission import admit
from .bfcl.scoring import score_bfcl
from .config import Config, resolve
from .evaluation import evaluate
from .forks import blame
from .harness_study import record_harness
from .histories.study import record_histories
from .ladder import record_ladder
from .results import read_results
from .rounds.loop import Loop
from .rounds.studies import record_coevolution, record_flywheel
from .run import Run
from .statistics import compare, estimate
from .team_studies import record_role_training, record_teams

__all__ = [
    "Config",
    "Loop",
    "Run",
    "admit",
    "blame",
    "compare",
    "estimate",
    "evaluate",
    "read_results",
    "record_coevolution",
    "record_flywheel",
    "record_harness",
    "record_histories",
    "record_ladder",
    "record_role_training",
    "record_teams",
    "resolve",
    "score_bfcl",
]
