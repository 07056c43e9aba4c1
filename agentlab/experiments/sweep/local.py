"""Runs on this machine, several at a time."""

import threading
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed

from agentlab.experiments.sweep.attempt import Launch, Outcome, attempt
from agentlab.experiments.sweep.plan import Run


def run_locally(runs: list[Run], launch: Launch, jobs: int) -> Generator[tuple[Run, Outcome], None, None]:
    """Yield each run as it ends. Closing the generator stops the rest, and waits until their kernels have gone."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(jobs)
    try:
        futures = {pool.submit(attempt, run, launch, stop): run for run in runs}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop.set()
        pool.shutdown()
