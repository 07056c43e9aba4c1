"""`agentlab eval`"""

import argparse
import shlex
import sys
import threading
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.cli import endpoints
from agentlab.cli.command import Commands, Result, add_command
from agentlab.errors import InputError, RunError, unknown

if TYPE_CHECKING:
    from pandas import DataFrame

    from agentlab.episode import Action, Policy
    from agentlab.harness import Harness
    from agentlab.harness.teams import Team
    from agentlab.tasks import Suite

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
    parser.add_argument("--suite", default="core", metavar="S", help="core (the default), full or module:variable")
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
        default = "default: the suite's, or else as in the profiles"
        parser.add_argument(f"--{budget.replace('_', '-')}", type=int, metavar="N", help=default)
    parser.add_argument("--out", type=Path, metavar="DIR", help="write a results folder, with every episode")
    endpoints.add_flags(parser)
    helps = parser.add_argument_group("skills and memory")
    helps.add_argument(
        "--skills", nargs="?", const=True, metavar="DIR", help="supply guidance from the suite's skills, or from DIR's"
    )
    helps.add_argument(
        "--memory", nargs="?", const=True, metavar="FILE", help="recall from each task's records, or use a user's FILE"
    )
    helps.add_argument("--memory-user", metavar="NAME", help="whose records in FILE; default: default")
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
        help="another policy for a role of the team or of a sub-agent, or none to do without a helper; may be repeated",
    )


def _harness(args: argparse.Namespace, suite: "Suite", native: bool = False) -> "Harness":
    """Without a user's memory file, which is open only while the episodes run."""
    from agentlab.harness import Harness
    from agentlab.tasks import MEMORY_APP, Skills

    if args.skills is True and suite.skills is None:
        raise InputError(f"--skills: the suite {suite.id} has no skills; give a folder of them")
    if args.memory is True and MEMORY_APP not in suite.apps:
        raise InputError(f"--memory: the suite {suite.id} has no memory; give a memory's file")
    if args.memory_user is not None and not isinstance(args.memory, str):
        raise InputError("--memory-user needs --memory FILE")
    skills = Skills.read(args.skills) if isinstance(args.skills, str) else bool(args.skills)
    approve = {"deny": lambda _: False, "allow": lambda _: True, "ask": _ask}.get(args.sensitive)
    options = _defaults(args, suite, native)
    given = {name: value for name in (*BUDGETS, "screenshots") if (value := getattr(args, name)) is not None}
    given |= {"skills": skills, "memory": bool(args.memory)}
    if args.interface in (None, "tools") and _delegates(suite) and "screenshots" in given:
        given["actor_screenshots"] = given.pop("screenshots")
    return Harness(**{**options, **given, "approve": approve, "team": _team(args, suite), "shuffle": args.shuffle})


def _defaults(args: argparse.Namespace, suite: "Suite", native: bool) -> dict[str, Any]:
    """A suite's budgets are for compact calls. Native ones stretch them as they do the usual budgets."""
    from agentlab.experiments.profiles import PROFILES
    from agentlab.harness import Harness

    if args.interface not in (None, "tools"):
        screen = vars(Harness.for_screens(args.interface))
        return screen | {name: max(value, screen[name]) for name, value in suite.budgets.items()}
    usual, own = vars(Harness()), vars(Harness(**suite.budgets))
    return suite.budgets | {name: own[name] * PROFILES["gpu"][name] // usual[name] for name in BUDGETS[1:] if native}


def _delegates(suite: "Suite") -> bool:
    return any(template.sub_agents for template in suite.templates.values())


def _team(args: argparse.Namespace, suite: "Suite") -> "Team | None":
    from agentlab.episode import SUB_AGENTS
    from agentlab.harness import PlanningTeam, ReflectingTeam

    for role, name in () if args.team else args.role:
        if not _delegates(suite):
            raise InputError("--role needs --team, or a suite with sub-agents")
        if role not in SUB_AGENTS:
            raise unknown("role of a sub-agent", role, SUB_AGENTS)
        if name == "none":
            raise InputError(f"--role {role} none: a task cannot do without its sub-agent")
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
        if not on_screen and (name == args.policy or ["specialist", name] in args.role):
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


def _user_memory(args: argparse.Namespace) -> Any:
    from agentlab.harness import Memory

    return Memory(args.memory, user=args.memory_user or "default") if isinstance(args.memory, str) else nullcontext()


def _by_capability(episodes: "DataFrame") -> tuple[dict[str, object], list[str]]:
    """The overall score where the episodes are of its four capabilities, and what the gates cost."""
    from agentlab.experiments.overall import WEIGHTS, overall_score

    value: dict[str, object] = {}
    lines, scored = [], episodes.dropna(subset="success")
    if set(scored.get("capability", ())) == WEIGHTS.keys():
        overall, means = overall_score(scored, fixed_templates=True), scored.groupby("capability")["success"].mean()
        rates, (low, high) = {name: float(means[name]) for name in WEIGHTS}, overall.interval
        value["overall"] = {"score": overall.mean, "interval": [low, high], "capabilities": rates}
        parts = ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items())
        lines.append(f"  overall score {overall.mean:.1%} (95% interval {low:.1%} to {high:.1%}): {parts}")
    if "ungated_success" in scored:
        value["gate_failures"] = failed = int((scored["ungated_success"] - scored["success"]).sum())
        value["ungated_success_rate"] = rate = float(scored["ungated_success"].mean())
        lines.append(f"  {failed} episodes failed only a gate; without the gates, success is {rate:.1%}")
    return value, lines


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
    _harness(args, suite)  # and so is a wrong team
    environment, roles = _environment(args), {role: name for role, name in args.role if name != "none"}
    names = list(dict.fromkeys([args.policy, *roles.values()]))
    with _user_memory(args) as memory, endpoints.Endpoints(args, names) as served:
        loaded = {name: _load(name, args, served) for name in names}
        policy = loaded[args.policy]
        policy = Cast({role: loaded[name] for role, name in roles.items()}, policy) if roles else policy
        harness = _harness(args, suite, native="native" in map(_format, loaded.values()))
        counts = {"episodes": args.episodes, "held_out_episodes": args.held_out_episodes}
        counts["batch"] = max(BATCH, sum(each.concurrency for each in served.policies))
        if memory:  # one at a time, so that each episode recalls what those before it remembered
            harness, counts["batch"] = replace(harness, memory=memory), 1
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
        for name in ("skills", "memory", "memory_user"):
            if (given := getattr(args, name)) is not None:
                config[name] = given
                flags += [f"--{name.replace('_', '-')}", *([] if given is True else [given])]
        if skills := suite.skills if isinstance(harness.skills, bool) else harness.skills:
            config["skill_versions"] = {skill.name: skill.version for skill in skills}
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
        more, about = _by_capability(part)
        value |= {"held_out": summary | more} if held_out else summary | more
        lines.append(
            f"{policy.name} on {suite.id}, {args.split} split, {'held-out' if held_out else 'trained'} templates: "
            f"{rate.mean:.1%} success (95% interval {rate.interval[0]:.1%} to {rate.interval[1]:.1%}) "
            f"in {len(part)} episodes, {summary['output_tokens']:.1f} output tokens each, "
            f"{rate.environment_errors} environment errors"
        )
        lines += about
    return Result(value | account, "\n".join([*lines, *notes]))
