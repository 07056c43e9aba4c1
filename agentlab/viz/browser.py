"""Two runs, template by template and episode by episode."""

from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.experiments.results import Reader, Results, read_results, usual_setting, whole_episodes
from agentlab.storage import read_episodes
from agentlab.tasks import Suite, load_suite
from agentlab.viz.episodes import clip, outcome, transcript
from agentlab.viz.markup import Html, block, count, join, problem, row, table, tag
from agentlab.viz.trace import trace
from agentlab.viz.widgets import Panel, bar

TaskKey = tuple[str, int]


@dataclass(eq=False)
class _Run:
    """One arm at one training seed, and of a loop its last round."""

    name: str
    arm: str
    seed: int
    rows: pd.DataFrame
    results: Results
    read: Reader

    @cached_property
    def episodes(self) -> dict[TaskKey, Episode]:
        """Those that are stored whole."""
        return {(e.template, e.task_seed): e for e in whole_episodes(self.results, self.rows, self.read).values()}

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """The success and the output on each judged task."""
        judged = self.rows.dropna(subset="success")
        return judged.groupby(["template", "task_seed"])[["success", "output_tokens"]].mean()

    def outcome(self, key: TaskKey) -> str:
        if key in self.episodes:
            return outcome(self.episodes[key])
        return {1: "success", 0: "failure"}.get(self.tasks["success"].get(key), "not judged") + " (not kept)"


class RunBrowser(Panel):
    def __init__(self, runs: list[_Run], first: _Run, second: _Run, suite: Suite | None) -> None:
        super().__init__()
        self._suite = suite
        style = {"description_width": "initial"}
        self.a, self.b = (
            widgets.Dropdown(options=[(run.name, run) for run in runs], value=chosen, description=name, style=style)
            for name, chosen in (("Run A", first), ("Run B", second))
        )
        self.task = widgets.Dropdown(description="Task", layout={"width": "95%"}, style=style)
        self.templates, self.episodes = widgets.HTML(), widgets.HTML()
        for picker in (self.a, self.b):
            picker.observe(lambda _: self._pick_runs(), "value")
        self.task.observe(lambda _: self._pick_task(), "value")
        self.arrange(bar(self.a, self.b), self.templates, self.task, self.episodes)
        self._pick_runs()

    def _pick_runs(self) -> None:
        a, b = self.a.value, self.b.value
        self.templates.value = block(_by_template(a, b))
        goals = {key: episode.goal for run in (a, b) for key, episode in run.episodes.items()}
        self.task.options = [
            (f"{key[0]} · A {a.outcome(key)}, B {b.outcome(key)} · {clip(goals[key], 60)}", key)
            for key in _telling_first(a, b)
        ]
        self.task.index = 0 if goals else None
        self.task.disabled = not goals
        self._pick_task()

    def _pick_task(self) -> None:
        self.episodes.value = block(self._side_by_side())

    def _side_by_side(self) -> Html:
        runs, key = (self.a.value, self.b.value), self.task.value
        if key is None:
            return tag("p", "No task has a whole episode in these runs. A recording keeps some of its first seed only.")
        halves = (
            tag(
                "div",
                tag("p", tag("b", f"{letter}: {run.name}")),
                transcript(trace(run.episodes[key], None, self._suite))
                if key in run.episodes
                else tag("p", f"This run's episode: {run.outcome(key)}."),
                style="flex:1 1 42em;min-width:0",
            )
            for letter, run in zip("AB", runs, strict=True)
        )
        return tag("div", *halves, style="display:flex;flex-wrap:wrap;gap:1.5em")

    def static(self) -> Html:
        heading = tag(
            "p", tag("b", f"A: {self.a.value.name}. B: {self.b.value.name}."), " Run this cell to pick others."
        )
        return join([heading, _by_template(self.a.value, self.b.value), self._side_by_side()])


def _shared_tasks(a: _Run, b: _Run) -> pd.DataFrame:
    return a.tasks.add_suffix("_a").join(b.tasks.add_suffix("_b"), how="inner")


def _ranked_templates(tasks: pd.DataFrame) -> pd.DataFrame:
    """The largest difference first."""
    means = tasks.groupby("template").mean().assign(tasks=tasks.groupby("template").size())
    means["gap"] = means["success_b"] - means["success_a"]
    means["longer"] = (means["output_tokens_b"] - means["output_tokens_a"]).abs()
    return means.sort_values(["gap", "longer"], key=abs, ascending=False)


def _telling_first(a: _Run, b: _Run) -> list[TaskKey]:
    """The tasks that can be opened: those with both episodes, and of these first where they differ, then failures."""
    places = {template: place for place, template in enumerate(_ranked_templates(_shared_tasks(a, b)).index)}

    def order(key: TaskKey) -> tuple:
        found = [run.episodes[key].success for run in (a, b) if key in run.episodes]
        return len(found) == 1, len(set(found)) == 1, all(found), places.get(key[0], len(places)), key

    return sorted(a.episodes.keys() | b.episodes.keys(), key=order)


def _kept(a: _Run, b: _Run, tasks: pd.DataFrame) -> str:
    """What can be opened, where that is not everything."""
    both = a.episodes.keys() & b.episodes.keys()
    if both >= set(tasks.index):
        return ""
    differing = set(tasks.index[tasks["success_a"] != tasks["success_b"]])
    return (
        f" Only a sample of the episodes is stored here. The runs differ on {count(len(differing), 'task')}, of which "
        f"{len(differing & both)} can be read side by side. The folder that a run or a sweep writes has every episode."
    )


def _by_template(a: _Run, b: _Run) -> Html:
    suites = {run.results.manifest.get("suite") for run in (a, b)} - {None}
    if len(suites) > 1:
        return problem(f"These runs are from different suites ({', '.join(sorted(map(str, suites)))}).")
    if (tasks := _shared_tasks(a, b)).empty:
        return problem("These runs share no judged task.")
    failed = Counter(key[0] for run in {a, b} for key, episode in run.episodes.items() if episode.success is False)
    lines = (
        row(
            [
                each.Index,
                each.tasks,
                f"{each.success_a:.0%}",
                f"{each.success_b:.0%}",
                tag("b", f"{100 * each.gap:+.0f}", css="good" if each.gap > 0 else "bad") if each.gap else "0",
                f"{each.output_tokens_a:.0f}",
                f"{each.output_tokens_b:.0f}",
                failed[each.Index] or "none",
            ]
        )
        for each in _ranked_templates(tasks).itertuples()
    )
    header = ["Template", "Tasks", "Success A", "Success B", "B less A", "Tokens A", "Tokens B", "Failures to open"]
    errors = sum(int(run.rows["success"].isna().sum()) for run in (a, b))
    left_out = f" Left out: {count(errors, 'environment error')}." if errors else ""
    advice = "Largest difference first. One seed and a few tasks show where to look, and no more."
    note = tag("p", tag("small", advice + left_out + _kept(a, b, tasks)))
    return join([tag("div", table(header, lines), style="max-height:19em;overflow-y:auto"), note])


def run_browser(
    *results: Results | str | Path,
    a: str | None = None,
    b: str | None = None,
    seed: int | None = None,
    suite: str | Suite | None = None,
) -> RunBrowser:
    """Pick two runs from one or more results folders. It starts with the arms `a` and `b` at the training `seed`."""
    if not results:
        raise InputError("run_browser needs at least one results folder")
    runs, read = [], cache(read_episodes)
    for number, given in enumerate(results, 1):
        each = given if isinstance(given, Results) else read_results(given)
        prefix = f"{each.folder.name if each.folder else number}: " if len(results) > 1 else ""
        for (arm, trained), rows in each.episodes.groupby(["arm", "seed"], sort=False):
            runs.append(_Run(f"{prefix}{arm}, seed {trained}", str(arm), int(trained), usual_setting(rows), each, read))
    wanted = runs[0].seed if seed is None else seed
    if not (seeded := [run for run in runs if run.seed == wanted]):
        raise unknown("seed", str(seed), sorted({str(run.seed) for run in runs}))

    def pick(arm: str | None, candidates: list[_Run]) -> _Run:
        if found := [run for run in candidates if arm in (None, run.arm)]:
            return found[0]
        raise unknown("arm", str(arm), [run.arm for run in candidates])

    first = pick(a, seeded)
    elsewhere = sorted(seeded, key=lambda run: (run is first, run.results is first.results))
    return RunBrowser(runs, first, pick(b, elsewhere), None if suite is None else load_suite(suite))
