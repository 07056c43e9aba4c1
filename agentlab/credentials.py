"""What a credential looks like, for those who refuse one and those who hide one."""

import os
import re
from collections.abc import Mapping

from agentlab.errors import InputError

REDACTED = "<redacted>"
ADVICE = "Keep the key in an environment variable, and name that: URL#MODEL,key_variable=NAME"
SECRET = (
    r"[\w-]*?(?:(?:api|access|private|secret|subscription)[_-]?key|secret|password|credentials?|authorization"
    r"|(?:hf|hub|access|auth|api|bearer|refresh|session)[_-]?token)"
)
SHORTEST_KEY = 12  # a shorter value of a variable is a setting or a placeholder, and may well be a word of other text

_NAME = rf"(?<![\w-])(?:token|{SECRET})"
_KEY_VARIABLE = re.compile(r"(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD)$", re.I)
_USER = re.compile(r"(?<=://)[^/\s]*@")
_KEY_SHAPE = re.compile(r"(?<![\w-])(?:sk-[\w-]{20,}|(?:hf|gsk)_[A-Za-z0-9]{30,}|AIza[\w-]{35})")
_LABELLED = (  # the group is the label, and the rest is the credential
    re.compile(rf"({_NAME}=|[?&,] *key=|(?<![\w-])--(?:token|{SECRET})[= ])[^\s,]+", re.I),
    re.compile(rf"""({_NAME}\\*['"]\s*:\s*\\*['"])[^'"\\]+""", re.I),  # in JSON text, however often it was quoted
    re.compile(r"(\bBearer )[\w.~+/=-]{12,}"),
)


def is_secret(name: object, value: object) -> bool:
    """Only text is a credential, so a count or a weight under a name such as `leak_secret` is none."""
    return isinstance(value, str) and bool(value) and bool(re.fullmatch(_NAME, str(name), re.I))


def without_secrets(text: str) -> str:
    """A credential is known by its label, by its shape, or as the value of a variable such as `HOST_API_KEY`."""
    for name, value in os.environ.items():
        if _KEY_VARIABLE.search(name) and len(value.strip()) >= SHORTEST_KEY:
            text = text.replace(value.strip(), REDACTED)
    text = _KEY_SHAPE.sub(REDACTED, _USER.sub("", text))
    for pattern in _LABELLED:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def is_endpoint(name: str) -> bool:
    """Whether a policy's name is a URL. So is one without its scheme, which then gets the message about URLs."""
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
