"""The logs of a loop's rounds, added up."""

import pandas as pd

from agentlab.errors import InputError
from agentlab.experiments.results import Results
from agentlab.viz.arms import title

# For each log: the columns that name a row, and those that are added up over seeds and rounds.
LOGS = {
    "decisions": (["role", "by"], ["decisions", "after_a_refusal"]),
    "causes": (["side", "cause"], ["failures"]),
    "funnel": (["what"], ["count"]),
}


def log_table(results: Results, name: str) -> pd.DataFrame:
    """`decisions`, `causes` or `funnel`: a column for each arm, added up over seeds and rounds."""
    if name not in LOGS:
        raise InputError(f"there is no log {name!r}; choose from {', '.join(LOGS)}")
    if name not in results.curves:
        raise InputError(f"these results have no {name} (curve_{name}.csv)")
    (rows, values), log = LOGS[name], results.curves[name]
    log = log.assign(**{key: log[key].astype(object).fillna("") for key in (*rows, "arm")})  # or their counts are lost
    table = log.pivot_table(values, rows, "arm", "sum", fill_value=0, sort=False)
    return table.rename(columns=title, level="arm").rename_axis(columns=[None, None])
