"""Blank cells in a column that rows are chosen or grouped by. Such rows are never dropped without a word."""

import pandas as pd

from agentlab.errors import InputError
from agentlab.experiments.tables import MISSING


def filled(rows: pd.DataFrame, column: str, by: str | None = None) -> pd.DataFrame:
    """Give each blank the one value that the other rows have, or those that agree with it in the column `by`.

    A column that is missing or wholly blank stays so. A blank that could be several values is refused.
    """
    if column not in rows:
        return rows
    blank = is_blank(rows[column])
    if blank.all() or not blank.any():
        return rows
    groups = rows[column].mask(blank).groupby(rows[by].to_numpy() if by else [0] * len(rows))
    if (unclear := blank & (groups.transform("nunique") != 1)).any():
        raise _refusal(rows[unclear], column, f", and could be any of {values(rows, column)[:10]}")
    return rows.assign(**{column: groups.transform("first")})


def require(rows: pd.DataFrame, column: str) -> None:
    """Refuse blanks among values, in a column where no row can stand in for another."""
    if column in rows and (blank := is_blank(rows[column])).any() and not blank.all():
        raise _refusal(rows[blank], column)


def _refusal(rows: pd.DataFrame, column: str, cause: str = "") -> InputError:
    keys = (name for name in ("arm", "seed", "template", "task_seed", "step") if name in rows and name != column)
    place = ", ".join(f"{name} {rows[name].iloc[0]}" for name in keys)
    return InputError(f"{column} is blank in {len(rows)} of the rows{cause}; fill it in. The first has {place}")


def values(rows: pd.DataFrame, column: str) -> list:
    """The distinct values that are not blank, in the order of the table."""
    distinct = rows[column].drop_duplicates() if column in rows else pd.Series()
    return distinct[~is_blank(distinct)].tolist()


def is_blank(cells: pd.Series) -> pd.Series:
    return cells.isna() | cells.isin(MISSING)
