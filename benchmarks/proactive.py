"""Missed and needless proposals on generated weeks of notifications.

Run it as `python benchmarks/proactive.py [--policy P] [--split S] [--streams N] [--json]`. Without `--policy` it scores
the baselines `rules`, `always` and `never`. P is one of those, a model's name or folder, or an endpoint as URL#MODEL.

The rules and the streams have one author, so the rules' score on dev and test, which share their wordings, is an upper
bound. `novel` has wordings that dev never shows. Intervals are 95% and take the week as their unit.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from pandas import DataFrame

from agentlab.episode import Episode
from agentlab.errors import InputError, RunError
from agentlab.experiments import estimate
from agentlab.harness.proactive import always_propose, never_propose, rules, score, streams
from agentlab.planner import load_policy
from agentlab.storage import write_episodes

BASELINES = {"rules": rules, "always": always_propose, "never": never_propose}


def rate(rows: list[dict[str, Any]], column: str) -> dict[str, Any]:
    scored = [row[column] for row in rows if row[column] is not None]
    interval = estimate(DataFrame(rows), column).interval if scored else None
    return {"count": sum(scored), "of": len(scored), "interval": interval, "unscored": len(rows) - len(scored)}


def measure(args: argparse.Namespace) -> list[dict[str, Any]]:
    weeks = {split: streams(split, args.streams) for split in args.split or ("dev", "test", "novel")}
    results: list[dict[str, Any]] = []
    episodes: list[Episode] = []
    options = {"max_tokens": args.max_tokens, "seed": args.seed, "on_episode": episodes.append if args.out else None}
    try:
        for name in args.policy or BASELINES:
            decider = BASELINES[name]() if name in BASELINES else load_policy(name, temperature=args.temperature)
            if name == "rules" and args.reader:
                decider = rules(load_policy(args.reader, temperature=0))
            for split, played in weeks.items():
                result = score(decider, played, **options)
                rates = {"missed": rate(result.needs, "missed"), "needless": rate(result.proposals, "needless")}
                results.append({"decider": result.decider, "split": split, "streams": len(played), **rates})
                results[-1] |= result.counts
    finally:
        if episodes:
            write_episodes(args.out, episodes)
    return results


def shown(found: dict[str, Any]) -> str:
    if not found["of"]:
        return "0 of 0"
    low, high = found["interval"]
    return f"{found['count']} of {found['of']}, {found['count'] / found['of']:.1%} ({low:.1%} to {high:.1%})"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--policy", action="append", metavar="P", help="may be given several times")
    parser.add_argument("--reader", metavar="P", help="a model that reads notifications for the rules")
    parser.add_argument("--split", action="append", metavar="S", help="dev, test or novel (default: each)")
    parser.add_argument("--streams", type=int, default=40, metavar="N", help="weeks of about 24 notifications a split")
    parser.add_argument("--max-tokens", type=int, default=128, metavar="N", help="in one reply of a model")
    parser.add_argument("--temperature", type=float, default=0.0)
    parser.add_argument("--seed", type=int, default=0, help="of a model's sampling")
    parser.add_argument("--out", type=Path, metavar="FILE.jsonl", help="keep the episode of each decision")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args(arguments)
    try:
        results = measure(args)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    if args.json:
        print(json.dumps(results))
    else:
        table = [row | {column: shown(row[column]) for column in ("missed", "needless")} for row in results]
        print(DataFrame(table).to_string(index=False))
    return 0


if __name__ == "__main__":
    sys.exit(main())
