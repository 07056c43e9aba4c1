"""How often diagnosis names the cause that was injected, on trained and on held-out templates."""

import argparse
import time

from agentlab.errors import InputError
from agentlab.experiments.injection import inject, score_diagnosis
from agentlab.planner import load_policy
from agentlab.training.flywheel.diagnosis import diagnose


def measure(args: argparse.Namespace) -> None:
    policy = load_policy(args.policy) if args.policy else None
    for suite in args.suites:
        for templates in args.templates:
            made = inject(suite, args.split, args.per_cause, held_out=templates == "held-out", seed=args.seed)
            if not made:
                print(f"{suite} has no {templates} templates with a reference solution\n")
                continue
            start = time.process_time()
            diagnosis = diagnose([each.episode for each in made], [each.task for each in made], policy, seed=args.seed)
            seconds, score = time.process_time() - start, score_diagnosis(made, diagnosis)
            print(
                f"{suite}, {args.split} split, {score.cause.templates} {templates} templates: {len(made)} failures, "
                f"decided by {diagnosis.record()['by']} in {seconds:.1f} CPU-seconds"
            )
            for name, accuracy in (("cause", score.cause), ("side", score.side)):
                low, high = accuracy.interval
                print(f"{name}: {accuracy.mean:.1%} (95% interval {low:.1%} to {high:.1%})")
            if policy:
                stood = [
                    a.cause == b.cause for a, b in zip(made, diagnosis.findings, strict=True) if b.by == policy.name
                ]
                print(f"{policy.name}: {len(made) - len(stood)} refused, {len(stood)} stood, {sum(stood)} right")
            print(score.confusion.rename(columns=lambda cause: cause[:6]).to_string(), end="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", default=["core", "full"])
    parser.add_argument("--templates", nargs="+", default=["trained", "held-out"], choices=["trained", "held-out"])
    parser.add_argument("--split", default="test")
    parser.add_argument("--per-cause", type=int, default=40)
    parser.add_argument("--policy", help="a model or an endpoint that decides in place of the rules")
    parser.add_argument("--seed", type=int, default=0)
    try:
        measure(parser.parse_args())
    except InputError as error:
        parser.error(str(error))
