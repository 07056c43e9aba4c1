"""How time and memory grow with the number of episodes and of turns. Each size runs in a process of its own.

An untrained model writes no valid call, so every turn here has the same budget of tokens and ends in an error
observation. That makes the work proportional to episodes times turns.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from dataclasses import replace
from typing import Any

REPLY_TOKENS = 6
SIZES = {"base": (32, 3), "ten_times_the_episodes": (320, 3), "ten_turns": (4, 10), "hundred_turns": (4, 100)}


def measure(model: str, episodes: int, turns: int) -> dict[str, Any]:
    from agentlab.harness import Harness, run_episodes
    from agentlab.planner import LocalPolicy
    from agentlab.tasks import load_suite
    from agentlab.training.rows import rows
    from agentlab.training.update import Update

    policy = LocalPolicy.load(model, lora_rank=16, list_tools=False)
    tasks = [replace(task, solution=()) for task in load_suite("core").tasks("dev", episodes)]  # no budget of their own
    harness = Harness("Use the phone.", turns, REPLY_TOKENS, turns * REPLY_TOKENS, turns + 1, turns + 1)
    began = time.perf_counter()
    played = run_episodes(policy, tasks, harness, batch=32)
    rolled_out = time.perf_counter()
    batch = [row for episode in played for row in rows(episode)]
    Update(policy, batch, 1024).backward(lambda logprobs, _: -logprobs.mean())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "longest_episode": max(len(episode.turns) for episode in played),
        "tokens": sum(len(row.ids) for row in batch),
        "rollout_seconds": rolled_out - began,
        "update_seconds": time.perf_counter() - rolled_out,
        "peak_memory_gb": peak / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--size", choices=SIZES, help="measure one size alone")
    args = parser.parse_args()
    if args.size:
        print(json.dumps(measure(args.model, *SIZES[args.size])))
        return
    sizes = {}
    for name in SIZES:
        command = [sys.executable, __file__, "--model", args.model, "--size", name]
        sizes[name] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    pairs = {"episodes": ("base", "ten_times_the_episodes"), "turns": ("ten_turns", "hundred_turns")}
    ratios = {name: {key: sizes[b][key] / sizes[a][key] for key in sizes[a]} for name, (a, b) in pairs.items()}
    if args.json:
        print(json.dumps({"ratios": ratios, **sizes}))
    for name, ratio in {} if args.json else ratios.items():
        print(f"Ten times the {name}:", ", ".join(f"{key} x{value:.2f}" for key, value in ratio.items()))


if __name__ == "__main__":
    main()
