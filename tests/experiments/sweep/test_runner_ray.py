import importlib.util
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from programs import isolated

from agentlab.cli import main

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")

SCENARIO = """
import json, os, subprocess, sys, time
import psutil
from ray.cluster_utils import Cluster
from agentlab.cli import main

cluster = Cluster()
cluster.add_node(num_cpus=2, num_gpus=1, include_dashboard=False, object_store_memory=80 * 2**20)
os.environ["ONLY_IN_THE_SHELL"] = "1"
codes = [main(["sweep", file, "--ray", cluster.address, "--json"]) for file in ("sweep.yaml", "greedy.yaml")]
deadline = time.monotonic() + 300
start = "import agentlab.cli as c; c.main()"
with subprocess.Popen([sys.executable, "-c", start, "sweep", "stall.yaml", "--ray", cluster.address]) as sweep:
    while not os.path.exists("stalled") and time.monotonic() < deadline:
        time.sleep(0.1)
    sweep.kill()
while (orphans := [p for p in psutil.process_iter(["cmdline"]) if "ipykernel_launcher" in (p.info["cmdline"] or ())]):
    if time.monotonic() > deadline:
        break
    time.sleep(0.1)
print(json.dumps({"codes": codes, "orphans": len(orphans)}), flush=True)
os._exit(0)
"""
MISHAPS = """
import os, psutil, time
first = not os.path.exists(mishap)
with open(mishap, "a") as log:
    print(*map(os.environ.get, ["OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES", "ONLY_IN_THE_SHELL"]), file=log)
if mishap == "stalled":
    time.sleep(600)
if first or mishap == "always":
    psutil.Process().parent().parent().kill()
    time.sleep(600)
"""


@needs_ray
def test_killed_workers_are_replaced_and_a_killed_sweep_leaves_no_kernel(bench, tmp_path):
    Path("greedy.yaml").write_text("notebook: toy.ipynb\ngpus: 8")
    Path("stall.yaml").write_text("notebook: toy.ipynb\nparameters: {mishap: stalled}")
    bench.write("cpus: 2\ngpus: 1\ngrid: {mishap: [once, always]}", "mishap = ''", MISHAPS)
    Path("ray_bootstrap_config.yaml").write_text("{}")  # without it, a head node asks which cloud it is on
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()} | {
        "HOME": str(tmp_path),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "CUDA_VISIBLE_DEVICES": "0",
    }
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets need a short path
        ended = subprocess.run(
            isolated(sys.executable, "-c", SCENARIO),
            env=environment | {"RAY_TMPDIR": short},
            capture_output=True,
            text=True,
            timeout=900,
        )
    assert ended.returncode == 0, ended.stderr
    report, ending = map(json.loads, ended.stdout.splitlines()[-2:])
    assert ending == {"codes": [1, 1], "orphans": 0}, ended.stderr
    assert [run["status"] for run in report["runs"]] == ["done", "failed"]
    assert report["runs"][1]["reason"].startswith("WorkerCrashedError")
    assert Path("once").read_text().splitlines() == ["2 0 None"] * 2
    assert Path("always").read_text().splitlines() == ["2 0 None"] * 3
    assert Path("stalled").exists()
    assert "8 GPU that a run needs" in ended.stderr


@needs_ray
def test_a_wrong_address_is_reported_at_once(bench, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert main(["sweep", "sweep.yaml", "--ray", f"127.0.0.1:{closed.getsockname()[1]}"]) == 1
    assert "cannot reach the Ray cluster" in capsys.readouterr().err
    assert main(["sweep", "sweep.yaml", "--ray", "no port"]) == 2


def test_without_ray_the_message_names_the_extra(bench, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["sweep", "sweep.yaml", "--ray", "127.0.0.1:1"]) == 2
    assert "[ray]" in capsys.readouterr().err
