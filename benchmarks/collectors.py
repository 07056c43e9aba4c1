"""Collectors with 10,000 live episodes and with 1,000: turns a second, and memory. It needs the extra `ray`.

The model is tiny and untrained, and the phones answer at once. So this measures what agentlab adds to each turn.
"""

import argparse
import json
import time

import psutil

from agentlab.harness import Harness
from agentlab.planner import LocalPolicy
from agentlab.tasks import load_suite
from agentlab.training import Collectors, demonstrations
from agentlab.training.collectors import Setup, started
from agentlab.training.tiny import tiny_model, tiny_tokenizer

TURNS, REPLY_TOKENS, GROUP = 3, 6, 8


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def measure(live: int, count: int) -> dict[str, float]:
    """All episodes are ordered at once, and each collector has room for its whole share."""
    tasks = load_suite("core").tasks("train", live // GROUP)
    tokenizer = tiny_tokenizer(demonstrations(tasks[:200]))
    policy = LocalPolicy(tiny_model(tokenizer), tokenizer, list_tools=False, precision="float32")
    harness = Harness("Use the phone.", TURNS, REPLY_TOKENS, TURNS * REPLY_TOKENS, TURNS + 1, TURNS + 1)
    with started(Collectors(count, patience=3600), Setup(policy, tasks, harness, live)) as fleet:
        here = psutil.Process()
        actors = [each for each in here.children(recursive=True) if each.name().startswith("ray::Collector")]
        idle = sum(each.memory_info().rss for each in actors)
        before = cpu_seconds(actors), cpu_seconds([here])
        began = time.perf_counter()
        fleet.order([task for task in tasks for _ in range(GROUP)], range(len(tasks) * GROUP))
        episodes = fleet.take()
        seconds, turns = time.perf_counter() - began, sum(len(episode.turns) for episode in episodes)
        spent = cpu_seconds(actors) - before[0], cpu_seconds([here]) - before[1]
        full = sum(each.memory_info().rss for each in actors)  # a collector keeps what it has freed
    return {
        "episodes": sum(episode.success is not None for episode in episodes),
        "turns_a_second": turns / seconds,
        "collectors_ms_a_turn": 1000 * spent[0] / turns,
        "trainer_ms_a_turn": 1000 * spent[1] / turns,
        "collectors_gb": full / 1e9,
        "kb_an_episode": (full - idle) / len(episodes) / 1e3,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--live", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--collectors", type=int, default=2)
    args = parser.parse_args()
    print(json.dumps({live: measure(live, args.collectors) for live in args.live}, indent=1))
