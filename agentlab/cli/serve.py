import argparse
import contextlib
import json
import sys
import time
from typing import NoReturn

from agentlab.cli.command import Commands, add_command

ADVICE = """\
Serving {count} on 127.0.0.1:{port}. Stop with Ctrl-C.

Point a uiautomator2 or adbutils script at it:
    ANDROID_ADB_SERVER_PORT={port} ANDROID_SERIAL={serial} python your_script.py
Or run episodes on it:
    run_episodes(policy, tasks, Harness.for_screens(), environment=android_phones(adb_port={port}))"""


def register(commands: Commands) -> None:
    parser = add_command(commands, "serve", "serve simulated phones to uiautomator2 and adbutils clients", serve)
    parser.add_argument("--phones", type=int, default=1, metavar="N", help="how many (default: 1)")
    parser.add_argument("--port", type=int, default=0, metavar="P", help="on 127.0.0.1 (default: any free one)")
    parser.add_argument("--stock", action="store_true", help="without the methods that load a task, like a real phone")
    parser.set_defaults(stdout=sys.stdout)  # the result is needed while the command still runs


def serve(args: argparse.Namespace) -> NoReturn:
    from agentlab.emulator.served import PhoneServer

    with PhoneServer(args.phones, args.port, args.stock) as server, contextlib.suppress(KeyboardInterrupt):
        serials = [phone.serial for phone in server.phones]
        count = serials[0] if len(serials) == 1 else f"{serials[0]} to {serials[-1]}"
        text = ADVICE.format(count=count, port=server.port, serial=serials[0])
        print(
            json.dumps({"port": server.port, "serials": serials}) if args.json else text, file=args.stdout, flush=True
        )
        while True:
            time.sleep(1)
    raise SystemExit(0)
