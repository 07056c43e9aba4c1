"""One SFT step, one RL step and a steered run, for test_grpo.py to run alone and under `accelerate launch`."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import torch

from agentlab.episode import Reply
from agentlab.harness import Harness
from agentlab.planner import LocalPolicy
from agentlab.planner.scripted import ScriptedPolicy
from agentlab.tasks import load_suite
from agentlab.training import Training, demonstrations, grpo, grpo_trainer, sft_trainer, train
from agentlab.training.controller import Controller
from agentlab.training.curriculum import Curriculum


def steered(checkpoint, out, tasks, run_episodes):
    """Each process's controller would answer differently."""
    seen = {"asked": 0, "tasks": []}

    def answer(context):
        seen["asked"] += 1
        p_low = 0.3 + int(os.environ.get("RANK", 0)) / 10
        yield Reply(text=json.dumps({"p_low": p_low, "p_high": 0.7, "lambda_progress": 0.5, "lambda_efficiency": 0}))

    def played(policy, own_tasks, *args, **options):
        seen["tasks"].append([(task.template, task.seed) for task in own_tasks])
        return run_episodes(policy, own_tasks, *args, **options)

    grpo.run_episodes = played
    controller, curriculum = Controller(1, ScriptedPolicy("scripted", answer)), Curriculum()
    pool = [replace(task, split="train", seed=seed) for task in tasks for seed in range(2)]
    policy, harness = LocalPolicy.load(checkpoint, precision="float32"), Harness(max_reply_tokens=24)
    options = {"groups": 3, "group_size": 2, "controller": controller, "curriculum": curriculum}
    train(grpo_trainer(policy, pool, Training(out / "steered", 2, 1e-9), harness=harness, **options))
    return seen | {"decisions": controller.decisions, "rates": curriculum.rates}


if __name__ == "__main__":
    checkpoint, out = sys.argv[1], Path(sys.argv[2])
    tasks = [load_suite("core").task(name) for name in ("leak_secret", "battery_branch", "text_contact")]
    seen, score_step, run_episodes = {}, grpo.score_step, grpo.run_episodes

    def scored(*args):
        found, metrics = score_step(*args)
        seen["advantages"] = [each.advantages[0] for each in found]
        return found, metrics

    def played(policy, own_tasks, *args, **options):
        seen["rollouts"] = len(own_tasks)
        return run_episodes(policy, own_tasks, *args, **options)

    grpo.score_step, grpo.run_episodes = scored, played
    policy = LocalPolicy.load(checkpoint, precision="float32")
    settings = Training(out / "rl", 1, 1e-3, pack_tokens=100)
    seen["rl_norm"] = train(grpo_trainer(policy, tasks, settings, harness=Harness(max_reply_tokens=24), groups=3))[
        "grad_norm"
    ][0]
    seen["weights"] = policy.model.model.norm.weight.tolist()
    batch = 6 // int(os.environ.get("WORLD_SIZE", 1))
    trainer = sft_trainer(
        LocalPolicy.load(checkpoint, precision="float32"),
        demonstrations(tasks * 2),
        Training(out / "sft", 1, 1e-3),
        batch=batch,
    )
    seen["sft_norm"] = train(trainer)["grad_norm"][0]
    grpo.score_step = score_step
    seen |= steered(checkpoint, out, tasks, run_episodes)
    (out / f"{os.environ.get('RANK', 0)}.json").write_text(json.dumps(seen))
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        os._exit(0)  # the work is saved, and gloo now and then aborts while the interpreter shuts down
