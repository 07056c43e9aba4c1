"""What a study declares before it runs: one primary contrast, and the checks without which it can show nothing.

The sweep file's keys for these go into the merged manifest, under `sweep`, and into no run's key.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from agentlab.errors import InputError
from agentlab.experiments.results import Results, usual_setting
from agentlab.experiments.statistics import NOT_TESTABLE, Comparison

Name = Annotated[str, Field(min_length=1)]


class Declared(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Primary(Declared):
    """`arm` less `baseline`, on the trained templates, or on the tasks of the notebook's `measure` of that title."""

    baseline: Name
    arm: Name
    column: Name = "success"
    fixed_templates: bool = False
    measure: Name | None = None

    @model_validator(mode="after")
    def _two_arms(self) -> Self:
        if self.baseline == self.arm:
            raise ValueError("baseline and arm must differ")
        return self

    def matches(self, a: str, b: str, column: str, fixed_templates: bool, measure: str | None = None) -> bool:
        own = ({self.baseline, self.arm}, self.column, self.fixed_templates, self.measure)
        return ({a, b}, column, fixed_templates, measure) == own


class Checked(NamedTuple):
    """A manipulation check with what it found. A value that is missing fails."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def passed(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    @property
    def needs(self) -> str:
        limits = {"at least": self.at_least, "at most": self.at_most}
        return " and ".join(f"{words} {limit:g}" for words, limit in limits.items() if limit is not None)

    @property
    def found(self) -> str:
        return "not in the results" if math.isnan(self.value) else f"{self.value:.4g}"

    def __str__(self) -> str:
        return f"{self.name}: {'passed' if self.passed else 'failed'} ({self.found}; needs {self.needs})"


class Check(Declared):
    """Limits on an arm's mean, or on its excess over that of `baseline`: of the trained templates, or of a curve."""

    arm: Name
    baseline: Name | None = None
    column: Name = "success"
    curve: Name | None = None
    at_least: FiniteFloat | None = None
    at_most: FiniteFloat | None = None

    @model_validator(mode="after")
    def _limits(self) -> Self:
        limits = [limit for limit in (self.at_least, self.at_most) if limit is not None]
        if not limits or limits != sorted(limits):
            raise ValueError("a check needs at_least, at_most, or both in that order of size")
        return self

    def value(self, results: Results) -> float:
        return self._mean(results, self.arm) - (self._mean(results, self.baseline) if self.baseline else 0)

    def _mean(self, results: Results, arm: str) -> float:
        table = results.curves.get(self.curve, pd.DataFrame()) if self.curve else results.episodes
        if not {"arm", self.column} <= set(table):
            return math.nan
        rows = table[table["arm"] == arm]
        if len(rows) and not self.curve:
            rows = usual_setting(rows)
            rows = rows[rows["success"].notna() & (rows.get("held_out", 0) != 1)]
        return float(pd.to_numeric(rows[self.column], errors="coerce").mean())


class Design(Declared):
    """`computed_primary` puts into words a primary contrast that is no pair of arms, and that the notebook computes."""

    primary: Primary | None = None
    computed_primary: Name | None = None
    checks: dict[str, Check] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_primary(self) -> Self:
        if self.primary and self.computed_primary:
            raise ValueError("a study has one primary contrast, so give either primary or computed_primary")
        return self

    def checked(self, results: Results) -> list[Checked]:
        return [Checked(name, each.value(results), each.at_least, each.at_most) for name, each in self.checks.items()]


def design_of(results: Results) -> Design:
    """Empty for results that declare nothing."""
    sweep = results.manifest.get("sweep")
    declared = {key: sweep[key] for key in Design.model_fields if key in sweep} if isinstance(sweep, dict) else {}
    try:
        return Design.model_validate(declared)
    except ValidationError as error:
        raise InputError(f"{results.folder}: in the manifest's sweep, {cause_of(error)}") from None


def cause_of(error: ValidationError) -> str:
    return "; ".join(
        ": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")]) for each in error.errors()[:3]
    )


def gated(found: Comparison, checks: Iterable[Checked]) -> Comparison:
    """After a failed check the estimate stands, but it is no evidence for or against anything."""
    return found if all(each.passed for each in checks) else replace(found, verdict=NOT_TESTABLE, within_margin=False)
