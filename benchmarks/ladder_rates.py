"""Choose a ladder's learning rates on the dev split: a role's success with the oracle in the other roles."""

import argparse

from agentlab.experiments import Run, resolve
from agentlab.experiments.parameters import cells_of

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--rates", nargs="+", type=float, default=[1e-3, 2e-3, 4e-3, 8e-3])
    parser.add_argument("--roles", nargs="+", default=["planner"], choices=["planner", "actor"])
    parser.add_argument("--steps", type=int, help="of SFT (default: those of the study's planner)")
    parser.add_argument("--templates", help="separated by commas (default: the study's)")
    parser.add_argument("--profile", default="tiny")
    parser.add_argument("--episodes", type=int, default=96)
    parser.add_argument("--cache", default="runs/cache")
    args = parser.parse_args()
    study = cells_of("07_planner_size_against_actor_size", "parameters", "study")
    given = {"sft_steps": args.steps, "only_templates": args.templates, "eval_episodes": args.episodes}
    sizes = study["defaults"] | {name: value for name, value in given.items() if value}
    start = Run(resolve(args.profile, team="planning", split="dev", seed=100, **sizes), cache=args.cache)
    for model in args.models:
        for rate in args.rates:
            runs = {role: start.variant(model=model, sft_learning_rate=rate, sft_roles=[role]) for role in args.roles}
            found = {
                role: sum(e.success is True for e in study["with_oracles"](run, role)) for role, run in runs.items()
            }
            print(f"{model} at {rate:g}: {found} of {args.episodes}")
