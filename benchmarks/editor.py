"""A control for co-evolution: when a harness does harm, does the editor find the edit that mends it?

It plants "Always look before a change." in the harness of the `coevolution` sweep's starting models, and lets the rules
edit once. Run it after that sweep, whose cache it shares.
"""

from dataclasses import replace
from functools import partial

import pandas as pd

from agentlab.experiments import Run, compare, resolve
from agentlab.experiments.rounds import instructed, played
from agentlab.storage import to_frame
from agentlab.training.flywheel import diagnose
from agentlab.training.flywheel.editor import Feedback, evolve
from agentlab.training.practices import LOOKING

tables = {"plain": [], "planted": [], "edited": []}
for seed in (0, 1, 2):
    run = Run(resolve("tiny", seed=seed, demonstrations=8000, sft_steps=500), cache="runs/cache")
    model, dev = instructed(run)[0], run.suite.tasks("dev", run.config.dev_episodes)
    plain = replace(run.harness, skills=True)
    planted = LOOKING.told(plain, True)
    play_dev = partial(played, run, model, tasks=dev)
    feedback = Feedback(dict(diagnose(play_dev(planted), dev).causes()))
    edited, trials = evolve(planted, run.suite, feedback, play_dev)
    print(f"seed {seed} keeps:", [trial["answer"]["reason"] for trial in trials if trial["kept"]])
    for name, harness in zip(tables, (plain, planted, edited), strict=True):
        episodes = played(run, model, harness, run.suite.tasks("test", run.config.eval_episodes))
        tables[name].append(to_frame(episodes).assign(arm=name, seed=seed))

for a, b in (("plain", "planted"), ("planted", "edited")):
    found = compare(pd.concat(tables[a]), pd.concat(tables[b]), fixed_templates=True)
    low, high = (100 * end for end in found.interval)
    print(f"{a} {found.a.mean:.1%}, {b} {found.b.mean:.1%}: {100 * found.difference:+.1f} ({low:+.1f} to {high:+.1f})")
