"""Which key an endpoint gets. A key goes only to a server that the user has tied it to, and never in the clear."""

import os
import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import quote, urlsplit

from agentlab.errors import InputError

KEY_VARIABLE, URL_VARIABLE = "OPENAI_API_KEY", "OPENAI_BASE_URL"
OPENAI = "https://api.openai.com/v1"
SHORTEST_SECRET = 8  # a shorter key is a placeholder, such as EMPTY, and may well be a word of a reply


@dataclass(frozen=True)
class Key:
    """Without a value, nothing is sent."""

    variable: str = ""
    value: str = field(default="", repr=False)

    @property
    def advice(self) -> str:
        """For when the server asks who is there."""
        if self.value:
            return f"the key in {self.variable} was refused"
        if self.variable:
            return f"set {self.variable} to your key"
        return (
            f"no key was sent, as {KEY_VARIABLE} goes only to OpenAI or to {URL_VARIABLE}. "
            "Name the variable that holds this server's key: URL#MODEL,key_variable=NAME"
        )

    def hidden_in(self, text: str) -> str:
        """A server may repeat the key."""
        if len(self.value) < SHORTEST_SECRET:
            return text
        return text.replace(self.value, "<key>").replace(quote(self.value, safe=""), "<key>")


def key_for(url: str, variable: str | None) -> Key:
    """The key in `variable`. By default that is OPENAI_API_KEY for the one server that it belongs to, and else none."""
    private = url.startswith("https://") or is_local(url)
    if not variable:
        own = _origin(url) == _origin(os.environ.get(URL_VARIABLE, "").strip() or OPENAI)
        return _read(KEY_VARIABLE) if own and private else Key()
    if not (key := _read(variable)).value:  # it is not repeated, as it may be the key itself
        raise InputError(f"{url}: key_variable must be the name of an environment variable that holds the key")
    if not private:
        raise InputError(f"{url}: a key is not sent to another machine in the clear; use https:// or an SSH tunnel")
    return key


def is_local(url: str) -> bool:
    """Servers print 0.0.0.0 as their address, and that reaches this machine too."""
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"


def _read(variable: str) -> Key:
    value = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[ -~]*", value):
        raise InputError(f"{variable}: holds characters that no key has; copy it again")
    return Key(variable, value)


def _origin(url: str) -> tuple[str, str | None, int]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise InputError(f"{URL_VARIABLE} is not a URL") from None
