"""What a manifest says about where a run came from, and what it must not say."""

import math
import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from agentlab import __version__
from agentlab.credentials import REDACTED, is_secret, without_secrets

PACKAGES = ("accelerate", "datasets", "numpy", "pandas", "peft", "scipy", "torch", "transformers", "trl")


def commit() -> str | None:
    """The commit of agentlab's own checkout. An installed copy has none, even inside someone's repository."""
    root = Path(__file__).resolve().parents[2]
    if not (root / ".git").exists():
        return None
    try:
        done = subprocess.run(["git", "rev-parse", "HEAD"], cwd=root, capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() if done.returncode == 0 else None


def packages() -> dict[str, str]:
    versions = {"python": platform.python_version(), "agentlab": __version__}
    for name in PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def hardware() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    found = {
        "system": platform.system(),
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
    }
    torch = sys.modules.get("torch")
    if torch is not None:  # they decide the rounding, and a virtual machine's `cpu` does not tell them
        found["instructions"] = torch.backends.cpu.get_cpu_capability()
    if torch is not None and torch.cuda.is_available():
        found["gpu"] = torch.cuda.get_device_name()
    return found


def publishable(value: Any) -> Any:
    """`value` as plain JSON, without credentials, this machine's name or its absolute paths."""
    if isinstance(value, Mapping):
        return {str(key): REDACTED if is_secret(key, item) else publishable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [publishable(item) for item in value]
    if isinstance(value, np.generic | np.ndarray):
        return publishable(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    words = re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", without_secrets(str(value)))
    if host := platform.node():
        words = re.sub(rf"(?<=://){re.escape(host)}(?![\w-])[\w.-]*", "localhost", words, flags=re.I)
    root = r"(?:/|~/|[A-Za-z]:\\)"
    words = re.sub(rf"^{root}[^\n]+$|(?<=['\"]){root}[^'\"]+(?=['\"])", _last_part, words)
    return re.sub(rf"(?<![^\s=,]){root}[^\s,]+", _last_part, words)


def _last_part(path: re.Match[str]) -> str:
    name = re.split(r"[/\\]", path[0].rstrip("/\\"))[-1]
    return "~" if path[0].rstrip("/\\") == os.path.expanduser("~") else f".../{name}"
