"""One string for an endpoint: `URL#MODEL,option=value,...`. No message repeats a part that could be a secret."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from agentlab.errors import InputError, unknown

EXAMPLE = "http://localhost:8000/v1"
OPTIONS: dict[str, tuple[Callable[[str], Any], str]] = {
    **dict.fromkeys(("call_format", "cache", "key_variable"), (str, "text")),
    **dict.fromkeys(("concurrency", "retries", "max_tokens"), (int, "a whole number")),
    **dict.fromkeys(("temperature", "input_price", "output_price", "max_cost", "timeout"), (float, "a number")),
    "text_only": (lambda word: bool(("false", "true").index(word.lower())), "true or false"),
}


def is_endpoint(name: str) -> bool:
    """Also for an address without its scheme, so that it gets the message about URLs."""
    return "://" in name or bool(re.match(r"\s*[\w.-]+:\d+(/|#|$)", name))


def read_name(name: str) -> dict[str, Any]:
    """The arguments of `EndpointPolicy` that the name gives."""
    url, _, fragment = name.partition("#")
    model, *pairs = (part.strip() for part in fragment.split(","))
    found: dict[str, Any] = {"url": (url := base_url(url)), **({"model": model} if model else {})}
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
            "Put the key in the environment variable OPENAI_API_KEY"
        )
    path = parts.path.rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{path.removesuffix('/chat/completions') if path else '/v1'}"
