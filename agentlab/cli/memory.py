"""`agentlab memory`"""

import argparse
import json
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from agentlab.cli import Commands, Result, add_actions, add_command


def register(commands: Commands) -> None:
    actions = add_actions(commands, "memory", "Inspect, search, correct or delete the records of a memory.")
    listing = add_command(actions, "list", "list the records", _run)
    search = add_command(actions, "search", "find the best records for a query", _run)
    correct = add_command(actions, "correct", "supersede a wrong record with your own text", _run)
    delete = add_command(actions, "delete", "erase records, their earlier versions and what came from them", _run)
    for parser in (listing, search, correct, delete):
        parser.add_argument("file", type=Path, metavar="FILE.db", help="the memory's file")
        parser.add_argument("--user", default="default", metavar="NAME", help="whose memory (default: default)")
    for parser in (listing, search):
        parser.add_argument("--history", action="store_true", help="include superseded records")
    search.add_argument("query", metavar="QUERY", help="words, or a question")
    search.add_argument("-k", type=int, default=10, metavar="N", help="how many records (default: 10)")
    correct.add_argument("id", type=int, metavar="ID", help="of the wrong record")
    correct.add_argument("text", metavar="TEXT", help="what it should say")
    delete.add_argument("ids", type=int, nargs="+", metavar="ID", help="of each record")


def _run(args: argparse.Namespace) -> Result:
    from agentlab.harness.memory import Memory
    from agentlab.harness.memory.embedding import DEFAULT_MODEL
    from agentlab.harness.memory.records import describe

    # Only a search needs the model, and it embeds a correction when it first meets it.
    embedder = DEFAULT_MODEL if args.action == "search" else None
    with Memory.existing(args.file, user=args.user, embedder=embedder) as memory:
        if memory.users():  # a memory whose last record was deleted can still be listed
            memory.check_user()
        if args.action == "delete":
            gone = memory.delete(args.ids)
            return Result({"deleted": gone}, f"deleted {', '.join(f'#{id}' for id in gone)}")
        if args.action == "correct":
            records = [memory.correct(args.id, args.text)]
        elif args.action == "search":
            records = memory.search(args.query, args.k, history=args.history)
        else:
            records = memory.records(history=args.history)
    value = json.loads(json.dumps([asdict(record) for record in records], default=datetime.isoformat))
    return Result(value, "\n".join(map(describe, records)) or f"no records for user {args.user!r}")
