"""RL on the suite `long`, and the time of a step against the length of its episodes.

A tiny model first learns `archive_sender` by SFT. The lengths come from cutting its episodes short with `max_turns`.
"""

import json
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

from agentlab import training
from agentlab.harness import Harness, run_episodes
from agentlab.planner import LocalPolicy
from agentlab.tasks import load_suite
from agentlab.training.rows import rows
from agentlab.training.tiny import tiny_model, tiny_tokenizer
from agentlab.training.update import Update

SUITE = load_suite("long")
HARNESS = Harness(**SUITE.budgets)
TASKS = [SUITE.task("archive_sender", index, "train") for index in range(400)]


def step_cost(policy: LocalPolicy, harness: Harness) -> dict[str, float]:
    began = time.process_time()
    played = run_episodes(policy, TASKS[-8:], harness)
    batch = [row for episode in played for row in rows(episode)]
    Update(policy, batch, 4096).backward(lambda logprobs, _: -logprobs.mean())
    turns = sum(len(episode.turns) for episode in played)
    return {
        "turns_an_episode": turns / len(played),
        "longest_context": max(len(row.ids) for row in batch),
        "ms_a_turn": 1000 * (time.process_time() - began) / turns,
    }


def main(folder: Path) -> dict[str, object]:
    shown = training.curate(training.demonstrations(TASKS[:200], HARNESS, wordiness=0, mistake_rate=0))
    tokenizer = tiny_tokenizer(shown)
    policy = LocalPolicy(tiny_model(tokenizer), tokenizer, list_tools=False, precision="float32")
    training.train(training.sft_trainer(policy, shown, training.Training(folder / "sft", 150, 4e-3), batch=8))
    policy.temperature = 0  # so that it does not stop early by chance
    found: dict[str, object] = {f"{n} turns": step_cost(policy, replace(HARNESS, max_turns=n)) for n in (25, 50, 100)}
    policy.temperature = 1
    settings = training.Training(folder / "rl", 4, 3e-4, pack_tokens=4096)
    curve = training.train(training.grpo_trainer(policy, TASKS[200:], settings, harness=HARNESS, groups=2))
    return found | {
        "rl": curve[["success", "output_tokens", "signal_groups", "logprob_gap", "seconds"]].to_dict("list")
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        print(json.dumps(main(Path(scratch))))
