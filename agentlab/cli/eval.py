"""`agentlab eval`"""

import argparse
import shlex
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.cli import endpoints
from agentlab.cli.command import Commands, Result, add_command
from agentlab.errors import InputError, RunError, unknown

if TYPE_CHECKING:
    from agentlab.episode import Action, Policy
    from agentlab.harness import Harness
    from agentlab.harness.teams import Team

BUDGETS = ("max_turns", "max_reply_tokens", "max_episode_tokens")
RECORDED = (*BUDGETS, "policy", "suite", "split", "episodes", "held_out_episodes", "seed", "temperature", "call_format")
SCREEN = ("interface", "screenshots", "sensitive", "team")
BATCH = 64
TEAMS = ("planning", "reflecting")
_TERMINAL = threading.Lock()  # each device asks from a thread of its own


def register(commands: Commands) -> None:
    parser = add_command(commands, "eval", "Evaluate a policy on a suite's trained templates.", _run)
    parser.add_argument(
        "--policy",
        required=True,
        metavar="P",
        help="oracle, noop, random, a model's name or folder, or an endpoint's URL",
    )
    parser.add_argument("--suite", default="core", metavar="S", help="core (the default) or module:variable")
    parser.add_argument("--split", default="test", metavar="S", help="train, dev, test (the default) or novel")
    parser.add_argument("--episodes", type=int, default=200, metavar="N", help="default: 200")
    parser.add_argument("--held-out-episodes", type=int, default=0, metavar="N", help="more episodes, reported apart")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the sampling; the tasks stay the same")
    parser.add_argument("--temperature", type=float, default=1.0, metavar="T", help="default: 1; 0 is greedy")
    formats = ("compact", "native", "mobile_use", "mobile_use_grid")
    parser.add_argument(
        "--call-format", choices=formats, help="default: the checkpoint's, or else compact, and native at an endpoint"
    )
    for budget in BUDGETS:
        parser.add_argument(f"--{budget.replace('_', '-')}", type=int, metavar="N", help="default: as in the profiles")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write a results folder, with every episode")
    endpoints.add_flags(parser)
    phone = parser.add_argument_group("screens and devices")
    phone.add_argument("--interface", choices=("tools", "gui", "hybrid"), help="default: tools")
    phone.add_argument("--screenshots", choices=("none", "plain", "marked"), help="default: plain for a vision model")
    phone.add_argument("--device", action="append", metavar="SERIAL", help="an Android phone, or all; may be repeated")
    phone.add_argument("--adb-port", type=int, metavar="P", help="of the adb server, or of `agentlab serve`")
    phone.add_argument("--allow-shell", action="store_true", help="let the agent run commands on a device")
    phone.add_argument(
        "--sensitive", choices=("deny", "ask", "allow"), help="sending, paying and the like; default: deny on a device"
    )
    phone.add_argument("--shuffle", action="store_true", help="number each screen's elements in a random order")
    phone.add_argument("--team", choices=TEAMS, help="default: a single agent")
    phone.add_argument(
        "--role",
        nargs=2,
        action="append",
        default=[],
        metavar=("ROLE", "P"),
        help="another policy for one role of the team, or none to do without a helper; may be repeated",
    )


def _harness(args: argparse.Namespace, native: bool) -> "Harness":
    from agentlab.experiments.config import PROFILES
    from agentlab.harness import Harness

    approve = {"deny": lambda _: False, "allow": lambda _: True, "ask": _ask}.get(args.sensitive)
    options = {name: PROFILES["gpu"][name] for name in BUDGETS[1:]} if native else {}
    options = options if args.interface in (None, "tools") else vars(Harness.for_screens(args.interface))
    given = {name: value for name in (*BUDGETS, "screenshots") if (value := getattr(args, name)) is not None}
    return Harness(**{**options, **given, "approve": approve, "team": _team(args), "shuffle": args.shuffle})


def _team(args: argparse.Namespace) -> "Team | None":
    from agentlab.harness import PlanningTeam, ReflectingTeam

    if args.role and not args.team:
        raise InputError("--role needs --team")
    if (args.team or args.shuffle) and args.interface in (None, "tools"):
        raise InputError("--team and --shuffle need --interface gui or hybrid")
    if not args.team:
        return None
    team = PlanningTeam() if args.team == "planning" else ReflectingTeam()
    for role, name in args.role:
        if role not in team.roles:
            raise unknown(f"role of the {args.team} team", role, team.roles)
        if name == "none" and not hasattr(team, role):
            raise InputError(f"--role {role} none: the team cannot do without its {role}")
    without: dict[str, Any] = {role: False for role, name in args.role if name == "none"}
    return replace(team, **without)


def _load(name: str, args: argparse.Namespace, served: endpoints.Endpoints) -> "Policy":
    from agentlab.harness import team_oracle
    from agentlab.planner import load_policy
    from agentlab.tasks import gui_oracle

    on_screen = args.interface not in (None, "tools")
    if on_screen and name == "oracle":
        return team_oracle() if args.team else gui_oracle()
    options = {"call_format": args.call_format} if args.call_format else {}
    policy = served.load(name) if name in served.names else load_policy(name, temperature=args.temperature, **options)
    if _format(policy).startswith("mobile_use"):
        if not on_screen:
            raise InputError(f"{policy.name} works the screen; add --interface gui")
        args.screenshots = args.screenshots or "plain"
        policy.format = replace(policy.format, screen_text=args.screenshots != "plain")  # type: ignore[attr-defined]
    return policy


def _format(policy: Any) -> str:
    return policy.format.name if hasattr(policy, "format") else ""


def _ask(action: "Action") -> bool:
    with _TERMINAL:
        print(f"The agent wants to {action}. Allow it? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")


def _environment(args: argparse.Namespace) -> Any:
    from agentlab.tasks import Task

    if args.device is None:
        if args.adb_port is not None or args.allow_shell:
            raise InputError("--adb-port and --allow-shell need --device")
        return Task.phone
    from agentlab.emulator.android import android_phones

    serials = None if "all" in args.device else args.device
    return android_phones(serials, adb_port=args.adb_port, allow_shell=args.allow_shell)


def _run(args: argparse.Namespace) -> Result:
    from agentlab.experiments.evaluation import evaluate, record
    from agentlab.experiments.statistics import estimate
    from agentlab.harness import Cast
    from agentlab.storage import to_frame
    from agentlab.tasks import load_suite

    if args.episodes < 1 or args.held_out_episodes < 0:
        raise InputError("--episodes must be 1 or more, and --held-out-episodes 0 or more")
    if not 0 <= args.temperature < float("inf"):
        raise InputError(f"--temperature must be 0 or more, not {args.temperature}")
    if args.out and args.out.exists() and (not args.out.is_dir() or (args.out / "episodes.csv").exists()):
        raise InputError(f"{args.out}: already holds a file or results; give --out a new folder")
    began, suite = time.monotonic(), load_suite(args.suite)
    suite.tasks(args.split, 1)  # a wrong split is reported before a model is loaded
    _harness(args, native=False)  # and so is a wrong team
    environment, roles = _environment(args), {role: name for role, name in args.role if name != "none"}
    names = list(dict.fromkeys([args.policy, *roles.values()]))
    with endpoints.Endpoints(args, names) as served:
        loaded = {name: _load(name, args, served) for name in names}
        policy = loaded[args.policy]
        policy = Cast({role: loaded[name] for role, name in roles.items()}, policy) if roles else policy
        harness = _harness(args, native="native" in map(_format, loaded.values()))
        counts = {"episodes": args.episodes, "held_out_episodes": args.held_out_episodes}
        counts["batch"] = max(BATCH, sum(each.concurrency for each in served.policies))
        episodes = evaluate(policy, suite, harness, split=args.split, seed=args.seed, environment=environment, **counts)
    account, notes = served.finish(episodes)
    if args.out:
        recorded = (*RECORDED, *SCREEN, *endpoints.RECORDED)
        config = {name: getattr(args, name) for name in recorded if getattr(args, name) is not None}
        flags = [word for name, value in config.items() for word in (f"--{name.replace('_', '-')}", str(value))]
        flags += [word for serial in args.device or () for word in ("--device", serial)]
        flags += ["--adb-port", str(args.adb_port)] * (args.adb_port is not None) + ["--allow-shell"] * args.allow_shell
        flags += [word for pair in args.role for word in ("--role", *pair)] + ["--shuffle"] * args.shuffle
        config |= {name: value for name, value in (("roles", dict(args.role)), ("shuffle", args.shuffle)) if value}
        record(
            args.out,
            {policy.name: episodes},
            seed=args.seed,
            temperature=args.temperature,
            command=shlex.join(["agentlab", "eval", *flags]),
            config={**config, "model": policy.name, **{k: v for k, v in vars(harness).items() if k.startswith("max_")}},
            suite=suite.id,
            seconds=time.monotonic() - began,
            extra=account,
        )
    value: dict[str, object] = {}
    lines = []
    for held_out, part in to_frame(episodes).assign(seed=args.seed).groupby("held_out"):
        if part["success"].isna().all():
            reason = episodes[part.index[0]].verdict.reason
            raise RunError(f"all {len(part)} episodes ended in an environment error. The first: {reason}")
        rate = estimate(part, fixed_templates=True)
        summary = {
            "episodes": len(part),
            "success_rate": rate.mean,
            "interval": list(rate.interval),
            "environment_errors": rate.environment_errors,
            "output_tokens": float(part["output_tokens"].mean()),
        }
        value |= {"held_out": summary} if held_out else summary
        lines.append(
            f"{policy.name} on {suite.id}, {args.split} split, {'held-out' if held_out else 'trained'} templates: "
            f"{rate.mean:.1%} success (95% interval {rate.interval[0]:.1%} to {rate.interval[1]:.1%}) "
            f"in {len(part)} episodes, {summary['output_tokens']:.1f} output tokens each, "
            f"{rate.environment_errors} environment errors"
        )
    return Result(value | account, "\n".join([*lines, *notes]))
