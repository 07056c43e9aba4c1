"""The device pool under failures: 500 episodes on 20 served phones, of which 5 fail at random.

Run it as `python benchmarks/pool.py [--json]`. Every episode goes through the uiautomator2 and adbutils clients. Its
verdict is compared with that of the same policy in process, so a device fault that was blamed on the model shows.
"""

import argparse
import json
import sys
import time
from collections import Counter

from agentlab.emulator.android import android_phones
from agentlab.emulator.served import PhoneServer
from agentlab.episode import Episode
from agentlab.harness import Harness, run_episodes
from agentlab.tasks import gui_oracle, load_suite

TIMEOUT = 5.0  # seconds, which each injected timeout takes


def measure(phones: int, failing: int, episodes: int, rate: float, seed: int) -> dict[str, float]:
    tasks, harness = load_suite("core").tasks("dev", episodes), Harness.for_screens(approve=lambda action: True)
    expected = run_episodes(gui_oracle(batched=True), tasks, harness)
    ended: list[Episode] = []
    start, cpu = time.perf_counter(), time.process_time()
    with PhoneServer(phones) as server, android_phones(adb_port=server.port, timeout=TIMEOUT) as pool:
        for phone in server.phones[:failing]:
            phone.fail_at_random(rate, seed)
        played = run_episodes(gui_oracle(batched=True), tasks, harness, environment=pool, on_episode=ended.append)
    endings = Counter((episode.template, episode.task_seed) for episode in ended if episode.success is not None)
    return {
        "episodes": episodes,
        "finished_once": sum(endings[task.template, task.seed] == 1 for task in tasks),
        "successes": sum(episode.success is True for episode in played),
        "model_failures": sum(episode.success is False for episode in played),
        "environment_errors": sum(episode.success is None for episode in played),
        "verdicts_as_in_process": sum(a.verdict == b.verdict for a, b in zip(played, expected, strict=True)),
        "faults_injected": sum(phone.faults_met for phone in server.phones),
        "reroutes": sum(len(episode.metadata.get("rerouted", ())) for episode in played),
        "blacklistings": sum(health.faults for health in pool.health()),
        "returns": sum(health.returns for health in pool.health()),
        "seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(time.process_time() - cpu, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"phones": 20, "failing": 5, "episodes": 500, "rate": 0.05, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help=f"default: {default}")
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    options = vars(parser.parse_args())
    as_json, figures = options.pop("json"), measure(**options)
    met = figures["episodes"] == figures["finished_once"] == figures["verdicts_as_in_process"]
    rows = [f"{name:<24}{value:>8}" for name, value in figures.items()]
    print(json.dumps({**figures, "met": met}) if as_json else "\n".join([*rows, "met" if met else "MISSED"]))
    sys.exit(not met)


if __name__ == "__main__":
    main()
