"""The admitted share of each kind of blueprint. Given a policy's name, how often its plans are refused.

Run it as `python benchmarks/construction.py [POLICY]`.
"""

import random
import sys
import time
from collections import Counter
from typing import get_args

from agentlab.experiments.admission import admit
from agentlab.planner import load_policy
from agentlab.tasks import Suite, load_suite
from agentlab.training.flywheel.construction import RULES, Blueprint, Gap, construct
from agentlab.training.flywheel.paths import screen_graph, slot_values
from agentlab.training.flywheel.variations import Obstacle

BLIND, CONSTRUCTED = 100, 300


def gaps(suite: Suite) -> list[Gap]:
    """Every trained template, with the causes in turn."""
    names, causes = [name for name, t in suite.templates.items() if not t.held_out], list(filter(None, RULES))
    return [Gap(name, causes[i % len(causes)]) for i, name in enumerate(names)]


def blind(suite: Suite) -> None:
    """Why parts that are drawn without a look do not build."""
    rng, names = random.Random(0), [gap.template for gap in gaps(suite)]
    draws = {
        "composition": lambda: {"templates": rng.sample(names, 2)},
        **{
            name: lambda name=name: {"templates": [rng.choice(names)], "obstacles": [name]}
            for name in get_args(Obstacle)
        },
        "path": lambda: {"path": (p := rng.choice(list(screen_graph().paths))), "slots": slot_values(p, rng)},
    }
    for name, draw in draws.items():
        kind, reasons = name if name in ("composition", "path") else "obstacle", Counter[str]()
        for index in range(BLIND):
            try:
                Blueprint(kind=kind, index=index, **draw()).build(suite)
            except ValueError as error:
                reasons[" ".join(word for word in str(error).split() if word.rstrip(",") not in names)] += 1
        print(f"  {name}: {BLIND - reasons.total()} of {BLIND} build", reasons.most_common(4))


def constructed(suite: Suite) -> None:
    start = time.process_time()
    blueprints, _ = construct(suite, gaps(suite), CONSTRUCTED, screens=True)
    print(f"  construct: {time.process_time() - start:.1f} s")
    for kind in sorted({blueprint.kind for blueprint in blueprints}):
        start, chosen = time.process_time(), [blueprint for blueprint in blueprints if blueprint.kind == kind]
        admission = admit(chosen, suite)
        print(f"  {kind}: {len(admission.admitted)} of {len(chosen)} admitted, {time.process_time() - start:.1f} s")
        for blueprint, reason in admission.refused:
            print(f"    {blueprint.name}: {reason}")


if __name__ == "__main__":
    if sys.argv[1:]:
        for decision in construct("core", gaps(load_suite("core"))[:8], 0, load_policy(sys.argv[1]))[1]:
            print(decision["by"], decision["refused"])
    else:
        for suite in map(load_suite, ("core", "full")):
            print(suite.id)
            blind(suite)
            constructed(suite)
