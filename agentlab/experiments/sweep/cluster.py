"""Runs as tasks on a Ray cluster whose nodes share the sweep's folder."""

import logging
import re
import socket
from collections.abc import Generator
from typing import Any

from agentlab.errors import InputError, RunError
from agentlab.experiments.fingerprint import code_fingerprint
from agentlab.experiments.sweep.attempt import Launch, Outcome, attempt
from agentlab.experiments.sweep.plan import Run

RETRIES = 2  # after a lost worker or node; a notebook's own failure is never retried


def run_on_ray(
    runs: list[Run], launch: Launch, jobs: int, address: str, needs: dict[str, float]
) -> Generator[tuple[Run, Outcome], None, None]:
    """Yield each run as it ends. `needs` holds a run's CPU and GPU."""
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: pip install 'agentlab-mobile[ray]'") from None
    _check_address(address)
    try:
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise RunError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(all(node.get(name, 0) >= amount for name, amount in needs.items()) for node in nodes):
            raise RunError(
                f"no node at {address} has the {needs['CPU']:g} CPU and {needs['GPU']:g} GPU that a run needs"
            )
        task = ray.remote(num_cpus=needs["CPU"], num_gpus=needs["GPU"], max_retries=RETRIES)(_attempt_on_node)
        shared, waiting = ray.put(launch), runs[::-1]
        active: dict[Any, Run] = {}
        while waiting or active:
            while waiting and len(active) < jobs:
                run = waiting.pop()
                active[task.remote(run, shared, code_fingerprint())] = run
            for ready in ray.wait(list(active), timeout=1)[0]:
                try:
                    outcome = ray.get(ready)
                except ray.exceptions.RayError as error:
                    outcome = Outcome("failed", f"{type(error).__name__}: {str(error).strip().splitlines()[-1]}")
                yield active.pop(ready), outcome
    finally:
        ray.shutdown()  # ends this job's workers, and each kernel goes with its worker


def _check_address(address: str) -> None:
    """Ray retries a wrong address for minutes, and takes some words as an order to start a cluster."""
    if address == "auto":
        return
    match = re.fullmatch(r"(?:ray://)?\[?([\w.:-]+?)\]?:([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise InputError("--ray takes HOST:PORT, ray://HOST:PORT or auto")
    try:
        socket.create_connection((match[1], int(match[2])), timeout=20).close()
    except (OSError, UnicodeError) as error:
        raise RunError(f"cannot reach the Ray cluster at {address}: {error}") from None


def _attempt_on_node(run: Run, launch: Launch, code: str) -> Outcome:
    if code != code_fingerprint():
        return Outcome("failed", "this node has other agentlab code than the machine that started the sweep")
    if not (run.folder.parent.is_dir() and launch.cwd.is_dir()):
        return Outcome("failed", f"this node must share {run.folder.parent} and {launch.cwd}")
    return attempt(run, launch)
