"""RL with real collectors, which test_collectors.py runs in a network of its own. It prints what happened as JSON."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil
import torch
from transformers import TrainerCallback

from agentlab.episode import Environments
from agentlab.harness import Harness
from agentlab.planner import LocalPolicy
from agentlab.reward import TrajectoryRelative
from agentlab.tasks import load_suite
from agentlab.training import CareTrainer, Collectors, Training, train

CHECKPOINT, FOLDER = map(Path, sys.argv[1:])
NAMES = ("leak_secret", "battery_branch", "text_contact", "switch_setting")
TASKS = [load_suite("core").task(name, index=index) for index in range(5) for name in NAMES]
HANGS, KILLS = ((task.template, task.seed) for task in (TASKS[5], TASKS[10]))  # in the second step and the third
EARLY = [(task.template, task.seed) for task in TASKS[:12]]


def first_time(name):
    with suppress(FileExistsError):
        (FOLDER / name).touch(exist_ok=False)
        return True
    return False


def unreliable(task):
    """A phone that logs each start. For one task it never answers, and one episode takes its collector down."""
    phone, key = task.phone(), (task.template, task.seed)
    with (FOLDER / "opened").open("a") as log:
        print(*key, file=log)

    def step(action, answer=phone.step):
        if key == HANGS:
            time.sleep(3600)
        if key == KILLS and first_time("killed"):
            while len(list(FOLDER.glob("closed-*"))) < 12 * 4 - 5:  # all others of the first three steps that can end
                time.sleep(0.1)
            time.sleep(2)
            os.kill(os.getpid(), 9)
        return answer(action)

    if key in EARLY:
        phone.close = (FOLDER / f"closed-{uuid4()}").touch
    phone.step = step
    return phone


class Farm(Environments):
    capacity = 64


class Watched(CareTrainer):
    def score(self, episodes):
        versions = {turn.reply.tokens.version for episode in episodes for turn in episode.turns}
        self.versions = [*getattr(self, "versions", []), sorted(versions)]
        sockets = [each for each in psutil.net_connections() if each.status == "LISTEN"]
        self.listening = sorted({each.laddr.ip for each in sockets})
        return super().score(episodes)


class Interrupt(TrainerCallback):
    def on_step_begin(self, args, state, *_, **__):
        if state.global_step == 4:
            raise KeyboardInterrupt


def trainer(name, steps, **options):
    policy = LocalPolicy.load(CHECKPOINT, precision="float32")
    settings = Training(FOLDER / name, steps, 1e-3, checkpoint_seconds=0)
    return Watched(policy, TASKS, settings, harness=Harness(max_reply_tokens=24), group_size=4, **options)


def rough():
    collectors = Collectors(ahead=2, patience=8)
    return trainer("rough", 5, collectors=collectors, environment=Farm(unreliable), schedule=TrajectoryRelative())


alone, in_step = trainer("alone", 3), trainer("in_step", 3, collectors=Collectors(ahead=0))
report = {"alone": train(alone).to_dict("list"), "in_step": train(in_step).to_dict("list")}
pairs = zip(alone.policy.model.parameters(), in_step.policy.model.parameters(), strict=True)
report |= {"same_weights": all(torch.equal(*pair) for pair in pairs), "listening": in_step.listening}

first = rough()
first.add_callback(Interrupt())
with suppress(KeyboardInterrupt):
    train(first)
opened = (FOLDER / "opened").read_text().splitlines()
report["opened"] = [opened.count(f"{task.template} {task.seed}") for task in TASKS[:12]]
report |= {"rough": train(second := rough()).to_dict("list"), "versions": first.versions + second.versions}

print(json.dumps(report), flush=True)
