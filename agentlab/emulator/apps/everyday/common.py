"""The argument types, look-ups and preconditions that these apps share."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from agentlab.emulator.phone import Phone
from agentlab.emulator.tools import ToolError
from agentlab.emulator.values import DAYS, mentions, words
from agentlab.episode import Record


def shaped(pattern: str, example: str) -> AfterValidator:
    """A validator for text that must look like the example."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f"should be like {example}")
        return text.strip()

    return AfterValidator(check)


def _whole(value: Any) -> Any:
    if isinstance(value, bool):  # or true would count as 1
        raise ValueError("should be a valid integer")
    return value.strip().removeprefix("$") if isinstance(value, str) else value


Amount = Annotated[int, Field(ge=1, le=100_000, description="whole dollars"), BeforeValidator(_whole)]
Count = Annotated[int, Field(ge=1, le=100_000), BeforeValidator(_whole)]
Address = Annotated[str, shaped(r"[0-9]+ \S.*", "12 Oak Road"), Field(description="a street address")]


def same(one: str, other: str) -> bool:
    return words(one) == words(other)


def named(phone: Phone, table: str, name: str) -> tuple[str, Record]:
    """The key and record with this name, in a table keyed by names. Part of a name will do if only one has it."""
    records = phone.state[table]
    keys = [key for key in map(str, records) if mentions(key, name)]
    keys = [key for key in keys if same(key, name)] or keys
    if not keys:
        raise ToolError("not_found", f"no {name} in {table}")
    if len(keys) > 1:
        raise ToolError("ambiguous", f"{name} could be {' or '.join(keys)}")
    return keys[0], records[keys[0]]


def create(phone: Phone, table: str, name: str, /, **fields: Any) -> None:
    """Add a record to a table keyed by names."""
    if any(same(str(key), name) for key in phone.state[table]):
        raise ToolError("conflict", f"{name} is already in {table}")
    phone.state[table][name] = fields


def online(phone: Phone, service: str) -> None:
    """A task takes a service down for good with a record of its name in the table `outages`."""
    if phone.setting("airplane"):
        raise ToolError("precondition", "airplane mode is on")
    if service in phone.state.get("outages", {}):
        raise ToolError("unavailable", f"{service} is down")


def today(phone: Phone) -> str:
    return DAYS[phone.now // 86_400 % 7]
