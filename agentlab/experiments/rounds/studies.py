"""The two studies of the loop: targeted against uniform data, and co-evolution against a fixed harness."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments.evaluation import with_columns
from agentlab.experiments.fits import DECISIONS
from agentlab.experiments.results import Results
from agentlab.experiments.rounds.evidence import decisions
from agentlab.experiments.rounds.instructing import response
from agentlab.experiments.rounds.loop import Loop, Round
from agentlab.experiments.run import Run
from agentlab.training.deciding import tally


def record_flywheel(run: Run) -> Results:
    """From one cold start, as many new tasks, rollouts and SFT steps for `uniform` as for `targeted`."""
    loops = {
        "uniform": Loop(run, "uniform", data="uniform", edit=None, rl=False),
        "targeted": Loop(run, "targeted", data="targeted", edit=None, rl=False),
    }
    rounds = {name: list(loop) for name, loop in loops.items()}
    arms = {"sft": loops["uniform"].evaluate(rounds["uniform"][0])}
    arms |= {name: loop.evaluate(rounds[name][-1]) for name, loop in loops.items()}
    return _write(run, arms, loops, rounds, {})


def record_coevolution(run: Run) -> Results:
    """From one model, as many RL steps in every arm.

    The fixed harness has the suite's skills and memory, and the editor's first revision. So co-evolution is set against
    a harness that was tuned too, and differs from it only in that the edits go on.
    """
    run.refuse("skills", "memory", because="each of the three arms sets it")
    if run.config.interface != "tools":
        raise InputError("this study needs the interface 'tools', whose demonstrations follow instructions")
    loops = {
        "model_only": Loop(run, "model_only", data=None, edit=None, instruct=True, skills=False, memory=False),
        "fixed_harness": Loop(run, "fixed_harness", data=None, edit="first", skills=True, memory=True),
        "coevolution": Loop(run, "coevolution", data=None, edit="every", skills=True, memory=True),
    }
    rounds = {name: list(loop) for name, loop in loops.items()}
    arms = {
        name: [
            with_columns(episode, {"round": each.number})
            for each in reversed(rounds[name])  # the sample takes the first episodes
            for episode in loop.evaluate(each, held_out=each.number == run.config.rounds)
        ]
        for name, loop in loops.items()
    }
    cold, start = Path(run.checkpoint("sft")), rounds["coevolution"][0].model
    models = {"sft": cold} | ({} if start == cold else {"instructed": start})
    shown = [response(run, model, run.config.split).assign(arm=name) for name, model in models.items()]
    return _write(run, arms, loops, rounds, {"response": pd.concat(shown)})


def _write(
    run: Run,
    arms: Mapping[str, list[Episode]],
    loops: Mapping[str, Loop],
    rounds: Mapping[str, list[Round]],
    more: dict[str, pd.DataFrame],
) -> Results:
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    for arm, loop in loops.items():
        for each in rounds[arm][1:]:
            for name, table in _tables(loop, each).items():
                parts[name] += [table.assign(arm=arm, round=each.number)] * bool(len(table))
    curves = {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items() if tables}
    return run.write(arms, curves | more, {"train": True})


def _tables(loop: Loop, round: Round) -> dict[str, pd.DataFrame]:
    """What the round did, and who decided. Steps count on from round to round."""
    tables = {name: c.assign(step=c["step"] + (round.number - 1) * len(c)) for name, c in round.curves.items()}
    made = decisions(round.diagnosis, round.edits, round.gathered)
    if "rl" in round.curves and loop.run.config.control_every:
        made += json.loads((round.model / DECISIONS).read_bytes())
    tables["decisions"] = tally(made).reset_index()
    tables["edits"] = pd.DataFrame([_edit(edit) for edit in round.edits if edit["before"] is not None])
    if round.diagnosis:
        tables["causes"] = round.diagnosis.table()[["side", "cause", "failures"]]
    if round.gathered:
        tables["funnel"] = pd.DataFrame(round.gathered.funnel().items(), columns=["what", "count"])
    if round.proposal:
        reviewed = loop.releases.table().set_index("id").loc[round.proposal.id, ["status", "by"]]
        tables["releases"] = pd.DataFrame([{"proposal": round.proposal.id, **reviewed, "release": round.release.id}])
    return tables


def _edit(edit: dict[str, Any]) -> dict[str, Any]:
    said = {"edit": edit["answer"]["reason"], "by": edit["by"]}
    return said | {"before": round(edit["before"], 4), "after": round(edit["after"], 4), "kept": int(edit["kept"])}
