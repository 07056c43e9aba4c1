"""Two runs, template by template and episode by episode."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import ipywidgets as widgets
import pandas as pd

from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.experiments.arm_selection import last_round
from agentlab.experiments.results import Results, read_results
from agentlab.harness.loop import episode_seeds
from agentlab.storage import read_episodes
from agentlab.tasks import Suite, load_suite
from agentlab.viz.markup import Html, block, count, join, problem, row, table, tag
from agentlab.viz.panel import Panel, bar
from agentlab.viz.trace import trace
from agentlab.viz.transcript import clip, outcome, transcript

TaskKey = tuple[str, int]


@dataclass(eq=False)
class _Run:
    """One arm at one training seed, and of a loop its last round."""

    name: str
    arm: str
    seed: int
    rows: pd.DataFrame
    results: Results
    read: Callable[[Path], list[Episode]]

    @cached_property
    def episodes(self) -> dict[TaskKey, Episode]:
        """Those that are stored whole. An episode's sampling seed tells which evaluation it is from."""
        own = set(episode_seeds(self.seed, len(self.rows)))
        found = (episode for path in self._files() if path.is_file() for episode in self.read(path))
        if "round" in self.rows:
            found = (e for e in found if e.metadata.get("columns", {}).get("round") == self.rows["round"].iloc[0])
        return {(e.template, e.task_seed): e for e in found if e.metadata.get("arm") == self.arm and e.seed in own}

    def _files(self) -> Iterator[Path]:
        if folder := self.results.folder:
            yield from (folder / "sample.jsonl", folder / "episodes.jsonl")
            for run in self.results.manifest.get("sweep", {}).get("runs", ()):
                if run["config"].get("seed", self.seed) == self.seed:
                    yield folder / "runs" / Path(run["key"]).name / "episodes.jsonl"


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
        pairs = {key: (one, b.episodes[key]) for key, one in a.episodes.items() if key in b.episodes}
        order = sorted(pairs, key=lambda key: (pairs[key][0].success == pairs[key][1].success, key))
        self.task.options = [
            (f"{key[0]} · A {outcome(one)}, B {outcome(two)} · {clip(one.goal, 60)}", key)
            for key in order
            for one, two in [pairs[key]]
        ]
        self.task.index = 0 if order else None
        self._pick_task()

    def _pick_task(self) -> None:
        self.episodes.value = block(self._side_by_side())

    def _side_by_side(self) -> Html:
        runs, key = (self.a.value, self.b.value), self.task.value
        if not all(key in run.episodes for run in runs):
            return tag("p", "No task has a whole episode in both runs. A recording keeps some of its first seed only.")
        halves = (
            tag(
                "div",
                tag("p", tag("b", f"{letter}: {run.name}")),
                transcript(trace(run.episodes[key], None, self._suite)),
                style="flex:1 1 24em;min-width:0",
            )
            for letter, run in zip("AB", runs, strict=True)
        )
        return tag("div", *halves, style="display:flex;flex-wrap:wrap;gap:1.5em")

    def static(self) -> Html:
        heading = tag(
            "p", tag("b", f"A: {self.a.value.name}. B: {self.b.value.name}."), " Run this cell to pick others."
        )
        return join([heading, _by_template(self.a.value, self.b.value), self._side_by_side()])


def _by_template(a: _Run, b: _Run) -> Html:
    suites = {run.results.manifest.get("suite") for run in (a, b)} - {None}
    if len(suites) > 1:
        return problem(f"These runs are from different suites ({', '.join(sorted(map(str, suites)))}).")
    keys, measures = ["template", "task_seed"], ["success", "output_tokens"]
    first, second = (run.rows.dropna(subset="success").groupby(keys)[measures].mean() for run in (a, b))
    tasks = first.add_suffix("_a").join(second.add_suffix("_b"), how="inner")
    if tasks.empty:
        return problem("These runs share no judged task.")
    means = tasks.groupby("template").mean().assign(tasks=tasks.groupby("template").size())
    means["gap"] = means["success_b"] - means["success_a"]
    means["longer"] = (means["output_tokens_b"] - means["output_tokens_a"]).abs()
    ranked = means.sort_values(["gap", "longer"], key=abs, ascending=False)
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
            ]
        )
        for each in ranked.itertuples()
    )
    header = ["Template", "Tasks", "Success A", "Success B", "B less A", "Tokens A", "Tokens B"]
    errors = sum(int(run.rows["success"].isna().sum()) for run in (a, b))
    left_out = f" Left out: {count(errors, 'environment error')}." if errors else ""
    advice = "Largest difference first. One seed and a few tasks show where to look, and no more."
    note = tag("p", tag("small", advice + left_out))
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
            runs.append(_Run(f"{prefix}{arm}, seed {trained}", str(arm), int(trained), last_round(rows), each, read))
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
