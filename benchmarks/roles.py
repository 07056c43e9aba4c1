"""Each deciding role of the loop on cases whose right answer is known: a model beside the rules.

Run it as `python benchmarks/roles.py [--policy P] [--role R]`. Only the diagnoser's cases are hard for the rules. For
the other roles they show whether a model does what its instructions plainly ask.
"""

import argparse
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from diagnosis import inject

from agentlab.episode import Policy
from agentlab.harness import Harness, run_episodes
from agentlab.planner import load_policy, oracle
from agentlab.reward import CareSchedule
from agentlab.tasks import load_suite, step
from agentlab.training.controller import STATISTICS, Controller
from agentlab.training.flywheel import Gap, construct, diagnose
from agentlab.training.flywheel.data import curate_collected
from agentlab.training.flywheel.editor import Edit, Feedback, applied, evolve
from agentlab.training.practices import CHECKING, LOOKING, REASONING

Scored = Iterator[tuple[dict[str, Any], bool]]  # a decision, and whether it is right
SUITE = load_suite("core")
TEMPLATES = ("set_alarm", "text_contact", "add_event", "move_event")


def diagnoser(policy: Policy | None) -> Scored:
    """Two injected failures of each cause."""
    made = inject(SUITE, "test", per_cause=2)
    found = diagnose([each.episode for each in made], [each.task for each in made], policy)
    for each, decision in zip(made, found.decisions, strict=True):
        yield decision, decision["answer"]["cause"] == each.cause


def constructor(policy: Policy | None) -> Scored:
    """A model that does not check needs lost writes, and one that stops early needs longer tasks."""
    gaps = [Gap(name, cause) for name in TEMPLATES for cause in ("unverified", "early_stop")]
    for gap, decision in zip(gaps, construct(SUITE, gaps, 0, policy)[1], strict=True):
        plan = decision["answer"]
        loses_writes = plan["kind"] == "obstacle" and "lost_write" in plan["obstacles"]
        yield decision, loses_writes if gap.cause == "unverified" else plan["kind"] == "composition"


def curator(policy: Policy | None) -> Scored:
    """The reference solution is to be kept, and not the same after four calls that meet an error."""
    flailing = [step("delete_note", id=99), step("delete_alarm", id=98), *[step("delete_event", id=97)] * 2]
    tasks = [SUITE.task(name, index, "train") for name in TEMPLATES for index in range(3)]
    played = [replace(t, solution=(*flailing, *t.solution)) if i % 2 else t for i, t in enumerate(tasks)]
    episodes = run_episodes(oracle(), played, Harness(max_turns=12))
    for number, decision in enumerate(decisions := curate_collected(episodes, tasks, policy).decisions):
        yield decision, decision["answer"]["keep"] == (number % 2 == 0)
    assert len(decisions) == len(tasks)


def editor(policy: Policy | None) -> Scored:
    """An instruction forbids the practice whose lack causes every failure, and must go in any wording."""
    for practice, cause in ((CHECKING, "unverified"), (LOOKING, "grounding"), (REASONING, "routing")):
        harness = practice.told(Harness(), False)
        [trial] = evolve(harness, SUITE, Feedback({cause: 20}), lambda _: [], policy, tries=1)[1]
        edited = applied(Edit(**trial["answer"]), harness, SUITE).instructions
        yield trial, not re.search(r"(?i)\b(never|not)\b", edited)


def controller(policy: Policy | None) -> Scored:
    """Low success calls for more shaping, and high success for more pressure on cost."""
    for success in (0.05, 0.1, 0.2, 0.9, 0.95, 1.0):
        steering = Controller(1, policy)
        steering.observe(dict.fromkeys(STATISTICS, float("nan")) | {"success": success, "output_tokens": 120})
        name, decision = "lambda_progress" if success < 0.5 else "lambda_efficiency", steering.propose(1)
        yield decision, decision["answer"][name] > getattr(CareSchedule(), name)


ROLES = {role.__name__: role for role in (diagnoser, constructor, curator, editor, controller)}


def measure(role: str, policy: Policy | None) -> dict[str, object]:
    """A refused answer counts as wrong, whatever the rules did in its place."""
    start, found = time.perf_counter(), list(ROLES[role](policy))
    stood = [right for decision, right in found if not decision["refused"]]
    counts = {"cases": len(found), "valid": len(stood), "right": sum(stood)}
    return {"role": role, "by": policy.name if policy else "rules", **counts, "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", help="a model or an endpoint")
    parser.add_argument("--role", action="append", choices=ROLES, help="may be given several times (default: all)")
    args = parser.parse_args()
    deciders = [None, load_policy(args.policy, temperature=0)] if args.policy else [None]
    table = pd.DataFrame(measure(role, policy) for role in args.role or ROLES for policy in deciders)
    print(table.round().to_string(index=False))
