"""`agentlab screen`, `devices`, `serve` and `mcp`: look at real phones, and serve simulated ones."""

import argparse
import json
import os
import signal
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from agentlab.cli import Commands, Result, add_command, table
from agentlab.errors import InputError, RunError
from agentlab.outputs import numbered

if TYPE_CHECKING:
    from agentlab.harness.mcp import McpPhone

SIGNALS = (signal.SIGINT, signal.SIGTERM)
ADVICE = """\
Serving {count} on 127.0.0.1:{port}. Stop with Ctrl-C.

Point a uiautomator2 or adbutils script at it:
    ANDROID_ADB_SERVER_PORT={port} ANDROID_SERIAL={serial} python your_script.py
Or run episodes on it:
    run_episodes(policy, tasks, Harness.for_screens(), environment=android_phones(adb_port={port}))"""


def register(commands: Commands) -> None:
    parser = add_command(commands, "screen", "Show an Android hierarchy dump as a model sees it.", _screen)
    parser.add_argument("file", type=Path, metavar="FILE.xml", help="from uiautomator, uiautomator2 or Appium")

    parser = add_command(commands, "devices", "list Android phones and what is wrong with them, or check one", _devices)
    parser.add_argument("--adb-port", type=int, metavar="P", help="default: ANDROID_ADB_SERVER_PORT, or else 5037")
    parser.add_argument("--check", metavar="SERIAL", help="try each action on this phone, harmlessly")

    parser = add_command(commands, "serve", "serve simulated phones to uiautomator2 and adbutils clients", _serve)
    parser.add_argument("--phones", type=int, default=1, metavar="N", help="how many (default: 1)")
    parser.add_argument("--port", type=int, default=0, metavar="P", help="on 127.0.0.1 (default: any free one)")
    parser.add_argument("--stock", action="store_true", help="without the methods that load a task, like a real phone")
    parser.set_defaults(stdout=sys.stdout)  # the result is needed while the command still runs

    parser = add_command(commands, "mcp", "serve the simulated phone, or one task on it, to an MCP client", _mcp)
    parser.add_argument("--suite", default="core", metavar="S", help="core (the default) or module:variable")
    parser.add_argument("--template", metavar="T", help="serve a task of this template (default: a phone with no goal)")
    parser.add_argument("--index", type=int, metavar="N", help="which of the template's tasks (default: 0)")
    parser.add_argument("--split", metavar="S", help="train, dev (the default), test or novel")
    parser.add_argument("--interface", choices=("tools", "gui", "hybrid"), default="tools", help="default: tools")
    parser.add_argument("--port", type=int, metavar="P", help="serve HTTP on 127.0.0.1, not stdio; 0 is any free port")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the episode there when the server stops")
    parser.set_defaults(stdout=sys.stdout)  # it is needed while the command still runs


def _screen(args: argparse.Namespace) -> Result:
    from agentlab.emulator.screen.dumps import read_hierarchy
    from agentlab.emulator.screen.view import read_screen

    screen = read_screen(read_hierarchy(args.file))
    elements = [element._asdict() for element in screen.elements]
    value = {"elements": elements, "prompt": screen.prompt, "package": screen.package, "size": screen.size}
    return Result(value, screen.prompt)


def _devices(args: argparse.Namespace) -> Result:
    return _list_devices(args.adb_port) if args.check is None else _check_device(args.check, args.adb_port)


def _list_devices(adb_port: int | None) -> Result:
    from agentlab.emulator.android.discovery import NO_PHONE, adb_server, list_phones

    try:
        phones = list_phones(adb_port)
        problem = "" if phones else NO_PHONE
    except RunError as error:
        phones, problem = [], str(error)
    value = {"server": str(adb_server(adb_port)), "problem": problem, "devices": [p._asdict() for p in phones]}
    text = problem or table([(phone.serial, phone.model, phone.problem or "ready") for phone in phones])
    return Result(value, text, failed=all(phone.problem for phone in phones))


def _check_device(serial: str, adb_port: int | None) -> Result:
    from agentlab.emulator.android import check_phone

    findings = check_phone(serial, adb_port)
    value = {"serial": serial, "checks": [finding._asdict() for finding in findings]}
    return Result(value, table(findings), failed=any(finding.outcome == "failed" for finding in findings))


def _serve(args: argparse.Namespace) -> NoReturn:
    from agentlab.emulator.served import PhoneServer

    with PhoneServer(args.phones, args.port, args.stock) as server:
        serials = [phone.serial for phone in server.phones]
        count = serials[0] if len(serials) == 1 else f"{serials[0]} to {serials[-1]}"
        text = ADVICE.format(count=count, port=server.port, serial=serials[0])
        _wait(args, {"port": server.port, "serials": serials}, text)
    raise SystemExit(0)


def _wait(args: argparse.Namespace, value: Any, text: str) -> None:
    """Say where the server is, and let it serve until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        print(json.dumps(value) if args.json else text, file=args.stdout, flush=True)
        while True:
            time.sleep(1)


def _mcp_phone(args: argparse.Namespace) -> "McpPhone":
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


def _mcp(args: argparse.Namespace) -> NoReturn:
    """On stdio, standard output belongs to the protocol. The verdict never goes there."""
    phone = _mcp_phone(args)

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
        _wait(args, {"url": url}, f"Serving the phone at {url}. Stop with Ctrl-C.")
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
