"""What `agentlab eval` does for endpoints: their flags, their cache and cap, their account, and what they serve."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agentlab.errors import InputError, RunError
from agentlab.outputs import numbered

if TYPE_CHECKING:
    from agentlab.episode import Episode, Policy
    from agentlab.planner import EndpointPolicy
    from agentlab.planner.endpoint.service import Usage

RECORDED = ("model", "input_price", "output_price", "max_cost", "concurrency", "extra_body")
PATIENCE = 5  # seconds
DESCRIBING = ("id", "root", "meta", "created")  # vLLM has the model's path in root, and llama.cpp its size in meta
JUST_NOW = 2  # seconds


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "endpoints",
        "These flags hold for every endpoint of a team, and one named as URL#MODEL,option=value has options of its "
        "own. OPENAI_API_KEY goes only to OpenAI or to OPENAI_BASE_URL; name another key with key_variable=NAME. "
        "Without --cache, replies are kept only for the same command to resume, and then with its results in "
        "--out/responses.",
    )
    group.add_argument("--model", metavar="NAME", help="the model to ask for at an endpoint's URL")
    group.add_argument("--input-price", type=float, metavar="X", help="of a million tokens")
    group.add_argument("--output-price", type=float, metavar="X", help="of a million tokens")
    group.add_argument("--max-cost", type=float, metavar="X", help="stop before this command spends more")
    group.add_argument("--concurrency", type=int, metavar="N", help="requests at a time to each; default: 8")
    group.add_argument("--cache", type=Path, metavar="DIR", help="keep replies here, and reuse any that are here")
    group.add_argument("--extra-body", metavar="JSON", help="more fields for every request")


class Endpoints:
    """Those of one command. Without `--cache`, replies are kept in `unfinished`, by the models that are served."""

    def __init__(self, args: argparse.Namespace, names: Sequence[str], unfinished: Path) -> None:
        from agentlab.credentials import is_endpoint
        from agentlab.experiments.fingerprint import fingerprint
        from agentlab.planner import SpendingCap
        from agentlab.planner.endpoint.policy import read_name

        self.policies: list[EndpointPolicy] = []
        self.names = {
            name: name if "#" in name else f"{name}#{args.model or ''}" for name in filter(is_endpoint, names)
        }
        for flag in (*RECORDED, "cache"):
            if getattr(args, flag) is not None and not self.names:
                raise InputError(f"--{flag.replace('_', '-')} needs an endpoint's URL as --policy or in a --role")
        if args.model and all("#" in name for name in self.names):
            raise InputError("--model is given, but every endpoint already names its model after #")
        if args.max_cost is not None and any("max_cost" in read_name(name) for name in self.names.values()):
            raise InputError("--max-cost caps all endpoints together, so none may have a max_cost of its own")
        given = {name: getattr(args, name) for name in ("input_price", "output_price", "concurrency", "call_format")}
        self._options = {name: value for name, value in given.items() if value is not None} | {
            "temperature": args.temperature,
            "max_cost": None if args.max_cost is None else SpendingCap(args.max_cost),
            "extra_body": _read_object(args.extra_body),
        }
        named = map(read_name, self.names.values())
        self.identity = fingerprint([_served(each["url"], each.get("model", "")) for each in named])
        self._replies = unfinished / f"responses-{self.identity}"
        self._options["cache"] = args.cache or self._replies

    def load(self, name: str) -> "Policy":
        from agentlab.planner import load_policy

        policy: Any = load_policy(self.names[name], **self._options)
        self.policies.append(policy)
        return policy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        usage = self._usage()
        if isinstance(error, RunError) and usage.requests + usage.cached:
            raise RunError(f"{error}\nThe same command resumes: its {usage.requests + usage.cached} replies are cached")

    def _usage(self) -> "Usage":
        from agentlab.planner.endpoint.service import Usage

        return sum((policy.usage for policy in self.policies), Usage())

    def finish(self, episodes: Sequence["Episode"]) -> tuple[dict[str, Any], list[str]]:
        """The keys and the lines that are added to the result."""
        if not self.policies:
            return {}, []
        for advice in self._advice(episodes):
            print(advice, file=sys.stderr)
        return self._account(episodes)

    def hand_over(self, out: Path) -> None:
        """Leave the replies with the results. From there they answer only a command that names them with `--cache`."""
        if self._replies.exists():
            self._replies.rename(next(place for place in numbered(out / "responses") if not place.exists()))

    def _account(self, episodes: Sequence["Episode"]) -> tuple[dict[str, Any], list[str]]:
        from agentlab.experiments.evaluation import cost_per_1000_tasks

        usage = self._usage()
        priced = any(policy.priced for policy in self.policies)
        trained = [episode for episode in episodes if not episode.held_out] or episodes
        rate = cost_per_1000_tasks(trained) if priced else None
        line = (
            f"{usage.requests} requests with {usage.input_tokens} input and {usage.output_tokens} output tokens, "
            f"and {usage.cached} replies from the cache"
        )
        lines = [line if rate is None else f"{line}. Spent {usage.money:,.4f}; 1,000 tasks cost {rate:,.4f}"]
        if priced and (free := [policy.name for policy in self.policies if not policy.priced]):
            lines.append(f"The cost leaves out {', '.join(free)}, without prices")
        if usage.estimated:
            lines.append(f"The server gave no usage for {usage.estimated} replies, so their tokens are estimates")
        value = {"cost_per_1000_tasks": rate, "usage": asdict(usage) | ({} if priced else {"money": None})}
        return value, lines

    def _advice(self, episodes: Sequence["Episode"]) -> list[str]:
        """What would otherwise pass for a weak model."""
        replies = [turn.reply for episode in episodes for turn in episode.turns]
        found = []
        if broken := [episode for episode in episodes if episode.success is None]:
            found.append(f"The first environment error: {broken[0].verdict.reason}")
        if cut := sum(reply.problem == "reply too long" for reply in replies):
            found.append(
                f"{cut} of {len(replies)} replies were cut off and not run: "
                "raise --max-reply-tokens and --max-episode-tokens"
            )
        native = any(policy.format.name == "native" for policy in self.policies)
        if native and replies and not any(reply.actions and not reply.prose for reply in replies):
            found.append("No reply held a tool call. If the server cannot parse them, use --call-format compact")
        return found


def _read_object(text: str | None) -> dict[str, Any]:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError("""--extra-body must be a JSON object, such as '{"top_p": 0.9}'""")
    return value


def _served(url: str, model: str) -> list[Any]:
    """What can be known of the weights under a name: the server's entry, and the files on this machine that it names.

    No key is sent: the servers whose weights change under a name are one's own, and mostly ask for none.
    """
    entries = _entries(url)
    named = [entry for entry in entries if entry.get("id") in (model, f"{model}:latest")]
    found = named or (entries if len(entries) == 1 else [])  # llama.cpp serves its one model under any name
    paths = [model, *(str(entry[field]) for entry in found for field in ("id", "root") if field in entry)]
    return [url, model, found, list(map(_on_this_machine, paths))]


def _on_this_machine(path: str) -> str | None:
    from agentlab.experiments.fingerprint import input_fingerprint

    with suppress(InputError, OSError):  # a server's path may name some other, vast or closed folder here
        return input_fingerprint(path)
    return None


def _entries(url: str) -> list[dict[str, Any]]:
    """None, where the server lists nothing that can be read."""
    import httpx2

    try:
        response = httpx2.get(f"{url}/models", timeout=PATIENCE).raise_for_status()
        now = parsedate_to_datetime(date).timestamp() if (date := response.headers.get("date")) else time.time()
        entries = [{field: entry[field] for field in DESCRIBING if field in entry} for entry in response.json()["data"]]
        for entry in entries:
            # Ollama gives the time at which the model was made. vLLM and llama.cpp give that of this request.
            if abs(entry.get("created", 0) - now) <= JUST_NOW:
                del entry["created"]
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, KeyError, TypeError):
        return []
    return entries
