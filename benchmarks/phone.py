"""The simulated phone's speed and size, each beside its target.

Run it as `python benchmarks/phone.py [--json]`. Times are the process's CPU time, which other work disturbs little.
"""

import argparse
import gc
import json
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice

import psutil

from agentlab.emulator import Phone
from agentlab.tasks import Task, load_suite

PHONES = 10_000
TASKS = 200
ROUNDS = 50


def solve(task: Task, phone: Phone) -> Phone:
    for step in task.solution:
        phone.step(step.action)
    return phone


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def timings(tasks: Sequence[Task]) -> tuple[float, float]:
    """Milliseconds to reset a used phone, and steps a second over the reference solutions."""
    pairs = [(task, solve(task, task.phone())) for task in tasks]
    resetting = stepping = 0.0
    for _ in range(ROUNDS):
        resetting += cpu_seconds(lambda: [phone.reset() for _, phone in pairs])
        stepping += cpu_seconds(lambda: [solve(task, phone) for task, phone in pairs])
    return 1000 * resetting / (ROUNDS * len(tasks)), ROUNDS * sum(len(task.solution) for task in tasks) / stepping


def megabytes() -> float:
    """Growth of resident memory for phones that each have a task of their own, and have played it."""
    suite, process = load_suite("core"), psutil.Process()
    names = islice(cycle(suite.templates), PHONES)
    gc.collect()
    before = process.memory_info().rss
    tasks = [suite.task(name, index) for index, name in enumerate(names)]
    phones = [solve(task, task.phone()) for task in tasks]
    grown = process.memory_info().rss - before
    del phones
    return grown / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    as_json = parser.parse_args().json
    reset, steps = timings(load_suite("core").tasks("dev", TASKS))
    memory = megabytes()
    figures = {
        "reset_ms": {"value": round(reset, 4), "target": 1, "met": reset < 1},
        "steps_per_second": {"value": round(steps), "target": 10_000, "met": steps >= 10_000},
        "megabytes_for_10000_phones": {"value": round(memory), "target": 1000, "met": memory <= 1000},
    }
    if as_json:
        print(json.dumps(figures))
        return
    for name, figure in figures.items():
        print(
            f"{name:<28}{figure['value']:>10,}  target {figure['target']:>6,}  {'met' if figure['met'] else 'MISSED'}"
        )


if __name__ == "__main__":
    main()
