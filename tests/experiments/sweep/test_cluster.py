import importlib.util
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from agentlab.cli import main

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")

# Ray listens on every interface, so it gets a network that has only loopback. Its processes end with the namespace.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
SCENARIO = """
import json, os, time
import psutil
from ray.cluster_utils import Cluster
from agentlab.cli import main

cluster = Cluster()
cluster.add_node(num_cpus=2, num_gpus=1, include_dashboard=False, object_store_memory=80 * 2**20)
codes = [main(["sweep", file, "--ray", cluster.address, "--json"]) for file in ("sweep.yaml", "greedy.yaml")]
deadline = time.monotonic() + 300
while (orphans := [p for p in psutil.process_iter(["cmdline"]) if "ipykernel_launcher" in (p.info["cmdline"] or ())]):
    if time.monotonic() > deadline:
        break
    time.sleep(0.1)
print(json.dumps({"codes": codes, "orphans": len(orphans)}), flush=True)
os._exit(0)
"""
KILL_WORKER_ONCE = """
import os, psutil, time
first = not os.path.exists("seen")
with open("seen", "a") as log:
    print(os.environ["OMP_NUM_THREADS"], os.environ["CUDA_VISIBLE_DEVICES"], file=log)
if first:
    psutil.Process().parent().parent().kill()
    time.sleep(600)
"""


@needs_ray
def test_a_run_survives_the_death_of_its_ray_worker(bench, tmp_path):
    if subprocess.run(f"{' '.join(ISOLATED)} ip link set lo up", shell=True, capture_output=True).returncode:
        pytest.skip("needs unshare and ip, to keep Ray in a network that has only loopback")
    Path("greedy.yaml").write_text("notebook: toy.ipynb\ngpus: 8")
    bench.write("cpus: 2\ngpus: 1", "seed = 0", KILL_WORKER_ONCE)
    Path("ray_bootstrap_config.yaml").write_text("{}")  # without it, a head node asks which cloud it is on
    environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()} | {
        "HOME": str(tmp_path),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "CUDA_VISIBLE_DEVICES": "0",
    }
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets need a short path
        ended = subprocess.run(
            [*ISOLATED, "sh", "-c", 'ip link set lo up && "$0" -c "$1"', sys.executable, SCENARIO],
            env=environment | {"RAY_TMPDIR": short},
            capture_output=True,
            text=True,
            timeout=900,
        )
    assert ended.returncode == 0, ended.stderr
    report, ending = map(json.loads, ended.stdout.splitlines()[-2:])
    assert ending == {"codes": [0, 1], "orphans": 0}, ended.stderr
    assert (report["done"], report["failed"]) == (1, 0)
    assert Path("seen").read_text().splitlines() == ["2 0", "2 0"]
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
