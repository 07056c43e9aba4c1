"""SFT, RL, a steered run and a sharded one, for test_grpo.py to run alone and under `accelerate launch`."""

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


def sharded(checkpoint, out, tasks):
    """Small passes, so that the processes need different numbers of them."""
    processes = int(os.environ.get("WORLD_SIZE", 1))
    policy = LocalPolicy.load(checkpoint, lora_rank=2, precision="float32", shard=processes > 1)
    frozen = [each for each in policy.model.parameters() if not each.requires_grad]
    held = sum((each.to_local() if policy.shards else each).numel() for each in frozen)
    settings = Training(out / "sharded", 2, 1e-4, pack_tokens=100, checkpoint_seconds=0)
    norms = train(sft_trainer(policy, demonstrations(tasks * 2), settings, batch=6 // processes))["grad_norm"].tolist()
    options = {"harness": Harness(max_reply_tokens=24), "groups": 3, "group_size": 4}
    norms += train(grpo_trainer(policy, tasks, replace(settings, trl={"beta": 0.1}), **options))["grad_norm"].tolist()
    policy.save(saved := out / f"adapter{os.environ.get('RANK', 0)}")
    loaded = LocalPolicy.load(saved).model.named_parameters()
    adapter = [each.norm().item() for name, each in loaded if "lora_B" in name]
    return {"frozen_held": held, "sharded_norms": norms, "adapter": adapter}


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
    grpo.run_episodes = run_episodes
    seen |= sharded(checkpoint, out, tasks)
    seen |= steered(checkpoint, out, tasks, run_episodes)
    (out / f"{os.environ.get('RANK', 0)}.json").write_text(json.dumps(seen))
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        os._exit(0)  # the work is saved, and gloo now and then aborts while the interpreter shuts down
