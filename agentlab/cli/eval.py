"""`agentlab eval`

Its flags become a `Config`, from which the harness is built as for a run. Its episodes are a cached stage, as a run's
are, in a cache that lasts until the evaluation ends. So the same command resumes, and nothing answers for it later.
That cache is `.unfinished` in `--out`, or else lies in `agentlab/evaluations` under `XDG_CACHE_HOME` or `~/.cache`.
"""

import argparse
import os
import shlex
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.cli import Commands, Result, add_command, endpoints
from agentlab.errors import InputError, RunError, unknown
from agentlab.inputs import users_modules, watching
from agentlab.outputs import claim, numbered, writing

if TYPE_CHECKING:
    import pandas as pd

    from agentlab.episode import Action, Episode, Policy
    from agentlab.experiments.statistics import Estimate
    from agentlab.harness import Harness, Memory
    from agentlab.tasks import Suite

BUDGETS = ("max_turns", "max_reply_tokens", "max_episode_tokens")
RECORDED = (*BUDGETS, "policy", "suite", "split", "episodes", "held_out_episodes", "seed", "temperature", "call_format")
SCREEN = ("interface", "screenshots", "past_screenshots", "sensitive", "team")
BATCH = 64
UNFINISHED = ".unfinished"
PRICES = ("input_price", "output_price")  # they change an episode's cost, and none of its replies
PACE = ("max_cost", "concurrency", "json", "run", "out")  # these change no episode
_TERMINAL = threading.Lock()  # each device asks from a thread of its own


def register(commands: Commands) -> None:
    parser = add_command(commands, "eval", "Evaluate a policy on a suite's trained templates.", _run)
    parser.add_argument(
        "--policy",
        required=True,
        metavar="P",
        help="oracle, noop, random, a model's name or folder, or an endpoint's URL",
    )
    parser.add_argument(
        "--suite", default="core", metavar="S", help="core (the default), another built-in one, or module:variable"
    )
    parser.add_argument("--split", default="test", metavar="S", help="train, dev, test (the default) or novel")
    parser.add_argument("--episodes", type=int, default=200, metavar="N", help="default: 200")
    parser.add_argument("--held-out-episodes", type=int, default=0, metavar="N", help="more episodes, reported apart")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the sampling; the tasks stay the same")
    parser.add_argument("--temperature", type=float, default=1.0, metavar="T", help="default: 1; 0 is greedy")
    formats = ("compact", "native", "mobile_use", "mobile_use_grid", "mobile_use_compact")
    parser.add_argument(
        "--call-format", choices=formats, help="default: the checkpoint's, or else compact, and native at an endpoint"
    )
    for budget in (*BUDGETS, "max_history"):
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
    phone.add_argument("--past-screenshots", type=int, metavar="N", help="earlier ones that stay in the context")
    phone.add_argument("--device", action="append", metavar="SERIAL", help="an Android phone, or all; may be repeated")
    phone.add_argument("--adb-port", type=int, metavar="P", help="of the adb server, or of `agentlab serve`")
    phone.add_argument("--allow-shell", action="store_true", help="let the agent run commands on a device")
    phone.add_argument(
        "--sensitive", choices=("deny", "ask", "allow"), help="sending, paying and the like; default: deny on a device"
    )
    phone.add_argument("--shuffle", action="store_true", help="number each screen's elements in a random order")
    phone.add_argument("--team", choices=("planning", "reflecting"), help="default: a single agent")
    phone.add_argument(
        "--role",
        nargs=2,
        action="append",
        default=[],
        metavar=("ROLE", "P"),
        help="another policy for a role of the team or of a sub-agent, or none to do without a helper; may be repeated",
    )


def _run(args: argparse.Namespace) -> Result:
    from agentlab.emulator.screen.display import Display
    from agentlab.emulator.screen.recording import Recording
    from agentlab.experiments.evaluation import evaluate, evaluation_tasks
    from agentlab.experiments.fingerprint import fingerprint, modules_behind
    from agentlab.experiments.stages import stage
    from agentlab.harness import Cast
    from agentlab.storage import read_episodes, write_episodes
    from agentlab.tasks import load_suite

    if args.episodes < 1 or args.held_out_episodes < 0:
        raise InputError("--episodes must be 1 or more, and --held-out-episodes 0 or more")
    if not 0 <= args.temperature < float("inf"):
        raise InputError(f"--temperature must be 0 or more, not {args.temperature}")
    began, files = time.monotonic(), {args.memory} if isinstance(args.memory, str) else set()
    with watching(lambda path, writes: None if writes else files.add(path)):
        suite = load_suite(args.suite)
        tasks = evaluation_tasks(suite, args.split, args.episodes, args.held_out_episodes)
        _harness(args, suite)  # bad input, before a model loads
    files |= {str(module.__file__) for module in users_modules().values()}
    environment, roles = _environment(args), {role: name for role, name in args.role if name != "none"}
    names = list(dict.fromkeys([args.policy, *roles.values()]))
    with (
        _user_memory(args) as memory,
        _unfinished(args) as folder,
        endpoints.Endpoints(args, names, folder) as served,
    ):
        if memory:
            memory.check_user()
        loaded = {name: _load(name, args, served) for name in names}
        own = [task.open() for task in {task.template: task for task in tasks}.values() if task.environment]
        screens = bool(own) and all(isinstance(each, Display | Recording) for each in own)
        if screens or not all(task.environment for task in tasks):
            _show_the_screen(args, loaded, screens)
        policy = loaded[args.policy]
        policy = Cast({role: loaded[name] for role, name in roles.items()}, policy) if roles else policy
        harness = _harness(args, suite, native="native" in map(_format, loaded.values()))
        harness = replace(harness, memory=memory) if memory else harness
        models = [served.identity, *(_weights(name, each) for name, each in loaded.items())]
        key = fingerprint([_flags(args), repr(harness), repr(suite.skills), models])

        def play(journal: Path) -> None:
            how = {name: getattr(args, name) for name in ("split", "episodes", "held_out_episodes", "seed")}
            batch = max(BATCH, sum(each.concurrency for each in served.policies))
            played = evaluate(policy, suite, harness, batch=batch, environment=environment, journal=journal, **how)
            write_episodes(journal / "all.jsonl", played)

        with claim(args.out, key) if args.out else nullcontext():
            modules = {__name__, *modules_behind(suite)}
            replies = [str(args.cache)] if args.cache else []  # they grow as the episodes run, and are no input
            made = stage(folder, "episodes", key, play, modules=modules, read=files, keyed=replies)
            episodes = read_episodes(made / "all.jsonl")
            account, notes = served.finish(episodes)
            if args.out:
                _record(args, policy.name, suite, harness, episodes, seconds=time.monotonic() - began, extra=account)
                served.hand_over(args.out)
    value, lines = _scores(episodes, f"{policy.name} on {suite.id}, {args.split} split")
    return Result(value | account, "\n".join([*lines, *notes]))


def _harness(args: argparse.Namespace, suite: "Suite", native: bool = False) -> "Harness":
    """Without a user's memory file, which is open only while the episodes run."""
    from agentlab.experiments.config import resolve
    from agentlab.experiments.setting import build_harness, without
    from agentlab.tasks import MEMORY_APP, Skills

    if args.skills is True and suite.skills is None:
        raise InputError(f"--skills: the suite {suite.id} has no skills; give a folder of them")
    if args.memory is True and MEMORY_APP not in suite.apps:
        raise InputError(f"--memory: the suite {suite.id} has no memory; give a memory's file")
    if args.memory_user is not None and not isinstance(args.memory, str):
        raise InputError("--memory-user needs --memory FILE")
    if (args.team or args.shuffle) and not _on_screen(args):
        raise InputError("--team and --shuffle need --interface gui or hybrid")
    budgets = _budgets(args, suite, native)
    budgets["max_history"] = suite.budgets.get("max_history") if args.max_history is None else args.max_history
    config = resolve(interface="gui" if _on_screen(args) else "tools", team=args.team, **budgets)
    for_actor = not _on_screen(args) and _delegates(suite)
    changes = {
        "interface": args.interface or "tools",
        "actor_screenshots" if for_actor else "screenshots": args.screenshots or "none",
        "past_screenshots": args.past_screenshots or 0,
        "shuffle": args.shuffle,
        "skills": Skills.read(args.skills) if isinstance(args.skills, str) else bool(args.skills),
        "memory": bool(args.memory),
        "approve": {"deny": lambda _: False, "allow": lambda _: True, "ask": _ask}.get(args.sensitive),
    }
    harness = build_harness(config, suite, **changes)
    _check_roles(args, suite, harness.team)
    return without(harness, [role for role, name in args.role if name == "none"])


def _budgets(args: argparse.Namespace, suite: "Suite", native: bool) -> dict[str, Any]:
    """The defaults are the widest of the profiles'. A suite's are for compact calls, and native ones stretch them."""
    from agentlab.experiments.config import resolve

    usual, widest = resolve(), resolve("gpu", interface="gui" if _on_screen(args) else "tools")

    def default(name: str) -> int:
        own = suite.budgets.get(name, getattr(usual, name))
        if _on_screen(args):
            return max(own, getattr(widest, name))
        return own * getattr(widest, name) // getattr(usual, name) if native else own

    return {name: default(name) if getattr(args, name) is None else getattr(args, name) for name in BUDGETS}


def _check_roles(args: argparse.Namespace, suite: "Suite", team: Any) -> None:
    from agentlab.episode import SUB_AGENTS

    if args.role and not team and not _delegates(suite):
        raise InputError("--role needs --team, or a suite with sub-agents")
    whose, roles = (f"the {args.team} team", team.roles) if team else ("a sub-agent", SUB_AGENTS)
    for role, name in args.role:
        if role not in roles:
            raise unknown(f"role of {whose}", role, roles)
        if name == "none" and not hasattr(team, role):  # a team has a switch for each of its helpers
            needs = f"the team cannot do without its {role}" if team else "a task cannot do without its sub-agent"
            raise InputError(f"--role {role} none: {needs}")


def _on_screen(args: argparse.Namespace) -> bool:
    return args.interface not in (None, "tools")


def _delegates(suite: "Suite") -> bool:
    return any(template.sub_agents for template in suite.templates.values())


def _load(name: str, args: argparse.Namespace, served: endpoints.Endpoints) -> "Policy":
    from agentlab import harness, planner, tasks

    if _on_screen(args) and name == "oracle":
        return harness.team_oracle() if args.team else tasks.gui_oracle()
    if name in served.names:
        return served.load(name)
    options = {"call_format": args.call_format} if args.call_format else {}
    return planner.load_policy(name, temperature=args.temperature, **options)


def _show_the_screen(args: argparse.Namespace, policies: dict[str, Any], always: bool) -> None:
    """A model that works the screen by its picture gets screenshots without being asked, and a text model gets none."""
    if args.screenshots in ("plain", "marked") and all(getattr(p, "text_only", False) for p in policies.values()):
        raise InputError(f"--screenshots: {policies[args.policy].name} takes text only")
    for name, policy in policies.items():
        if _format(policy).startswith("mobile_use"):
            if not (always or _on_screen(args)) and (name == args.policy or ["specialist", name] in args.role):
                raise InputError(f"{policy.name} works the screen; add --interface gui")
            args.screenshots = args.screenshots or "plain"
            holder, field = (policy.format, "screens") if hasattr(policy.format, "screens") else (policy, "format")
            setattr(holder, field, replace(getattr(holder, field), screen_text=args.screenshots != "plain"))


def _format(policy: Any) -> str:
    return policy.format.name if hasattr(policy, "format") else ""


def _ask(action: "Action") -> bool:
    with _TERMINAL:
        print(f"The agent wants to {action}. Allow it? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")


def _environment(args: argparse.Namespace) -> Any:
    if args.device is None:
        if args.adb_port is not None or args.allow_shell:
            raise InputError("--adb-port and --allow-shell need --device")
        return None
    from agentlab.emulator.android import android_phones

    serials = None if "all" in args.device else args.device
    return android_phones(serials, adb_port=args.adb_port, allow_shell=args.allow_shell)


def _user_memory(args: argparse.Namespace) -> "AbstractContextManager[Memory | None]":
    if not isinstance(args.memory, str):
        return nullcontext()
    from agentlab.harness import Memory

    return Memory.existing(args.memory, user="default" if args.memory_user is None else args.memory_user)


@contextmanager
def _unfinished(args: argparse.Namespace) -> Iterator[Path]:
    """A private folder that the same command finds again, until an evaluation ends. Then nothing answers from it."""
    with ExitStack() as held:
        if isinstance(args.memory, str):  # episodes and replies quote the user's records
            held.callback(os.umask, os.umask(0o077))
        folder = _within(args.out, held) if args.out else _in_the_users_cache(args, held)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
        ended = False
        try:
            yield folder
            ended = True
        finally:
            if ended or not (any(folder.rglob("*.jsonl")) or any(folder.glob("responses-*/*"))):
                shutil.rmtree(folder, ignore_errors=True)


def _within(out: Path, held: ExitStack) -> Path:
    held.enter_context(writing(out))
    if (out / "manifest.json").exists():
        raise InputError(f"{out}: already holds results; give --out a new folder")
    return out / UNFINISHED


def _in_the_users_cache(args: argparse.Namespace, held: ExitStack) -> Path:
    """The same command may be running already, and then this one takes the next folder."""
    from agentlab.experiments.fingerprint import fingerprint

    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "agentlab", "evaluations")
    folders = numbered(root / fingerprint([os.getcwd(), _flags(args, but=PRICES)]))
    while True:
        with suppress(InputError):
            held.enter_context(writing(folder := next(folders)))
            return folder


def _flags(args: argparse.Namespace, but: tuple[str, ...] = ()) -> dict[str, str]:
    return {name: repr(value) for name, value in vars(args).items() if name not in (*PACE, *but)}


def _weights(name: str, policy: Any) -> list[str | None]:
    """What a local model was loaded from: its folder or its revision on the hub, and those of an adapter's base."""
    if not hasattr(getattr(policy, "model", None), "config"):
        return []
    from huggingface_hub import try_to_load_from_cache

    from agentlab.experiments.fingerprint import input_fingerprint

    sources = (name, policy.model.config.name_or_path)
    return [input_fingerprint(source) or str(try_to_load_from_cache(source, "config.json")) for source in sources]


def _record(
    args: argparse.Namespace, model: str, suite: "Suite", harness: "Harness", episodes: list["Episode"], **manifest: Any
) -> None:
    from agentlab.experiments.evaluation import record

    recorded = (*RECORDED, "max_history", *SCREEN, *endpoints.RECORDED)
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


def _scores(episodes: Sequence["Episode"], subject: str) -> tuple[dict[str, object], list[str]]:
    """The result's keys and lines: for the trained templates, and apart from them for the held-out ones."""
    from agentlab.experiments.statistics import estimate
    from agentlab.storage import to_frame

    value: dict[str, object] = {}
    lines = []
    for held_out, part in to_frame(episodes).assign(seed=0).groupby("held_out"):
        if part["success"].isna().all():
            reason = episodes[part.index[0]].verdict.reason
            raise RunError(f"all {len(part)} episodes ended in an environment error. The first: {reason}")
        rate = estimate(part, fixed_templates=True)
        summary = {
            "episodes": len(part),
            "success_rate": rate.mean,
            "interval": list(rate.interval),
            "environment_errors": rate.environment_errors,
            "bounds": rate.bounds,
            "output_tokens": float(part["output_tokens"].mean()),
        }
        more, about = _by_capability(part)
        value |= {"held_out": summary | more} if held_out else summary | more
        lines.append(
            f"{subject}, {'held-out' if held_out else 'trained'} templates: "
            f"{rate.mean:.1%} success (95% interval {rate.interval[0]:.1%} to {rate.interval[1]:.1%}) "
            f"in {rate.episodes} episodes, {summary['output_tokens']:.1f} output tokens each, "
            f"{rate.environment_errors} environment errors{_bounds(rate)}"
        )
        lines += about
    return value, lines


def _bounds(rate: "Estimate") -> str:
    if rate.bounds is None:
        return ""
    return f"; {rate.bounds[0]:.1%} if the errors were all failures, {rate.bounds[1]:.1%} if all successes"


def _by_capability(episodes: "pd.DataFrame") -> tuple[dict[str, object], list[str]]:
    """The overall score where the episodes are of its four capabilities, and what the gates cost."""
    from agentlab.experiments.overall import WEIGHTS, overall_score

    value: dict[str, object] = {}
    lines, scored = [], episodes.dropna(subset="success")
    if set(scored.get("capability", ())) == set(episodes.get("capability", ())) == WEIGHTS.keys():
        overall, means = overall_score(episodes, fixed_templates=True), scored.groupby("capability")["success"].mean()
        rates, (low, high) = {name: float(means[name]) for name in WEIGHTS}, overall.interval
        value["overall"] = {
            "score": overall.mean,
            "interval": [low, high],
            "bounds": overall.bounds,
            "capabilities": rates,
        }
        parts = ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items())
        interval = f"95% interval {low:.1%} to {high:.1%}{_bounds(overall)}"
        lines.append(f"  overall score {overall.mean:.1%} ({interval}): {parts}")
    if "ungated_success" in scored:
        value["gate_failures"] = failed = int((scored["ungated_success"] - scored["success"]).sum())
        value["ungated_success_rate"] = rate = float(scored["ungated_success"].mean())
        lines.append(f"  {failed} episodes failed only a gate; without the gates, success is {rate:.1%}")
    return value, lines
