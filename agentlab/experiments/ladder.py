"""Where does size pay? One model for each role and size, trained once, and teams that cross them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import pandas as pd

from agentlab.episode import Episode
from agentlab.errors import InputError
from agentlab.experiments import material
from agentlab.experiments.config import TEAM_ROLES, Evaluation, chosen, listed
from agentlab.experiments.evaluation import with_columns
from agentlab.experiments.forks import blame
from agentlab.experiments.results import Results
from agentlab.experiments.run import Run
from agentlab.files import write_text

# Each profile's models with their learning rates. docs/team-studies.md says how those of `tiny` were chosen.
LADDERS = {
    "smoke": {"tiny-24x2": 6e-3, "tiny-32x2": 6e-3},
    "tiny": {"tiny-32x3": 6e-3, "tiny-72x3": 2e-3, "tiny-112x4": 2e-3, "tiny-192x4": 1e-3},
    "laptop": {"HuggingFaceTB/SmolLM2-135M-Instruct": 1.5e-3, "HuggingFaceTB/SmolLM2-360M-Instruct": 1.5e-3},
    "gpu": {f"Qwen/Qwen3-{size}": 2e-4 for size in ("0.6B", "1.7B", "4B", "14B")},
}


def record_ladder(
    run: Run, ladder: Sequence[str] | None = None, learning_rates: Sequence[float] | None = None
) -> Results:
    """Evaluate every planner with every actor, the memory manager at each size, and all roles at each size.

    `ladder` names models from the smallest up, and a role that is not scaled has the first. The failures of the
    smallest and the largest team are blamed. An arm is named by its rungs: `p2a1m1` has the second model as planner.
    Without a ladder it is the profile's, with its learning rates unless the run has another `sft_learning_rate`.
    """
    config, rates = run.config, listed(learning_rates)
    run.refuse("model", "sft_roles", because="each role is trained apart, on each model of the ladder")
    if rates:
        run.refuse("sft_learning_rate", because="learning_rates are given")
    if not (ladder := listed(ladder)):
        ladder = list(LADDERS[config.profile])
        rates = rates or ([] if "sft_learning_rate" in chosen(config) else list(LADDERS[config.profile].values()))
    if config.team != "planning":
        raise InputError(f"a ladder needs the team 'planning', not {config.team!r}")
    if len(set(ladder)) != len(ladder) or len(ladder) < 2:
        raise InputError(f"ladder must be a list of two or more different models, not {ladder!r}")
    if rates and len(rates) != len(ladder):
        raise InputError(f"there are {len(rates)} learning_rates for the {len(ladder)} models of the ladder")
    roles = [role for role in TEAM_ROLES["planning"] if role not in config.absent_roles]
    rates = rates or [config.sft_learning_rate] * len(ladder)
    runs = {
        (role, rung): run.variant(model=model, sft_learning_rate=rate, sft_roles=[role])
        for rung, (model, rate) in enumerate(zip(ladder, rates, strict=True))
        for role in roles
    }
    sizes = [_parameters(runs["planner", rung]) for rung in range(len(ladder))]
    if sizes != sorted(set(sizes)):
        found = ", ".join(f"{model} has {size:,}" for model, size in zip(ladder, sizes, strict=True))
        raise InputError(f"ladder must go from fewer parameters to more, but {found}")
    curves = [each.train("sft").assign(arm=f"{role[0]}{rung + 1}") for (role, rung), each in runs.items()]
    arms: dict[str, list[Episode]] = {}
    for cell in _cells(len(ladder), len(roles)):
        cast = {role: runs[role, rung] for role, rung in zip(roles, cell, strict=True)}
        name = "".join(f"{role[0]}{rung + 1}" for role, rung in zip(roles, cell, strict=True))
        lead = cast.pop("planner")
        ends = set(cell) in ({0}, {len(ladder) - 1})
        played = _blamed(lead, cast) if ends else lead.evaluate("sft", cast)
        own = {f"{role}_parameters": sizes[rung] for role, rung in zip(roles, cell, strict=True)}
        arms[name] = [with_columns(episode, own | _rescues(episode)) for episode in played]
    parameters = {"train": True, "ladder": ",".join(ladder), "learning_rates": ",".join(map(str, rates))}
    return run.write(arms, {"sft": pd.concat(curves)}, parameters, ladder=ladder)


def _cells(rungs: int, roles: int) -> list[tuple[int, ...]]:
    cells = [(planner, actor, 0) for planner, actor in product(range(rungs), repeat=2)]
    cells += [cell for rung in range(rungs) for cell in ((0, 0, rung), (rung, rung, rung))]
    return list(dict.fromkeys(cell[:roles] for cell in cells))


def _parameters(run: Run) -> int:
    """With the embeddings, and without adapters or continuous memory."""

    def make(folder: Path) -> None:
        model = run.policy("base", lora_rank=None, memory_vectors=0).model
        write_text(folder / "parameters.json", json.dumps(sum(each.numel() for each in model.parameters())))

    return int(json.loads((run.stage("parameters", {}, make, [Evaluation]) / "parameters.json").read_bytes()))


def _blamed(run: Run, cast: Mapping[str, Run]) -> list[Episode]:
    """The evaluation, with `metadata["blame"]` on each failure."""
    episodes, c = run.evaluate("sft", cast), run.config

    def play(_: Path) -> list[Episode]:
        tasks = [run.suite.from_seed(episode.template, episode.task_seed) for episode in episodes]
        harness = material.without(run.harness, c.absent_roles)
        found = iter(blame(run.players("sft", cast), tasks, episodes, harness, c.batch_episodes))
        return [replace(e, metadata=next(found).episode.metadata) if e.success is False else e for e in episodes]

    models = {role: Path(each.checkpoint("sft")).name for role, each in {"planner": run, **cast}.items()}
    return run.played("blame", models, play)


def _rescues(episode: Episode) -> dict[str, int]:
    return {
        f"rescued_by_{role}": int(bool(fork["success"])) for role, fork in episode.metadata.get("blame", {}).items()
    }
