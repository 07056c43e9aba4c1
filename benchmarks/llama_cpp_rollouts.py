"""The rollouts of grpo_step.py in llama.cpp's server, with a slot for each episode.

Its tokens cannot be forced without slowing it. So it samples as many as the script has, and the next prompt goes on
from its own, which keeps its cache. A group's first turn is one request, so that the prompt is read once.
"""

import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpo_workload as work
import httpx2 as httpx
import torch
from transformers import AutoTokenizer

from agentlab.harness import run_episodes
from agentlab.planner import ScriptedPolicy
from agentlab.planner.native import NativeFormat
from agentlab.training import tokenise

SAMPLING = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "samplers": ["temperature"], "ignore_eos": True}


def turns_of(model: str, groups: int) -> list[list[tuple[list[int], int]]]:
    """For each rollout and turn, the ids that its context adds, and the number of tokens that it samples."""
    scripts = work.scripts(tokenizer := AutoTokenizer.from_pretrained(model), groups)
    native, found = NativeFormat(tokenizer), []
    for task, script in zip((task for task in work.tasks(groups) for _ in range(work.GROUP)), scripts, strict=True):

        def say(context, script=script):
            for ids in script:
                yield native.parse(native.decode(ids[:-1]), "", context.tools)

        [episode] = run_episodes(
            ScriptedPolicy("script", say), [task], work.HARNESS, environment=work.SameToolsPhone.of
        )
        turns = tokenise(episode, native).turns
        found.append([(list(turn.reply.tokens.prompt), len(ids)) for turn, ids in zip(turns, script, strict=True)])
    return found


def rollouts(model: str, gguf: str, groups: int) -> dict[str, Any]:
    episodes = turns_of(model, groups)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    threads, slots = str(torch.get_num_threads()), len(episodes)
    command = [
        "llama-server",
        "-m",
        gguf,
        "--port",
        str(port),
        "-t",
        threads,
        "-np",
        str(slots),
        "-c",
        str(2048 * slots),
    ]
    with subprocess.Popen([*command, "--offline"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False)
            while not _ready(client):
                if server.poll() is not None:
                    raise SystemExit(f"llama-server did not start with {gguf}")
                time.sleep(0.2)
            return _play(client, episodes)
        finally:
            server.kill()


def _ready(client: httpx.Client) -> bool:
    try:
        return client.get("/health").is_success
    except httpx.TransportError:
        return False


def _play(client: httpx.Client, episodes: list[list[tuple[list[int], int]]]) -> dict[str, Any]:
    read = []

    def complete(ids: list[int], count: int, **more: int) -> Any:
        asked = {"prompt": ids, "n_predict": count, "return_tokens": True, **SAMPLING, **more}
        return client.post("/completion", json=asked).raise_for_status().json()

    def finish(first: dict[str, Any], turns: list[tuple[list[int], int]]) -> tuple[int, int]:
        ids, sampled = [], 0
        for number, (added, count) in enumerate(turns):
            ids += added + (first["tokens"] if not number else [])
            reply = complete(ids, count - (not number), id_slot=first["id_slot"])
            read.append(reply["timings"]["prompt_n"])
            ids, sampled = ids + reply["tokens"], sampled + len(reply["tokens"]) + (not number)
        return sampled, len(ids)

    began = time.perf_counter()
    with ThreadPoolExecutor(len(episodes)) as threads:
        starts = threads.map(lambda turns: complete(turns[0][0], 1, n_cmpl=work.GROUP), episodes[:: work.GROUP])
        counts = list(threads.map(finish, [first for group in starts for first in group], episodes))
    found = {"rollout_seconds": time.perf_counter() - began, "tokens_read_after_the_prompt": sum(read)}
    return found | {"sampled_tokens": sum(n for n, _ in counts), "episode_tokens": sum(n for _, n in counts)}
