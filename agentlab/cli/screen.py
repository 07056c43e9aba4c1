"""`agentlab screen`"""

import argparse
from pathlib import Path

from agentlab.cli.command import Commands, Result, add_command


def register(commands: Commands) -> None:
    parser = add_command(commands, "screen", "Show an Android hierarchy dump as a model sees it.", _run)
    parser.add_argument("file", type=Path, metavar="FILE.xml", help="from uiautomator, uiautomator2 or Appium")


def _run(args: argparse.Namespace) -> Result:
    from agentlab.emulator.screen.dumps import read_hierarchy
    from agentlab.emulator.screen.view import read_screen

    screen = read_screen(read_hierarchy(args.file))
    elements = [element._asdict() for element in screen.elements]
    value = {"elements": elements, "prompt": screen.prompt, "package": screen.package, "size": screen.size}
    return Result(value, screen.prompt)
