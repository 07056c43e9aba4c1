"""The smallest difference in success that a planned sweep could detect."""

import math
from dataclasses import dataclass

import pandas as pd
from scipy import optimize, stats

from agentlab.errors import InputError
from agentlab.experiments.statistics import Source, combine, error_rate, is_rate, paired, sources

__all__ = ["Spread", "detectable_effect", "pilot_spread"]

MAX_COUNT = 10**6


@dataclass(frozen=True)
class Spread:
    """Standard deviations of B's success less A's. The defaults are assumptions, for planning without a pilot."""

    seed: float = 0.03
    template: float = 0.1
    task: float = 0.0
    episode: float = math.sqrt(0.5)  # two fair coins, the most that it can be


def pilot_spread(a: pd.DataFrame, b: pd.DataFrame, column: str = "success") -> Spread:
    """The spread that two finished arms show. What one seed or one template cannot show keeps its default."""
    sample, _ = paired(a, b, column)
    tasks, *repeats = sources(sample, fixed_templates=True)
    templates, *seeds = sources(sample, fixed_templates=False)
    if not is_rate(sample, column):
        raise InputError(f"a sweep can be planned for a rate such as success, not for {column}")
    if tasks.variance < 1e-15:
        raise InputError("the pilot's tasks show no variation to plan from; give a larger pilot, or none")
    # Without several seeds, a task's own effect cannot be told from the luck of one episode.
    luck = min(sum(part.noise for part in repeats), tasks.variance) if repeats else tasks.variance
    seed = sum(part.excess * (part.freedom + 1) for part in seeds)
    template = (templates.variance - tasks.variance) * sample.templates
    return Spread(
        seed=math.sqrt(seed) if seeds else Spread.seed,
        template=math.sqrt(template) if sample.templates > 1 else Spread.template,
        task=math.sqrt((tasks.variance - luck) * sample.tasks),
        episode=math.sqrt(luck * max(int((sample.side == side).sum()) for side in (0, 1))),
    )


def detectable_effect(
    seeds: int,
    templates: int,
    tasks_per_template: int,
    spread: Spread | None = None,
    *,
    power: float = 0.8,
    confidence: float = 0.95,
    fixed_templates: bool = False,
    family: int = 1,
) -> float:
    """The true difference that `compare` calls better or worse with probability `power`, under the noncentral t.

    Above 1, none would be.
    """
    spread, alpha = spread or Spread(), error_rate(confidence, family)
    counts = (seeds, templates, tasks_per_template)
    if not all(1 <= count <= MAX_COUNT for count in counts) or (tasks := templates * tasks_per_template) < 2:
        raise InputError(f"a plan needs seeds, templates and tasks from 1 to {MAX_COUNT}, and two tasks in all")
    if not 0.5 <= power < 1:
        raise InputError(f"power must be from 0.5 to below 1, not {power}")
    luck = spread.episode**2 / (tasks * seeds)
    over_tasks = luck + spread.task**2 / tasks
    if fixed_templates or templates == 1:
        parts = [Source(over_tasks, tasks - templates or tasks - 1)]
    else:
        parts = [Source(over_tasks + spread.template**2 / templates, templates - 1)]
    if seeds > 1:
        parts.append(Source(luck + spread.seed**2 / seeds, seeds - 1, luck))
    error, freedom = combine(parts)
    critical = stats.t.isf(alpha / 2, freedom)
    shift = optimize.brentq(lambda shift: stats.nct.sf(critical, freedom, shift) - power, 0, 10 * critical + 10)
    return float(shift * error)
