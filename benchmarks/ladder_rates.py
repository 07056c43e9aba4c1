"""Choose a ladder's learning rates on the dev split: each role's success with the oracle in the other roles."""

import argparse

from agentlab.experiments import Run, resolve
from agentlab.experiments.evaluation import evaluate
from agentlab.harness import Cast, team_oracle

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--rates", nargs="+", type=float, default=[1e-3, 2e-3, 4e-3, 8e-3])
    parser.add_argument(
        "--roles", nargs="+", default=["planner"], choices=["planner", "actor"]
    )  # the oracle needs no notes
    parser.add_argument("--profile", default="tiny")
    parser.add_argument("--episodes", type=int, default=120)
    parser.add_argument("--cache", default="runs/cache")
    args = parser.parse_args()
    start = Run(resolve(args.profile, team="planning"), cache=args.cache)
    for model in args.models:
        for rate in args.rates:
            found = {}
            for role in args.roles:
                run = start.variant(model=model, sft_learning_rate=rate, sft_roles=[role])
                cast = Cast({role: run.players("sft")}, team_oracle())
                played = evaluate(cast, run.suite, run.harness, split="dev", episodes=args.episodes)
                found[role] = sum(episode.success is True for episode in played)
            print(f"{model} at {rate:g}: {found} of {args.episodes}")
