"""Choose the arms and the episodes that a comparison is made on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from agentlab.errors import InputError, unknown
from agentlab.experiments.blanks import filled, values
from agentlab.experiments.results import read_results

USUAL = {"split": "test", "temperature": 1}  # of an arm's several settings, which are never pooled


@dataclass(frozen=True)
class Arm:
    name: str
    path: Path
    suite: str | None
    episodes: pd.DataFrame

    def __str__(self) -> str:
        return f"{self.name} in {self.path}"

    def only(self, rows: pd.Series) -> "Arm":
        return self if rows.all() else replace(self, episodes=self.episodes[rows])

    def values(self, column: str) -> list:
        return values(self.episodes, column)


def choose_pairs(paths: Sequence[Path], names: Sequence[str] | None) -> list[tuple[Arm, Arm]]:
    """The (A, B) pairs that one or two inputs and the `--arms` names ask for."""
    if len(paths) not in (1, 2):
        raise InputError("compare takes two runs, or one with several arms")
    first = _arms(paths[0])
    second = _arms(paths[1]) if len(paths) == 2 else first
    if names:
        if len(names) < 2 or len(set(names[1:])) < len(names) - 1 or (first is second and names[0] in names[1:]):
            raise InputError("--arms takes a baseline and then one or more different arms")
        pairs = [(_named(first, names[0], paths[0]), _named(second, name, paths[-1])) for name in names[1:]]
    elif first is second or len(first) == 1:
        baseline = next(iter(first.values()))
        pairs = [(baseline, arm) for arm in second.values() if arm is not baseline]
        if not pairs:
            raise InputError(f"{paths[0]}: holds only the arm {baseline.name!r}; give a second run to compare it with")
    else:
        pairs = [(arm, second[name]) for name, arm in first.items() if name in second]
        if not pairs:
            raise InputError(f"choose with --arms A B: A from {', '.join(first)}, and B from {', '.join(second)}")
    for a, b in pairs:
        if a.suite and b.suite and a.suite != b.suite:
            raise InputError(
                f"{a.path} used the suite {a.suite} and {b.path} used {b.suite}; "
                "their tasks differ, so evaluate both on one suite version"
            )
    return pairs


def choose_rows(arm: Arm, split: str | None, temperature: float | None) -> tuple[Arm, Arm | None]:
    """The headline episodes and the held-out ones, each of one split and one temperature, and of the last round."""
    try:
        arm = replace(arm, episodes=with_settings(last_round(arm.episodes)))
    except InputError as error:
        raise InputError(f"{arm.path}: {error}") from None
    for column, wanted in (("split", split), ("temperature", temperature)):
        if wanted is not None:
            if wanted not in (found := arm.values(column)):
                raise InputError(f"{arm}: no episode has the {column} {wanted}; found {found or 'none'}")
            arm = arm.only(arm.episodes[column] == wanted)
    if len(arm.values("held_out")) < 2:
        return _one_setting(arm), None
    held_out = arm.episodes["held_out"] == 1
    return _one_setting(arm.only(~held_out)), _one_setting(arm.only(held_out))


def last_round(episodes: pd.DataFrame) -> pd.DataFrame:
    """Of one arm. Each round of a loop has a model of its own, so rounds are never pooled."""
    episodes = with_rounds(episodes)
    return episodes[episodes["round"] == max(rounds)] if (rounds := values(episodes, "round")) else episodes


def with_rounds(episodes: pd.DataFrame) -> pd.DataFrame:
    """One arm's episodes, with a number for the round in every row or in none."""
    if "round" not in episodes:
        return episodes
    return filled(episodes.assign(round=pd.to_numeric(episodes["round"], errors="coerce")), "round")


def with_settings(episodes: pd.DataFrame) -> pd.DataFrame:
    """One arm's episodes, with each setting in every row or in none."""
    episodes = filled(episodes, "held_out", by="template")
    for column in USUAL:
        episodes = filled(episodes, column)
    return episodes


def caveats(a: Arm, b: Arm) -> list[str]:
    """What the reader of a comparison should know about the rows that went into it."""
    notes = [f"A and B are {same}"] if (same := same_checkpoint(a.episodes, b.episodes)) else []
    if not (a.suite and b.suite):
        notes.append("suite versions were not checked: an input has no manifest that names one")
    if a.values("held_out") == [1]:
        notes.append("every template here is held out")
    if a.values("round") or b.values("round"):
        notes.append("of a loop's rounds, the last is compared")
    for column in USUAL:
        first, second = a.values(column), b.values(column)
        if first and second and first != second:
            notes.append(f"{column} differs: {first[0]} in A, {second[0]} in B")
    return notes


def same_checkpoint(a: pd.DataFrame, b: pd.DataFrame) -> str:
    """`the same checkpoint`, with the number of B's seeds where it holds only for some. Empty where it does not."""
    if not (shared := set(values(a, "checkpoint")) & set(values(b, "checkpoint"))):
        return ""
    alike, seeds = b.loc[b["checkpoint"].isin(shared), "seed"].nunique(), b["seed"].nunique()
    return "the same checkpoint" + (f" in {alike} of {seeds} seeds" if alike < seeds else "")


def left_out(whole: Arm, chosen: Sequence[Arm | None], column: str) -> list[str]:
    """Notes on the episodes that a comparison of `column` does not count, other than environment errors."""
    parts = [arm.episodes for arm in chosen if arm]
    others = len(whole.episodes) - sum(map(len, parts))
    blanks = sum(int((rows[column].isna() & rows["success"].notna()).sum()) for rows in parts)
    causes = {"of another split, temperature or round": others, f"with a blank {column}": blanks}
    return [f"episodes of {whole.name} left out, {cause}: {number}" for cause, number in causes.items() if number]


def _arms(path: Path) -> dict[str, Arm]:
    results = read_results(path)
    suite = str(results.manifest["suite"]) if results.manifest.get("suite") else None
    return {name: Arm(name, path, suite, rows) for name, rows in results.episodes.groupby("arm", sort=False)}


def _named(arms: dict[str, Arm], name: str, path: Path) -> Arm:
    if name not in arms:
        raise InputError(f"{path}: {unknown('arm', name, arms)}")
    return arms[name]


def _one_setting(arm: Arm) -> Arm:
    for column, usual in USUAL.items():
        if len(found := arm.values(column)) > 1:
            if usual not in found:
                raise InputError(f"{arm}: episodes of {column} {found} cannot be pooled; choose one with --{column}")
            arm = arm.only(arm.episodes[column] == usual)
    return arm
