"""What the rounds of loops did, as the curves of a results folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from agentlab.experiments.rounds.loop import Loop, Round, controller_decisions, decisions
from agentlab.harness.deciding import tally

ANSWERS = ["role", "case", "reply", "refused", "rules"]


def round_logs(rounds: Mapping[Loop, Sequence[Round]]) -> dict[str, pd.DataFrame]:
    """For `Run.write`: the training curves, `decisions`, `edits`, `causes`, `funnel` and `releases`.

    Where a model was asked, `answers` has each case, its reply and that of the rules. Each row has its `round`, and
    its loop's name as `arm`.
    """
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for loop, done in rounds.items():
        for each in done[1:]:
            for name, table in _tables(loop, each).items():
                if len(table):
                    parts[name].append(table.assign(arm=loop.name, round=each.number))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _tables(loop: Loop, round: Round) -> dict[str, pd.DataFrame]:
    """What the round did, and who decided. Steps count on from round to round."""
    tables = {name: c.assign(step=c["step"] + (round.number - 1) * len(c)) for name, c in round.curves.items()}
    made = decisions(round.diagnosis, round.edits, round.gathered) + controller_decisions(round)
    tables["decisions"] = tally(made).reset_index()
    tables["answers"] = pd.DataFrame([each for each in made if each["asked"]], columns=ANSWERS)
    tables["edits"] = pd.DataFrame([_edit(edit) for edit in round.edits if edit["before"] is not None])
    if round.diagnosis:
        tables["causes"] = round.diagnosis.table()[["side", "cause", "failures"]]
    if round.gathered:
        tables["funnel"] = pd.DataFrame(round.gathered.funnel().items(), columns=["what", "count"])
    if round.proposal:
        reviewed = loop.releases.table().set_index("id").loc[round.proposal.id, ["status", "by"]]
        ids = {"proposal": round.proposal.id, "release": round.release.id}
        tables["releases"] = pd.DataFrame([{**ids, **reviewed, **round.proposal.evidence.get("dev", {})}])
    return tables


def _edit(edit: dict[str, Any]) -> dict[str, Any]:
    said = {"edit": edit["answer"]["reason"], "by": edit["by"]}
    return said | {"before": round(edit["before"], 4), "after": round(edit["after"], 4), "kept": int(edit["kept"])}
