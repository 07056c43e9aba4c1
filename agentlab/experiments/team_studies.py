"""The arms of the two studies of teams: which roles RL should train, and which parts of a team pay."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from agentlab.errors import InputError, unknown
from agentlab.experiments.config import listed
from agentlab.experiments.judging import judged
from agentlab.experiments.results import Results
from agentlab.experiments.run import Run

Arms = Mapping[str, Mapping[str, Any]]  # the parameters that each arm changes

ROLE_ARMS: Arms = {
    "planner": {"rl_roles": ["planner"]},
    "actor": {"rl_roles": ["actor"]},
    "joint": {"rl_roles": ["planner", "actor"]},
    "relative": {"rl_roles": ["planner"], "estimator": "relative"},
}
TEAM_ARMS: Arms = {
    "single": {"team": "single"},
    "three": {},
    "three_no_notes": {"absent_roles": ["memory"]},
    "three_text": {"precedents": "text"},
    "three_vectors": {"precedents": "vectors"},
    "three_batched": {"batched_actions": True},
    "four": {"team": "reflecting"},
    "four_no_reflector": {"team": "reflecting", "absent_roles": ["reflector"]},
    "four_no_notes": {"team": "reflecting", "absent_roles": ["notetaker"]},
}
TURNS_TO_A_ROW = 4  # a single agent's row is a whole episode, with about the tokens of this many rows of a team


def record_role_training(run: Run, arms: Sequence[str] | None = None) -> Results:
    """From one SFT team, RL on the planner, the actor or both, on the same tasks with as many rollouts."""
    run.refuse("rl_roles", because="each of the arms sets it")
    runs = _variants(run, ROLE_ARMS, arms)
    if list(runs) == ["relative"] and "estimator" in run.parameters.injected:
        raise InputError("parameter estimator has no effect, since the arm 'relative' sets it; leave it out")
    curves = {"sft": run.train("sft").assign(arm="sft"), "rl": _curves(runs, "rl")}
    played = {"sft": run.evaluate("sft"), **{name: each.evaluate("rl") for name, each in runs.items()}}
    return run.write(played, curves, {"train": True, "arms": ",".join(runs)})


def record_teams(
    run: Run, arms: Sequence[str] | None = None, judges: Sequence[str] | None = None, judged_episodes: int = 24
) -> Results:
    """One model for each kind of team, which plays all its roles. The judges score episodes of `three`."""
    run.refuse("absent_roles", "precedents", "batched_actions", because="the arms differ by it")
    runs, judges = _variants(run, TEAM_ARMS, arms), listed(judges)
    if judges and "three" not in runs:
        raise InputError("the judges score the arm 'three': add it to arms, or set judges to none")
    if "single" in runs:
        runs["single"] = runs["single"].variant(sft_batch=max(run.config.sft_batch // TURNS_TO_A_ROW, 1))
    curve = _curves(
        {name: each for name, each in runs.items() if not TEAM_ARMS[name].get("absent_roles")} or runs, "sft"
    )
    played = {name: each.evaluate("sft") for name, each in runs.items()}
    if judges:
        played["three"] = judged(runs["three"], judges, judged_episodes)
    parameters = {"arms": ",".join(runs), "judges": ",".join(judges) or "none", "judged_episodes": judged_episodes}
    return run.write(played, {"sft": curve}, {"train": True, **parameters})


def _variants(run: Run, known: Arms, names: Sequence[str] | None) -> dict[str, Run]:
    if run.config.team != "planning":
        raise InputError(f"this study starts from the team 'planning', not {run.config.team!r}")
    for name in set(listed(names)) - known.keys():
        raise unknown("arm", name, known)
    return {name: run.variant(**changes) for name, changes in known.items() if name in (listed(names) or known)}


def _curves(runs: Mapping[str, Run], stage: str) -> pd.DataFrame:
    return pd.concat(run.train(stage).assign(arm=name) for name, run in runs.items())
