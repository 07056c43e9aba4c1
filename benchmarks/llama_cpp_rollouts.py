"""The rollouts of grpo_step.py in llama.cpp's server, with a slot for each episode.

Its tokens cannot be forced without slowing it. So it samples as many as the script has, and the next prompt goes on
from its own, which keeps its cache. A group's prompt is read once, and its cache copied to the group's slots.
"""

import socket
import subprocess
import tempfile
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
    slots = len(episodes)
    flags = {"-m": gguf, "--port": port, "-t": torch.get_num_threads(), "-np": slots, "-c": 2048 * slots}
    flags |= {"--flash-attn": "off", "--device": "none"}  # its flash attention is slower on a CPU
    command = ["llama-server", "--offline", *(str(word) for pair in flags.items() for word in pair)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([*command, "--slot-save-path", folder], **quiet) as server,
    ):
        try:
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)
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

    def post(path: str, **asked: Any) -> Any:
        return client.post(path, json=asked).raise_for_status().json()

    def complete(slot: int, ids: list[int], count: int) -> list[int]:
        reply = post("/completion", prompt=ids, n_predict=count, id_slot=slot, return_tokens=True, **SAMPLING)
        read.append(reply["timings"]["prompt_n"])
        return reply["tokens"]

    def play(slot: int) -> tuple[int, int]:
        ids, sampled = [], 0
        for added, count in episodes[slot]:
            written = complete(slot, ids + added, count)
            ids, sampled = ids + added + written, sampled + len(written)
        return sampled, len(ids)

    began = time.perf_counter()
    for first in range(0, len(episodes), work.GROUP):
        complete(first, episodes[first][0][0][:-1], 1)
        post(f"/slots/{first}?action=save", filename="prompt")
        for slot in range(first + 1, first + work.GROUP):
            post(f"/slots/{slot}?action=restore", filename="prompt")
    with ThreadPoolExecutor(len(episodes)) as threads:
        counts = list(threads.map(play, range(len(episodes))))
    found = {"rollout_seconds": time.perf_counter() - began, "tokens_read": sum(read)}
    return found | {"sampled_tokens": sum(n for n, _ in counts), "episode_tokens": sum(n for _, n in counts)}
