"""Run a notebook through papermill, and leave no process behind.

The caller starts a supervisor, which starts the kernel and reports in JSON lines. The supervisor's standard input is a
lifeline: when it closes, for a timeout or because the caller died, the supervisor kills the kernel and its children.
"""

import atexit
import json
import os
import pickle
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from agentlab.errors import AwaitingReview, InputError, RunError
from agentlab.experiments.fingerprint import Reads, lasting, loaded_modules, source_reads
from agentlab.inputs import listen

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
SUPERVISOR = "from agentlab.experiments.notebook import _supervise; _supervise()"
# At exit ipykernel stops its output thread while its control thread may still flush to it, and then waits 30 seconds.
CONTROL_FIRST = "__import__('atexit').register(lambda t: t.stop() or t.join(5), get_ipython().kernel.control_thread)"
JOB, READS, MODULES = "job", "reads.json", "modules"
POLL_SECONDS = 0.1
GRACE_SECONDS = 15  # for papermill to save the notebook after its kernel has gone
PATIENCE_SECONDS = 300  # for a kernel to start, or to deliver a finished cell's output, on a busy machine


def execute_notebook(
    source: Path,
    target: Path,
    parameters: dict[str, Any],
    *,
    cwd: Path | None = None,
    timeout: float | None = None,
    threads: int | None = None,
    echo: bool | Callable[[str], object] = False,
    stop: threading.Event | None = None,
    ignoring: Sequence[str] | None = None,
) -> dict[str, str | None]:
    """Execute `source` on this interpreter and save it as `target`, also when it fails.

    `timeout` is in seconds for the whole notebook. `echo` relays what cells print to standard error, or to a function.
    Setting `stop` ends the run from another thread. An InputError or AwaitingReview in the notebook is raised here; any
    other failure is a RunError. With `ignoring`, it returns the user's files that the kernel read outside those places,
    and those of agentlab's source that its modules reach.
    """
    if not source.is_file():
        raise InputError(f"{source}: no such notebook")
    target.parent.mkdir(parents=True, exist_ok=True)
    source_of = source_reads()
    limits = dict.fromkeys(THREAD_VARIABLES, str(threads)) if threads else {}
    # The kernel's sockets lie here, and the path of a socket holds about 100 bytes.
    base = None if len(os.fsencode(tempfile.gettempdir())) < 60 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="agentlab-", dir=base, ignore_cleanup_errors=True) as scratch:
        job = {
            "source": str(source.absolute()),
            "target": str(target.absolute()),
            "parameters": _plain(parameters),
            "ignoring": ignoring,
            "cwd": str((cwd or Path()).absolute()),
            "echo": bool(echo),
        }
        Path(scratch, JOB).write_bytes(pickle.dumps(job))  # JSON would turn the keys of a mapping into text
        report = _follow(
            Path(scratch),
            {**os.environ, **limits},
            timeout,
            stop or threading.Event(),
            echo if callable(echo) else _to_stderr,
        )
        reads = {}
        if "done" in report and ignoring is not None:
            reads = lasting(json.loads(Path(scratch, READS).read_bytes()), cwd or Path())
            reads |= source_of(Path(scratch, MODULES).read_text().split())
    if "input_error" in report:
        raise InputError(report["input_error"])
    if "awaiting_review" in report:
        raise AwaitingReview(report["awaiting_review"])
    if "done" not in report:
        reason = report.get("cut_short") or report.get("error") or report["exit"]
        raise RunError(f"{reason}; the executed notebook is {target}" if target.is_file() else reason)
    return reads


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _to_stderr(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


def _watch_kernel(scratch: str) -> None:
    """Runs in the kernel, before the first cell."""
    job = pickle.loads(Path(scratch, JOB).read_bytes())
    Path(scratch, READS).write_text("{}")
    Path(scratch, MODULES).write_text("agentlab")  # all of it, should the kernel not end in good order
    atexit.register(lambda: Path(scratch, MODULES).write_text(" ".join(loaded_modules())))
    listen(Reads([scratch, *job["ignoring"]], lambda found: Path(scratch, READS).write_text(json.dumps(found))))


def _follow(
    scratch: Path,
    environment: dict[str, str],
    timeout: float | None,
    stop: threading.Event,
    relay: Callable[[str], object],
) -> dict[str, Any]:
    """Start a supervisor, and gather what it reports until it ends."""
    with (scratch / "log").open("wb") as log:
        supervisor = subprocess.Popen(
            [sys.executable, "-P", "-c", SUPERVISOR, str(scratch)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            start_new_session=True,  # Ctrl-C reaches the caller alone, which then closes the lifeline
        )
    lifeline, lines = supervisor.stdin, supervisor.stdout
    assert lifeline and lines
    report: dict[str, Any] = {}
    ended = threading.Event()
    start = time.monotonic()

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            late = timeout is not None and time.monotonic() - start > timeout
            if late or stop.is_set():
                report["cut_short"] = f"timed out after {timeout:g} s" if late else "stopped"
                break
        lifeline.close()

    threading.Thread(target=watch, daemon=True).start()
    try:
        for line in lines:
            with suppress(json.JSONDecodeError):  # a line that a kill cut short, or that a start-up hook printed
                report.update(json.loads(line))
            if text := report.pop("text", ""):
                relay(text)
    finally:
        ended.set()
        lines.close()
        supervisor.wait()
        if "kernel" in report and supervisor.returncode != 0:
            _kill_kernel(report["kernel"], scratch)
    last_words = (scratch / "log").read_text(errors="replace").strip().splitlines()[-1:] if scratch.exists() else []
    report["exit"] = ": ".join([f"papermill {_ending(supervisor.returncode)}", *last_words])
    return report


def _ending(code: int) -> str:
    if code == -signal.SIGKILL:
        return "was killed by SIGKILL, perhaps for lack of memory"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"


def _mark(scratch: Path) -> str:
    """A variable in the kernel's environment, which all that it starts inherit."""
    return f"AGENTLAB_KERNEL_{scratch.name.rpartition('-')[2]}"


def _kill_kernel(pid: int, scratch: Path) -> None:
    """Kill a kernel's descendants, its process group, and those that have left both their parent and the group."""
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _mark(scratch) in process.environ():
                process.kill()


def _send(**message: Any) -> None:
    with suppress(BrokenPipeError):  # the caller has gone, and the notebook is still worth saving
        print(json.dumps(message), flush=True)


class _Relay:
    def write(self, text: str) -> None:
        _send(text=text)

    def flush(self) -> None: ...


def _supervise() -> None:
    import papermill
    from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from jupyter_core.utils import run_sync
    from papermill.translators import PythonTranslator, papermill_translators

    class ThisInterpreter(KernelSpecManager):
        def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
            launch = ["-m", "ipykernel_launcher", "-f", "{connection_file}", "--HistoryManager.enabled=False"]
            launch.append(f"--IPKernelApp.exec_lines={CONTROL_FIRST}")
            if job["ignoring"] is not None:
                watch = f"__import__('importlib').import_module({__name__!r})._watch_kernel({str(scratch)!r})"
                launch.append(f"--IPKernelApp.exec_lines={watch}")
            return KernelSpec(argv=[sys.executable, *launch], language="python", env={_mark(scratch): "1"})

    class WithTypedKeys(PythonTranslator):
        @classmethod
        def translate_dict(cls, val: dict[Any, Any]) -> str:
            return "{" + ", ".join(f"{cls.translate(key)}: {cls.translate(item)}" for key, item in val.items()) + "}"

    papermill_translators.register("python3", WithTypedKeys)

    scratch = Path(sys.argv[1])
    job = pickle.loads((scratch / JOB).read_bytes())
    manager = AsyncKernelManager(
        kernel_spec_manager=ThisInterpreter(),
        transport="ipc",
        ip=str(scratch / "socket"),
        connection_file=str(scratch / "kernel.json"),
        shutdown_wait_time=4.0 * GRACE_SECONDS,
    )
    run_sync(manager.start_kernel)(cwd=job["cwd"], stdout=subprocess.DEVNULL)
    kernel: subprocess.Popen[bytes] = manager.provisioner.process  # type: ignore[union-attr]
    _send(kernel=kernel.pid)

    def leave() -> None:
        _kill_kernel(kernel.pid, scratch)
        if select.select([sys.stdin], [], [], 0)[0]:  # the caller may not be there to clear up
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)

    def watch() -> None:
        while kernel.poll() is None and not select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
            pass
        _kill_kernel(kernel.pid, scratch)
        time.sleep(GRACE_SECONDS)
        _send(error=f"the kernel {_ending(kernel.wait())}")  # papermill can wait for a dead kernel for ever
        leave()

    threading.Thread(target=watch, daemon=True).start()
    relay = _Relay() if job["echo"] else None
    try:
        papermill.execute_notebook(
            *(job[path].replace("{", "{{").replace("}", "}}") for path in ("source", "target")),  # paths are templates
            parameters=job["parameters"],
            kernel_name="python3",
            language="python",
            km=manager,
            progress_bar=False,
            stdout_file=relay,
            stderr_file=relay,
            start_timeout=PATIENCE_SECONDS,
            iopub_timeout=PATIENCE_SECONDS,
        )
        # In good order, so that files are flushed and exit handlers run. `shutdown_kernel` would also send SIGINT.
        run_sync(manager.request_shutdown)()
        run_sync(manager.finish_shutdown)()
        _send(done=True)
    except papermill.PapermillExecutionError as error:
        if error.ename == "InputError":
            _send(input_error=error.evalue)
        if error.ename == "AwaitingReview":
            _send(awaiting_review=error.evalue)
        _send(error=f"In [{error.exec_count}] raised {error.ename}: {error.evalue}")
    except Exception as error:
        code = kernel.poll()
        _send(error=f"{type(error).__name__}: {error}" if code is None else f"the kernel {_ending(code)}")
    leave()
