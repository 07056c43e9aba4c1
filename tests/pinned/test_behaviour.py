"""Seeded episodes and gradients, which a redesign must leave as they are.

A change to what a suite's seed produces is a new version of that suite. Only then, write the pins again with
`PIN=1 pytest tests/pinned/test_behaviour.py`.
"""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from agentlab.episode import Episode
from agentlab.harness import Harness, PlanningTeam, ReflectingTeam, replay, run_episodes
from agentlab.planner import oracle, random_policy
from agentlab.tasks import load_suite
from agentlab.tasks.grounding import step_of
from agentlab.training import curate, demonstrations, mark_errors

PINS = Path(__file__).with_name("pins.json")
HARNESSES = {
    "tools": lambda suite: Harness(**suite.budgets),
    "helped": lambda suite: Harness(**suite.budgets, skills=True, memory=True),
    "gui": lambda suite: Harness.for_screens(),
    "hybrid": lambda suite: Harness.for_screens("hybrid", shuffle=True),
    "planning": lambda suite: Harness.for_screens(team=PlanningTeam()),
    "reflecting": lambda suite: Harness.for_screens(team=ReflectingTeam()),
}
CASES = [(suite, way) for suite in ("core", "rough", "android") for way in ("tools", "gui", "hybrid")]
CASES += [("core", "planning"), ("core", "reflecting"), ("full", "tools"), ("full", "helped")]


def pinned(name, found):
    pins = json.loads(PINS.read_text())
    if os.environ.get("PIN"):
        PINS.write_text(json.dumps(pins := pins | {name: found}, indent=2) + "\n")
    return pins[name]


def digest(episodes):
    targets = {"__all__": {"turns": {"__all__": {"observations": {"__all__": {"target"}}}}}}  # no agent sees them
    records = TypeAdapter(list[Episode]).dump_python(episodes, exclude_defaults=True, exclude=targets)
    return hashlib.sha256(json.dumps(records, sort_keys=True).encode()).hexdigest()[:16]


@pytest.mark.parametrize(("name", "way"), CASES)
def test_seeded_episodes(name, way):
    suite = load_suite(name)
    harness = HARNESSES[way](suite)
    tasks = [replace(suite.task(template, 3, "test"), devices=None) for template in suite.templates]
    shown = demonstrations(tasks, harness, mistake_rate=0.3, seed=1)
    guessed = run_episodes(random_policy(), tasks, replace(harness, max_turns=8), seed=2)
    found = {
        "demonstrated": digest([mark_errors(episode, task) for episode, task in zip(shown, tasks, strict=True)]),
        "guessed": digest([mark_errors(episode, task) for episode, task in zip(guessed, tasks, strict=True)]),
        "replayed": digest([replay(task, episode) for episode, task in zip(guessed, tasks, strict=True)]),
    }
    if way in ("tools", "helped"):
        found["oracle"] = digest(run_episodes(oracle(), tasks, harness))
    assert found == pinned(f"{name} {way}", found)


def test_seeded_questions():
    suite = load_suite("grounding")
    steps = [step_of(suite.task(template, index, "test")) for template in suite.templates for index in range(3)]
    found = [f"{step.goal} {step.turns[0].observations[0].target}" for step in steps]
    assert found == pinned("grounding", found)


def first_gradient(trainer, model):
    """Its length, and its components along five seeded directions."""
    import torch
    from transformers import TrainerCallback

    from agentlab.training import train

    found = []

    class Take(TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            gradient = torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
            directions = torch.randn(5, len(gradient), generator=torch.Generator().manual_seed(0))
            found.extend([float(gradient.norm()), *(directions @ gradient).tolist()])

    trainer.add_callback(Take())
    train(trainer)
    return found


def test_the_gradient_of_sft(make_policy, marked_demonstrations, tmp_path):
    from agentlab.training import Training, sft_trainer

    policy, settings = make_policy(), Training(tmp_path, 1, 1e-3, trl={"max_grad_norm": 0})
    found = first_gradient(sft_trainer(policy, curate(marked_demonstrations[:40]), settings, batch=16), policy.model)
    assert found == pytest.approx(pinned("sft", found), abs=1e-3 * found[0])


@pytest.mark.filterwarnings("ignore:RL step")
def test_the_gradient_of_rl(make_policy, core_suite, tmp_path):
    from agentlab.training import Training, grpo_trainer

    def by_place(group):
        return [place - 1.5 for place in range(len(group))]

    policy, settings = make_policy(), Training(tmp_path, 1, 1e-3, trl={"max_grad_norm": 0})
    trainer = grpo_trainer(policy, core_suite.tasks("train", 2), settings, advantages=by_place, groups=2, group_size=4)
    found = first_gradient(trainer, policy.model)
    assert found == pytest.approx(pinned("rl", found), abs=1e-3 * found[0])
