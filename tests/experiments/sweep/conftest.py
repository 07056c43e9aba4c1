import shutil
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
import pytest

FIXTURE = Path(__file__).parents[2] / "fixtures" / "sweep-v1"
STALL = """
import os, pathlib, subprocess, time
with open("started", "a") as log:
    print(seed, file=log)
if seed == 1 and not os.path.exists("go"):
    pathlib.Path(out, "episodes.csv").write_text("half")
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path("draft").write_text(f"{os.getppid()} {os.getpid()} {child.pid}")
    os.rename("draft", "pids")
    time.sleep(600)
"""


class Bench:
    """A working folder in which a test writes a notebook and a sweep file."""

    def write(self, text, parameters=None, *cells):
        if parameters is not None:
            first = nbformat.v4.new_code_cell(parameters, metadata={"tags": ["parameters"]})
            nbformat.write(nbformat.v4.new_notebook(cells=[first, *map(nbformat.v4.new_code_cell, cells)]), "toy.ipynb")
        Path("sweep.yaml").write_text("notebook: toy.ipynb\n" + text)
        return "sweep.yaml"

    def write_stalling(self, text):
        """Seed 1 hangs with a child process and half a result, unless the file `go` exists."""
        return self.write(text, "seed = 0\nout = None", STALL)

    def stalled(self):
        assert self.eventually(Path("pids").exists)
        return [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]

    def gone(self, processes):
        def alive(process):
            with suppress(psutil.NoSuchProcess):
                return process.status() != psutil.STATUS_ZOMBIE
            return False

        return self.eventually(lambda: not any(map(alive, processes)))

    def eventually(self, condition):
        deadline = time.monotonic() + 300
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.05)
        return condition()


@pytest.fixture
def bench(tmp_path, monkeypatch):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Bench()


@pytest.fixture
def no_kernel(monkeypatch):
    """Run cells in this process, for the tests that are not about kernels. Lists the calls."""
    calls = []

    def execute(source, target, parameters, **options):
        calls.append(parameters | options)
        names = {}
        for index, cell in enumerate(nbformat.read(source, 4).cells):
            exec(cell.source, names)
            names.update(parameters if index == 0 else {})
        shutil.copy(source, target)
        return {}

    monkeypatch.setattr("agentlab.experiments.sweep.runner.execute_notebook", execute)
    return calls
