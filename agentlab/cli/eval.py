"""`agentlab eval`"""

import argparse
import shlex
import sys
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.cli import endpoints, resuming
from agentlab.cli.command import Commands, Result, add_command
from agentlab.errors import InputError, unknown

if TYPE_CHECKING:
    from agentlab.episode import Action, Episode, Policy
    from agentlab.harness import Harness, Memory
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
        "--memory", nargs="?", const=True, metavar="FILE", help="recall from each task's records, or a copy of FILE"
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


def _user_memory(args: argparse.Namespace) -> "AbstractContextManager[Memory | None]":
    from agentlab.harness import Memory

    if not isinstance(args.memory, str):
        return nullcontext()
    return Memory.existing(args.memory, user="default" if args.memory_user is None else args.memory_user)


def _run(args: argparse.Namespace) -> Result:
    from agentlab.cli.scores import scores
    from agentlab.experiments.evaluation import evaluation_tasks
    from agentlab.experiments.fingerprint import fingerprint, input_fingerprint
    from agentlab.harness import Cast
    from agentlab.inputs import users_modules, watching
    from agentlab.outputs import claim
    from agentlab.tasks import load_suite

    if args.episodes < 1 or args.held_out_episodes < 0:
        raise InputError("--episodes must be 1 or more, and --held-out-episodes 0 or more")
    if not 0 <= args.temperature < float("inf"):
        raise InputError(f"--temperature must be 0 or more, not {args.temperature}")
    began, files = time.monotonic(), {args.memory} if isinstance(args.memory, str) else set()
    with watching(lambda path, writes: None if writes else files.add(path)):
        suite = load_suite(args.suite)
        evaluation_tasks(suite, args.split, args.episodes, args.held_out_episodes)  # bad input, before a model loads
        _harness(args, suite)
    files |= {str(module.__file__) for module in users_modules().values()}
    environment, roles = _environment(args), {role: name for role, name in args.role if name != "none"}
    names = list(dict.fromkeys([args.policy, *roles.values()]))
    with (
        _user_memory(args) as memory,
        resuming.unfinished(args) as folder,
        endpoints.Endpoints(args, names, folder) as served,
    ):
        if memory:
            memory.check_user()
        loaded = {name: _load(name, args, served) for name in names}
        policy = loaded[args.policy]
        policy = Cast({role: loaded[name] for role, name in roles.items()}, policy) if roles else policy
        harness = _harness(args, suite, native="native" in map(_format, loaded.values()))
        harness = replace(harness, memory=memory) if memory else harness
        models = [served.identity, *(resuming.weights(name, each) for name, each in loaded.items())]
        read = {path: input_fingerprint(path) for path in files}
        inputs = fingerprint([resuming.flags(args), repr(harness), repr(suite.skills), models, read])
        with claim(args.out, inputs) if args.out else nullcontext():
            batch = max(BATCH, sum(each.concurrency for each in served.policies))
            episodes = _play(args, folder, inputs, policy, suite, harness, batch=batch, environment=environment)
            account, notes = served.finish(episodes)
            if args.out:
                _record(args, policy.name, suite, harness, episodes, seconds=time.monotonic() - began, extra=account)
                served.hand_over(args.out)
    value, lines = scores(episodes, f"{policy.name} on {suite.id}, {args.split} split")
    return Result(value | account, "\n".join([*lines, *notes]))


def _play(
    args: argparse.Namespace,
    folder: Path,
    inputs: str,
    policy: "Policy",
    suite: "Suite",
    harness: "Harness",
    **how: Any,
) -> list["Episode"]:
    """As a stage, which resumes only while agentlab and the files that the episodes read are the same too."""
    from agentlab.experiments.evaluation import evaluate
    from agentlab.experiments.stages import stage
    from agentlab.storage import read_episodes, write_episodes

    def make(journal: Path) -> None:
        chosen = {name: getattr(args, name) for name in ("split", "episodes", "held_out_episodes", "seed")}
        write_episodes(journal / "all.jsonl", evaluate(policy, suite, harness, journal=journal, **chosen, **how))

    replies = [str(args.cache)] if args.cache else []  # they grow as the episodes run, and are no input
    return read_episodes(stage(folder, "episodes", inputs, make, keyed=replies) / "all.jsonl")


def _record(
    args: argparse.Namespace, model: str, suite: "Suite", harness: "Harness", episodes: list["Episode"], **manifest: Any
) -> None:
    from agentlab.experiments.evaluation import record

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
        {model: episodes},
        seed=args.seed,
        temperature=args.temperature,
        command=shlex.join(["agentlab", "eval", *flags]),
        config={**config, "model": model, **{k: v for k, v in vars(harness).items() if k.startswith("max_")}},
        suite=suite.id,
        **manifest,
    )
