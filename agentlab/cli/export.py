"""`agentlab export`"""

import argparse
import shlex
from pathlib import Path

from agentlab.cli.command import Commands, Result, add_command


def register(commands: Commands) -> None:
    parser = add_command(commands, "export", "Write a checkpoint as an ordinary Hugging Face model folder.", _run)
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="the folder of an adapter or a model")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32", help="default: float32")


def _run(args: argparse.Namespace) -> Result:
    from agentlab.planner import export_model
    from agentlab.planner.settings import read_settings

    folder = str(export_model(args.checkpoint, args.out, precision=args.precision))
    call_format, name = read_settings(folder)["call_format"], shlex.quote(folder)
    return Result(
        {"folder": folder, "call_format": call_format},
        f"Wrote {folder}. To serve it, and to evaluate it there:\n  transformers serve {name}\n"
        f"  agentlab eval --policy http://localhost:8000/v1 --model {name} --call-format {call_format}",
    )
