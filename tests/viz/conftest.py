"""Made-up results, for these tests only."""

import random
from dataclasses import replace

import pandas as pd
import pytest

from agentlab.experiments.results import write_results
from agentlab.harness import run_episodes
from agentlab.planner import noop, oracle, random_policy
from agentlab.storage import write_episodes
from agentlab.tasks import load_suite

# Markup that shows itself if it is ever parsed, and dollars that MathJax and matplotlib would take for a formula.
MARKUP = "<u id=leak>x</u></script><script>document.title='leak'</script> $a_$ & \"q\""


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def core():
    return load_suite("core")


@pytest.fixture(scope="session")
def made_up(core):
    """Episodes of arms with the given success rates, on the same tasks."""

    def make(rates, each=10, seeds=(0,)):
        rng = random.Random(0)
        rows = [
            {
                "arm": arm,
                "seed": seed,
                "template": name,
                "task_seed": index,
                "success": float(rng.random() < rate * (0.5 if template.held_out else 1)),
                "output_tokens": rng.randint(30, 90),
                "invalid_calls": rng.randint(0, 1),
                "split": "test",
                "held_out": int(template.held_out),
                "temperature": 1.0,
            }
            for arm, rate in rates.items()
            for seed in seeds
            for name, template in core.templates.items()
            for index in range(each)
        ]
        return pd.DataFrame(rows)

    return make


@pytest.fixture(scope="session")
def curves():
    sft = [
        {"step": n, "loss": 3 / n**0.7, "tokens": 400 + n % 7 * 9, "learning_rate": (61 - n) / 6e4}
        for n in range(1, 61)
    ]
    rl = [
        {
            "step": n,
            "success": 0.5 + n / 80 + n % 3 / 30,
            "output_tokens": 70 - n,
            "progress_share": 0.25 * (n < 9),
            "outcome_share": 0.5,
            "efficiency_share": 0.25 + 0.25 * (n >= 9),
            "advantage_scale": 0.8 - n / 60,
            "signal_groups": 4 - n % 2,
            "environment_errors": 0,
        }
        for n in range(1, 17)
    ]
    return {"sft": pd.DataFrame(sft), "rl": pd.DataFrame(rl)}


@pytest.fixture(scope="session")
def folder(tmp_path_factory, core, made_up, curves):
    """A results folder whose sample holds three tasks an arm, the last with markup for a goal."""
    path = tmp_path_factory.mktemp("results")
    episodes = made_up({"base": 0.02, "sft": 0.55, "care": 0.78})
    config = {"model": "example/made-up-135M", "groups": 4, "group_size": 8, "note": MARKUP}
    write_results(path, episodes, command="pytest", config=config, suite=core.id, seconds=1, curves=curves)
    tasks = [core.task("text_offline"), core.task("delete_alarm"), replace(core.task("set_alarm"), goal=MARKUP)]
    sample = [
        replace(episode, metadata={"arm": arm})
        for arm, policy in {"base": random_policy(), "sft": noop(), "care": oracle()}.items()
        for episode in run_episodes(policy, tasks)
    ]
    write_episodes(path / "sample.jsonl", sample)
    return path
