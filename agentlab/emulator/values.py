"""The argument types that apps share, and how they search and list records."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from agentlab.emulator.tools import ToolError

DayName = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
DAYS: tuple[str, ...] = get_args(DayName)


def _time(text: str) -> str:
    match = re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", text.strip())
    if not match:
        raise ValueError("should be like 7:30")
    return f"{int(match[1])}:{match[2]}"


def _number(text: str) -> str:
    digits = re.sub(r"[ ()-]", "", text)
    if not re.fullmatch(r"\+?[0-9]{3,15}", digits):
        raise ValueError("should be digits")
    return digits


def _text(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text.strip()


def _title(value: Any) -> Any:
    return value.strip().title() if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _id(value: Any) -> Any:
    if isinstance(value, bool):  # or true would name record 1
        raise ValueError("should be a valid integer")
    return value.lstrip("#") if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)
Day = Annotated[DayName, BeforeValidator(_title)]
Time = Annotated[str, AfterValidator(_time), Field(description="24-hour time, such as 7:30")]
Number = Annotated[str, AfterValidator(_number), Field(description="a phone number")]
Text = Annotated[str, AfterValidator(_text)]
Id = Annotated[int, BeforeValidator(_id)]
Percent = Annotated[int, Field(ge=0, le=100)]


def words(text: str) -> list[str]:
    """Text without its letter case and punctuation. Times, decimals and contractions stay whole."""
    return re.findall(r"\w+(?:[:.']\w+)*", text.casefold())


def mentions(text: str, query: str) -> bool:
    """Whether the query's words stand in the text, together and in order."""
    wanted = " ".join(words(query))
    return bool(wanted) and f" {wanted} " in f" {' '.join(words(text))} "


def listing(lines: Iterable[str]) -> str:
    return "; ".join(lines) or "none"


def found(lines: Iterable[str], what: str) -> str:
    if text := "; ".join(lines):
        return text
    raise ToolError("not_found", f"no {what}")
