# forwarder
# To the cells of the notebooks, for the tests that still ask the package for a study.
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from agentlab.experiments.parameters import cells_of


def _cell(notebook: str, name: str) -> Callable[..., Any]:
    return lambda *arguments: cells_of(notebook, "study")[name](*arguments)


record_ladder = _cell("07_planner_size_against_actor_size", "record_ladder")
record_role_training = _cell("08_planner_rl", "record_role_training")
record_teams = _cell("09_teams_and_judges", "record_teams")
record_harness = _cell("11_harness", "record_harness")
record_coevolution = _cell("14_coevolution", "record_coevolution")
rounds_table = _cell("14_coevolution", "rounds_table")


def Scaling(results: Any) -> Any:
    cells = cells_of("07_planner_size_against_actor_size", "study")
    return SimpleNamespace(slope=lambda name: cells["slope"](cells["teams_of"](results), name))
