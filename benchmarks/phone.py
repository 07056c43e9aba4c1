"""The simulated phone's speed and size, each beside its target.

Run it as `python benchmarks/phone.py [--json]`. Times are the process's CPU time, which other work disturbs little.
"""

import argparse
import gc
import json
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice

import psutil

from agentlab.emulator import Phone, ScreenEnvironment, SimulatedDevice
from agentlab.episode import Action
from agentlab.harness import Harness, run_episodes
from agentlab.tasks import Task, gui_oracle, load_suite

PHONES = 10_000
TASKS = 200
ROUNDS = 50
SCREEN_TASKS = 1000
SCREENSHOT_TASKS = 40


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


def on_screen(tasks: Sequence[Task]) -> list[tuple[ScreenEnvironment, list[Action]]]:
    """A new phone for each task, with the actions of its reference solution."""
    episodes = run_episodes(gui_oracle(), tasks, Harness.for_screens())
    plays = []
    for task, episode in zip(tasks, episodes, strict=True):
        environment = ScreenEnvironment(SimulatedDevice(task.phone()))
        environment.look()
        plays.append((environment, [action for turn in episode.turns[:-1] for action in turn.reply.actions]))
    return plays


def gui_steps_per_second(tasks: Sequence[Task]) -> float:
    """A step is an action, and the numbered text view of the screen that follows."""
    plays = on_screen(tasks)
    steps, start = sum(len(actions) for _, actions in plays), time.process_time()
    while plays:
        environment, actions = plays.pop()  # as in a run, a phone is freed when its episode ends
        for action in actions:
            environment.step(action)
            environment.look()
    return steps / (time.process_time() - start)


def screenshot_milliseconds(tasks: Sequence[Task]) -> list[float]:
    """One PNG after each step. The first of the process, which imports Pillow and loads the font, is left out."""
    times = []
    for environment, actions in on_screen(tasks):
        for action in actions:
            environment.step(action)
            environment.look()
            times.append(1000 * cpu_seconds(environment.screenshot))
    return times[1:]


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
    gui_steps = gui_steps_per_second(load_suite("core").tasks("dev", SCREEN_TASKS))
    shots = screenshot_milliseconds(load_suite("core").tasks("test", SCREENSHOT_TASKS))
    mean, slow = statistics.mean(shots), statistics.quantiles(shots, n=20)[-1]
    figures = {
        "reset_ms": {"value": round(reset, 4), "target": 1, "met": reset < 1},
        "steps_per_second": {"value": round(steps), "target": 10_000, "met": steps >= 10_000},
        "megabytes_for_10000_phones": {"value": round(memory), "target": 1000, "met": memory <= 1000},
        "gui_steps_per_second": {"value": round(gui_steps), "target": 2000, "met": gui_steps >= 2000},
        "screenshot_ms": {"value": round(mean, 1), "target": 30, "met": mean < 30},
        "screenshot_ms_95th_centile": {"value": round(slow, 1), "target": 30, "met": slow < 30},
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
