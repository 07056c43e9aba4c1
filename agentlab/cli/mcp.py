"""`agentlab mcp`"""

import argparse
import json
import os
import signal
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from agentlab.cli.command import Commands, add_command
from agentlab.errors import InputError
from agentlab.outputs import numbered

if TYPE_CHECKING:
    from agentlab.harness.mcp import McpPhone

SIGNALS = (signal.SIGINT, signal.SIGTERM)


def register(commands: Commands) -> None:
    parser = add_command(commands, "mcp", "serve the simulated phone, or one task on it, to an MCP client", serve)
    parser.add_argument("--suite", default="core", metavar="S", help="core (the default) or module:variable")
    parser.add_argument("--template", metavar="T", help="serve a task of this template (default: a phone with no goal)")
    parser.add_argument("--index", type=int, metavar="N", help="which of the template's tasks (default: 0)")
    parser.add_argument("--split", metavar="S", help="train, dev (the default), test or novel")
    parser.add_argument("--interface", choices=("tools", "gui", "hybrid"), default="tools", help="default: tools")
    parser.add_argument("--port", type=int, metavar="P", help="serve HTTP on 127.0.0.1, not stdio; 0 is any free port")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the episode there when the server stops")
    parser.set_defaults(stdout=sys.stdout)  # it is needed while the command still runs


def _phone(args: argparse.Namespace) -> "McpPhone":
    from agentlab.harness import Harness
    from agentlab.harness.mcp import McpPhone
    from agentlab.tasks import load_suite

    if args.template is None and (args.index, args.split) != (None, None):
        raise InputError("--index and --split need --template")
    if args.out and args.out.exists():
        raise InputError(f"{args.out}: already exists; give --out a new file")
    suite = load_suite(args.suite)
    if args.out:  # a place that cannot be written shows now, and not after the episode
        args.out.parent.mkdir(parents=True, exist_ok=True)
    harness = Harness(**suite.budgets) if args.interface == "tools" else Harness.for_screens(args.interface)
    free = args.template is None
    return McpPhone(suite if free else suite.task(args.template, args.index or 0, args.split or "dev"), harness)


def serve(args: argparse.Namespace) -> NoReturn:
    """On stdio, standard output belongs to the protocol. The verdict never goes there."""
    phone = _phone(args)

    def stop(*_: object) -> NoReturn:
        """The SDK reads standard input in a thread that nothing can interrupt, and Python would wait for it."""
        _finish(phone, args)
        os._exit(0)

    url = None if args.port is None else phone.serve_http(args.port)
    for number in SIGNALS:
        signal.signal(number, signal.default_int_handler if url else stop)
    if url is None:
        with redirect_stdout(args.stdout):
            phone.serve_stdio()
    else:
        with suppress(KeyboardInterrupt):
            text = json.dumps({"url": url}) if args.json else f"Serving the phone at {url}. Stop with Ctrl-C."
            print(text, file=args.stdout, flush=True)
            while True:
                time.sleep(1)
    _finish(phone, args)
    raise SystemExit(0)


def _reserve(wanted: Path) -> Path:
    """Create the first free name. Clients often start several servers with one command, and each has an episode."""
    names = numbered(wanted.with_suffix(""))
    while True:
        name = next(names)
        with suppress(FileExistsError):
            (path := name.with_name(name.name + wanted.suffix)).touch(exist_ok=False)
            return path


def _finish(phone: "McpPhone", args: argparse.Namespace) -> None:
    from agentlab.storage import write_episodes

    for number in SIGNALS:  # a client closes standard input, and sends SIGTERM soon after
        signal.signal(number, signal.SIG_IGN)
    phone.close()
    episode = phone.episode()
    if args.out:
        write_episodes(path := _reserve(args.out), [episode])
        if path != args.out:
            print(f"{args.out} appeared while the server ran, so the episode is in {path}", file=sys.stderr, flush=True)
    if args.template:
        print(f"{episode.verdict.outcome}: {episode.verdict.reason}", file=sys.stderr, flush=True)
