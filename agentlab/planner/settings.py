"""How a checkpoint was trained to be prompted. Reading it loads no torch."""

import json
from pathlib import Path
from typing import Any

from agentlab.errors import InputError

SETTINGS = "agentlab.json"
FORMAT_VERSION = 1
MAX_SETTINGS_BYTES = 1 << 20


def read_settings(name: str) -> dict[str, Any]:
    """Empty for a model that agentlab did not save."""
    path = Path(name, SETTINGS)
    if not path.is_file():
        return {}
    settings = read_object(path)
    if (version := settings.get("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path}: format version {version!r}, but this agentlab reads version {FORMAT_VERSION}")
    if not isinstance(settings.get("call_format"), str) or not isinstance(settings.get("list_tools"), bool):
        raise InputError(f"{path}: needs call_format (text) and list_tools (true or false)")
    if type(settings.get("memory_vectors", 0)) is not int:
        raise InputError(f"{path}: memory_vectors must be a whole number")
    return settings


def read_object(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 MiB")
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{path}: not a JSON object")
    return value
