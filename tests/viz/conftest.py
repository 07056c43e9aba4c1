"""Made-up results, for these tests only, and a JupyterLab to show widgets in."""

import json
import os
import random
import secrets
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import nbformat
import pandas as pd
import psutil
import pytest

from agentlab.experiments.results import write_results
from agentlab.harness import run_episodes
from agentlab.planner import noop, oracle, random_policy
from agentlab.storage import write_episodes
from agentlab.tasks import load_suite

# Markup that shows itself if it is ever parsed, and dollars that MathJax and matplotlib would take for a formula.
MARKUP = "<u id=leak>x</u></script><script>document.title='leak'</script> $a_$ & \"q\""
STARTUP = 240  # seconds for JupyterLab to start on a loaded machine
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "extensionmanager-extension/plugin": {"enabled": False},
    "notebook-extension/tracker": {"windowingMode": "none"},  # so that cells off the screen are in the page
    "docmanager-extension/plugin": {"autosave": False},
}


@pytest.fixture(scope="session")
def markup():
    return MARKUP


@pytest.fixture(scope="session")
def core():
    return load_suite("core")


@pytest.fixture(scope="session")
def made_up(core):
    """Episodes of arms with the given success rates, on the same tasks."""

    def make(rates, each=10, seeds=(0,)):
        rng = random.Random(0)
        rows = [
            {
                "arm": arm,
                "seed": seed,
                "template": name,
                "task_seed": index,
                "success": float(rng.random() < rate * (0.5 if template.held_out else 1)),
                "output_tokens": rng.randint(30, 90),
                "invalid_calls": rng.randint(0, 1),
                "split": "test",
                "held_out": int(template.held_out),
                "temperature": 1.0,
            }
            for arm, rate in rates.items()
            for seed in seeds
            for name, template in core.templates.items()
            for index in range(each)
        ]
        return pd.DataFrame(rows)

    return make


@pytest.fixture(scope="session")
def curves():
    sft = [
        {"step": n, "loss": 3 / n**0.7, "tokens": 400 + n % 7 * 9, "learning_rate": (61 - n) / 6e4}
        for n in range(1, 61)
    ]
    rl = [
        {
            "step": n,
            "success": 0.5 + n / 80 + n % 3 / 30,
            "output_tokens": 70 - n,
            "progress_share": 0.25 * (n < 9),
            "outcome_share": 0.5,
            "efficiency_share": 0.25 + 0.25 * (n >= 9),
            "advantage_scale": 0.8 - n / 60,
            "signal_groups": 4 - n % 2,
            "environment_errors": 0,
        }
        for n in range(1, 17)
    ]
    return {"sft": pd.DataFrame(sft), "rl": pd.DataFrame(rl)}


@pytest.fixture(scope="session")
def folder(tmp_path_factory, core, made_up, curves):
    """A results folder whose sample holds three tasks an arm, the last with markup for a goal."""
    path = tmp_path_factory.mktemp("results")
    episodes = made_up({"base": 0.02, "sft": 0.55, "care": 0.78})
    config = {"model": "example/made-up-135M", "groups": 4, "group_size": 8, "note": MARKUP}
    write_results(path, episodes, command="pytest", config=config, suite=core.id, seconds=1, curves=curves)
    tasks = [core.task("text_offline"), core.task("delete_alarm"), replace(core.task("set_alarm"), goal=MARKUP)]
    sample = [
        replace(episode, metadata={"arm": arm})
        for arm, policy in {"base": random_policy(), "sft": noop(), "care": oracle()}.items()
        for episode in run_episodes(policy, tasks)
    ]
    write_episodes(path / "sample.jsonl", sample)
    return path


@pytest.fixture(scope="module")
def server(tmp_path_factory, sources):
    """The address of a notebook of the module's `sources`, in a JupyterLab that reads none of the user's settings."""
    pytest.importorskip("jupyterlab", reason="JupyterLab is not installed")
    home = tmp_path_factory.mktemp("lab")
    for name, values in SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    kernel = home / "data" / "kernels" / "python3"
    kernel.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "Test", "language": "python"}))
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources.values()])
    book.metadata.kernelspec = {"name": "python3", "display_name": "Test"}
    nbformat.write(book, home / "widgets.ipynb")

    token = secrets.token_hex(16)
    folders = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_PATH": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    environment = {**os.environ, **{name: str(home / part) for name, part in folders.items()}, "JUPYTER_TOKEN": token}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.terminals_enabled=False",
        "--LanguageServerManager.autodetect=False",
    ]
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        process = subprocess.Popen(command, cwd=home, env=environment, stdout=log, stderr=log)
    try:
        yield f"http://127.0.0.1:{listening_port(process, home)}/lab/tree/widgets.ipynb?token={token}"
    finally:
        stop(process)


def listening_port(process, home):
    for _ in range(STARTUP * 10):
        assert process.poll() is None, (home / "log").read_text()
        for connection in psutil.Process(process.pid).net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN:
                return connection.laddr.port
        time.sleep(0.1)
    pytest.fail(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


def stop(process):
    kernels = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.kill()
    process.wait()
    for kernel in kernels:
        with suppress(psutil.NoSuchProcess):
            kernel.kill()
