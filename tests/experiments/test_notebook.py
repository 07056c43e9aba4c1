import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import psutil
import pytest

from agentlab.errors import InputError, RunError
from agentlab.experiments import fingerprint
from agentlab.experiments.notebook import execute_notebook

HANG = """
import os, pathlib, subprocess, time
child = subprocess.Popen(["sleep", "600"])
pathlib.Path("draft").write_text(f"{os.getppid()} {os.getpid()} {child.pid}")
os.rename("draft", "pids")
"""


def notebook(folder, *cells):
    first = nbformat.v4.new_code_cell("x = 0", metadata={"tags": ["parameters"]})
    book = nbformat.v4.new_notebook(cells=[first, *map(nbformat.v4.new_code_cell, cells)])
    book.metadata.kernelspec = {"name": "not-installed", "display_name": "Elsewhere", "language": "python"}
    nbformat.write(book, folder / "in.ipynb")
    return folder / "in.ipynb"


def eventually(condition):
    deadline = time.monotonic() + 300
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def survivors(folder):
    found = []
    for pid in map(int, (folder / "pids").read_text().split()):
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
    return found


def test_runs_on_this_interpreter_with_parameters_threads_and_echo(tmp_path, capsys):
    source = notebook(
        tmp_path,
        "import json, os, sys\nprint('to out')\nprint('to err', file=sys.stderr)",
        "file = open('seen', 'w')\njson.dump([x, sys.executable, os.environ['OMP_NUM_THREADS']], file)",
        "import atexit\natexit.register(file.close)",
    )
    target = tmp_path / "odd {name}" / "out.ipynb"
    execute_notebook(source, target, {"x": (1e-4, "é\n", tmp_path)}, cwd=tmp_path, threads=3, echo=True)
    assert json.loads((tmp_path / "seen").read_text()) == [[1e-4, "é\n", str(tmp_path)], sys.executable, "3"]
    printed = capsys.readouterr()
    assert (printed.out, sorted(printed.err.splitlines())) == ("", ["to err", "to out"])
    assert nbformat.read(target, 4).cells[-1].execution_count == 5


def test_input_error_keeps_its_message(tmp_path):
    source = notebook(tmp_path, "from agentlab.errors import InputError\nraise InputError('x is too small')")
    with pytest.raises(InputError, match=r"^x is too small$"):
        execute_notebook(source, tmp_path / "out.ipynb", {})


def test_missing_notebook_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="no such notebook"):
        execute_notebook(tmp_path / "none.ipynb", tmp_path / "out.ipynb", {})


@pytest.mark.parametrize(
    ("victim", "reason"),
    [("os.getpid()", "the kernel was killed by SIGKILL"), ("os.getppid()", "papermill was killed")],
)
def test_a_killed_process_fails_the_run_and_takes_the_others_along(tmp_path, victim, reason):
    source = notebook(tmp_path, HANG + f"os.kill({victim}, 9)\ntime.sleep(600)")
    with pytest.raises(RunError, match=reason + r".*out\.ipynb"):
        execute_notebook(source, tmp_path / "out.ipynb", {}, cwd=tmp_path)
    assert eventually(lambda: not survivors(tmp_path))


def test_timeout(tmp_path):
    with pytest.raises(RunError, match=r"timed out after 0\.5 s"):
        execute_notebook(notebook(tmp_path, "import time; time.sleep(600)"), tmp_path / "out.ipynb", {}, timeout=0.5)


def test_a_killed_caller_leaves_no_orphan(tmp_path):
    notebook(tmp_path, HANG + "time.sleep(600)")
    call = "from agentlab.experiments.notebook import *; execute_notebook(Path('in.ipynb'), Path('out.ipynb'), {})"
    with subprocess.Popen([sys.executable, "-c", call], cwd=tmp_path) as caller:
        try:
            assert eventually((tmp_path / "pids").exists)
            assert len(survivors(tmp_path)) == 3
        finally:
            os.kill(caller.pid, signal.SIGKILL)
    assert eventually(lambda: not survivors(tmp_path))


def test_a_run_depends_on_the_source_that_its_kernel_reached(tmp_path, monkeypatch):
    source = notebook(tmp_path, "from agentlab.tasks import load_suite", "load_suite('full')")
    reads = execute_notebook(source, tmp_path / "out.ipynb", {}, cwd=tmp_path, ignoring=[])
    sources = fingerprint._sources()

    def survives(word):
        edited = {file: text + "\n" * (word in file) for file, text in sources.items()}
        assert edited != sources
        monkeypatch.setattr(fingerprint, "_sources", lambda: edited)
        return fingerprint.unchanged(reads, tmp_path)

    assert [survives(word) for word in ("proactive", "bfcl", "tasks/full", "episode.py")] == [True, True, False, False]
