import fnmatch
import graphlib
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from agentlab.experiments.fingerprint import _bindings, _sources

CONTRACTS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["tool"]["importlinter"]
OPTIONAL = CONTRACTS["contracts"][1]["forbidden_modules"]
EPISODE = """
from agentlab.harness import run_episodes
from agentlab.planner import oracle
from agentlab.tasks import load_suite
assert run_episodes(oracle(), load_suite("core").tasks("dev", 1))[0].success
"""
RUN = """
from agentlab.experiments import Run, resolve
assert Run(resolve("smoke", demonstrations=2), "unused").demonstrations
"""

# A fresh interpreter, since other tests load torch.
PROGRAM = """
import sys
import agentlab, agentlab.emulator, agentlab.episode, agentlab.harness, agentlab.planner, agentlab.reward
import agentlab.storage, agentlab.tasks
from agentlab.cli import main

assert main(["tasks", "list"]) == main(["tasks", "audit", "--seeds", "1"]) == 0
tasks = agentlab.tasks.load_suite("core").tasks("dev", 2)
for name in ("oracle", "noop", "random"):
    episodes = agentlab.harness.run_episodes(agentlab.planner.load_policy(name), tasks)
    agentlab.storage.write_episodes(sys.argv[1], episodes)
agentlab.storage.to_frame(agentlab.storage.read_episodes(sys.argv[1]))
print([name for name in ("torch", "transformers", "trl", "peft") if name in sys.modules])
"""


def test_what_needs_no_model_loads_no_torch(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path / "episodes.jsonl"], text=True)
    assert output.splitlines()[-1] == "[]"


@pytest.mark.parametrize("program", [EPISODE, RUN], ids=["an episode", "a run"])
def test_the_core_loads_no_optional_part(program, tmp_path):
    command = [sys.executable, "-c", f"{program}import sys; print(*sys.modules)"]
    loaded = subprocess.check_output(command, text=True, cwd=tmp_path).split()
    assert "agentlab.harness.loop" in loaded
    assert [name for pattern in OPTIONAL for name in fnmatch.filter(loaded, pattern)] == []


def test_no_files_import_each_other_in_a_circle():
    """Also inside functions, and through the names that a package loads on first use."""

    def defining(name):
        while name.count(".") and (file := f"{name.replace('.', '/')}.py") not in _sources():
            name, _, word = name.rpartition(".")
            if (stub := f"{name.replace('.', '/')}/__init__.pyi") in _sources():
                name = dict(_bindings(stub)).get(word, name)
        return file if name.count(".") else None

    files = [file for file in _sources() if file.endswith(".py")]
    graph = {f: {defining(name) for _, name in _bindings(f) if name.startswith("agentlab.")} - {f} for f in files}
    assert "agentlab/emulator/phone.py" in graph["agentlab/tasks/suite.py"]  # by way of the package
    graphlib.TopologicalSorter(graph).prepare()
