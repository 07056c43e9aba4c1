"""One string for an endpoint: `URL#MODEL,option=value,...`. No message repeats a part that could be a secret."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from agentlab.errors import InputError, unknown
from agentlab.planner.endpoint.secrets import is_secret, without_secrets

EXAMPLE = "http://localhost:8000/v1"
ADVICE = "Keep the key in an environment variable, and name that: URL#MODEL,key_variable=NAME"
OPTIONS: dict[str, tuple[Callable[[str], Any], str]] = {
    **dict.fromkeys(("call_format", "cache", "key_variable"), (str, "text")),
    **dict.fromkeys(("concurrency", "retries", "max_tokens"), (int, "a whole number")),
    **dict.fromkeys(("temperature", "input_price", "output_price", "max_cost", "timeout"), (float, "a number")),
    "text_only": (lambda word: bool(("false", "true").index(word.lower())), "true or false"),
}


def is_endpoint(name: str) -> bool:
    """Also for an address without its scheme, so that it gets the message about URLs."""
    return "://" in name or bool(re.match(r"\s*[\w.-]+:\d+(/|#|$)", name))


def refuse_secrets(value: object, place: str) -> None:
    """Raises `InputError` if `value`, which is about to be recorded, holds a credential at any depth."""
    if _holds_secret(value):
        raise InputError(
            f"{place} holds what may be a credential, such as a key or a URL with a user, password or query, and it "
            f"would be recorded. {ADVICE}"
        )


def _holds_secret(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(is_secret(name, item) or _holds_secret([name, item]) for name, item in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_secret, value))
    if not isinstance(value, str):
        return False
    if is_endpoint(value):
        variables = re.findall(r",\s*key[_-]variable\s*=\s*([^,\s]+)", value, re.I)
        if re.match(r"\s*[^\s?]+\?\S", value) or not all(map(_is_variable, variables)):
            return True
    return without_secrets(value) != value


def _is_variable(word: str) -> bool:
    """Rather than the key itself, put where its variable's name belongs."""
    return word in os.environ or bool(re.fullmatch(r"[A-Z_][A-Z0-9_]*", word))


def read_name(name: str) -> dict[str, Any]:
    """The arguments of `EndpointPolicy` that the name gives."""
    url, _, fragment = name.partition("#")
    model, *pairs = (part.strip() for part in fragment.split(","))
    found: dict[str, Any] = {"url": (url := base_url(url)), **({"model": model} if model else {})}
    refuse_secrets(name, "an endpoint's name")
    for pair in pairs:
        option, equals, word = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"{url}: after the model's name and a comma comes option=value, as in timeout=60.5")
        if (option := option.lower().replace("-", "_")) not in OPTIONS:
            raise unknown("endpoint option", option, OPTIONS)
        read, kind = OPTIONS[option]
        try:
            found[option] = read(word)
        except ValueError:
            raise InputError(f"{url}: {option} must be {kind}, not {word!r}") from None
    return found


def base_url(url: str) -> str:
    """What comes before `/chat/completions`. A bare host gets `/v1`."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.strip().isprintable() or " " in url.strip():
        raise InputError(f"an endpoint's URL starts with http:// or https://, and has a host, as in {EXAMPLE}")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            f"{parts.hostname}: an endpoint's URL may hold no user, password, query or fragment, since it is recorded. "
            f"{ADVICE}"
        )
    path = parts.path.rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{path.removesuffix('/chat/completions') if path else '/v1'}"
