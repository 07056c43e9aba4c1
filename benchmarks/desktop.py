"""The turns and the actions that the suite `desktop` takes by the GUI, by the shell, and by both in batches.

Run it as `python benchmarks/desktop.py [--json]`. These are the reference solvers, so they show what an interface
allows, and not what a model does with it. Each count includes the action that stops.
"""

import argparse
import json
from dataclasses import replace
from statistics import fmean

from agentlab.harness import Harness, run_episodes
from agentlab.tasks import gui_oracle, load_suite

# For each way: its solver, the interface, and whether actions that need no look between them share a turn.
WAYS = {
    "GUI": ("gui", "gui", False),
    "GUI, batched": ("gui", "gui", True),
    "CLI": ("cli", "hybrid", False),
    "both, batched": ("mix", "hybrid", True),
}


def measure(count: int) -> dict[str, dict[str, float]]:
    suite, found = load_suite("desktop"), {}
    tasks = [suite.task(name, index) for name in suite.templates for index in range(count)]
    for title, (way, interface, batched) in WAYS.items():
        able = [replace(task, solver=solver) for task in tasks if (solver := getattr(task.solver, way))]
        played = run_episodes(gui_oracle(batched), able, Harness.for_screens(interface, **suite.budgets))
        found[title] = {"tasks": len(tasks), "solved": sum(bool(episode.success) for episode in played)}
        for part, on_screen in (("files", False), ("on_screen", True)):
            if own := [episode for episode in played if (episode.capability == "on screen") == on_screen]:
                found[title][f"{part}_turns"] = round(fmean(len(episode.turns) for episode in own), 1)
                found[title][f"{part}_actions"] = round(fmean(episode.calls for episode in own), 1)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=2, help="of each template (default: 2)")
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    args = parser.parse_args()
    found = measure(args.tasks)
    print(json.dumps(found) if args.json else "\n".join(f"{title}: {row}" for title, row in found.items()))


if __name__ == "__main__":
    main()
