"""Does agentlab compute, learn and run fast on this GPU? It needs no download, and ends within eight minutes.

Each part has a process and a time limit of its own, so one that fails or hangs does not stop the next.
benchmarks/README.md has the method and the figures.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import grpo_step
import pandas as pd

SECONDS = {"agreement": 70, "step": 160, "learning": 240}
CPU_RECORDING = Path(__file__).with_name("gpu_check_cpu.csv")
# How far one run may lie from the mean of the CPU's seeds: about three of their standard deviations.
MARGINS = {"success": 0.07, "output_tokens": 3.0}
GRADIENT_NORM_ERROR = 0.05


def agreement(small: bool) -> dict[str, Any]:
    import gpu_agreement

    from agentlab.planner.models import pick_device

    return gpu_agreement.agreement("random-small" if small else "random-4b-shallow", pick_device())


def step(small: bool) -> dict[str, Any]:
    found = grpo_step.both_sides("random-small", 1, gpu=False) if small else grpo_step.both_sides("random-4b", 8, True)
    error = abs(found["ours"]["gradient_norm"] / found["stock"]["gradient_norm"] - 1)
    return {"passed": found["same_work"] and error <= GRADIENT_NORM_ERROR, **found}


def _trained(profile: str, seed: int = 0) -> tuple[Any, pd.DataFrame]:
    """RL is CARE without its floor, which shortens the output by a quarter. With the floor, too little would move."""
    from agentlab.experiments import Run, resolve

    with tempfile.TemporaryDirectory() as folder:
        results = Run(resolve(profile, seed=seed, calibrate=False, earlier_stages="sft"), folder).record("rl")
    return results, results.episodes.query("held_out == 0").groupby("arm")[list(MARGINS)].mean()


def record_cpu() -> None:
    runs = (_trained("tiny", seed) for seed in range(5))
    rows = (means.assign(seed=seed, suite=found.manifest["suite"]) for seed, (found, means) in enumerate(runs))
    pd.concat(rows).round(3).to_csv(CPU_RECORDING)


def learning(small: bool) -> dict[str, Any]:
    results, here = _trained("smoke" if small else "tiny")
    cpu = pd.read_csv(CPU_RECORDING).groupby("arm")[list(MARGINS)].mean()
    first, *_, last = results.curves["sft"]["loss"]
    as_on_cpu = bool(((here - cpu).abs() <= list(MARGINS.values())).all(axis=None))
    return {
        "passed": last < first / 2 if small else as_on_cpu,  # the smoke profile has no recording
        "here": here.to_dict("index"),
        "tiny_profile_on_cpu": cpu.to_dict("index"),
        "sft_loss": (first, last),
        "largest_logprob_gap": results.curves["rl"]["logprob_gap"].max(),
        "stage_seconds": results.manifest["stage_seconds"],
    }


PARTS = {"agreement": agreement, "step": step, "learning": learning}


def in_own_process(command: list[str], seconds: float) -> dict[str, Any]:
    """The JSON object that the command prints, or why there is none."""
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            output, _ = process.communicate(timeout=seconds)
            failure = process.returncode and f"exited with status {process.returncode}"
        except subprocess.TimeoutExpired:
            failure = f"did not end within {seconds} seconds"
        finally:
            with suppress(ProcessLookupError):  # its children would keep the GPU's memory
                os.killpg(process.pid, signal.SIGKILL)
    found = {"passed": False, "error": failure} if failure else json.loads(output)
    return found | {"seconds": round(time.monotonic() - began)}


def _machine(small: bool) -> dict[str, Any]:
    from agentlab.experiments import provenance
    from agentlab.planner.models import pick_device

    if not small and pick_device().type != "cuda":
        sys.exit("torch finds no CUDA device; --small tries the check on the CPU")
    return {"hardware": provenance.hardware(), "packages": provenance.packages()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--small", action="store_true", help="try the check itself on the CPU, with very small models")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--part", choices=PARTS, help="run one part alone, without its time limit, and print JSON")
    parser.add_argument(
        "--record", action="store_true", help="make the CPU's seeds again, with which `learning` compares"
    )
    args = parser.parse_args()
    if args.small or args.record:
        os.environ["ACCELERATE_USE_CPU"] = "true"
    if args.record:
        return record_cpu()
    report = _machine(args.small)
    if args.part:
        with redirect_stdout(sys.stderr):
            found = PARTS[args.part](args.small)
        print(json.dumps(found))
        return
    for name in PARTS:
        print(f"Checking {name}", file=sys.stderr)
        report[name] = in_own_process([sys.executable, __file__, "--part", name, *sys.argv[1:]], SECONDS[name])
    if args.json:
        print(json.dumps(report))
    else:
        for name, found in report.items():
            print(name, *(f"  {key}: {value}" for key, value in found.items()), sep="\n")
    if failed := [name for name in PARTS if not report[name]["passed"]]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
