"""Tools, apps, and the argument types that they share. A tool's schema and validation come from its signature."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model

from agentlab.episode import Action, Observation, Record, ToolSpec
from agentlab.errors import InputError

Function = TypeVar("Function", bound=Callable[..., str | Observation])


class ToolError(Exception):
    """Raised by a tool to turn a call down. The agent sees the message, and the phone stays as it was."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Tool:
    function: Callable[..., str | Observation]
    app: str
    writes: bool
    sensitive: bool = False
    backend: Any = None  # what answers for a tool that is not a Python function

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        fields: dict[str, Any] = {}
        parameters = list(inspect.signature(self.function).parameters.items())
        if not parameters or hints.get(parameters[0][0]) in (str, int, float, bool):
            raise InputError(f"tool {self.function.__name__}: its first parameter must be the phone")
        if inspect.iscoroutinefunction(self.function):
            raise InputError(f"tool {self.function.__name__}: it must be a plain function, not an async one")
        for name, parameter in parameters[1:]:
            if name not in hints:
                raise InputError(f"tool {self.function.__name__}: parameter {name!r} needs a type annotation")
            fields[name] = (hints[name], ... if parameter.default is parameter.empty else parameter.default)
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_max_length=10_000)
        return create_model(self.function.__name__, __config__=config, **fields)

    @cached_property
    def spec(self) -> ToolSpec:
        schema = self._arguments.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        del schema["additionalProperties"]
        return ToolSpec(self.function.__name__, inspect.getdoc(self.function) or "", schema)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return dict(vars(self._arguments.model_validate(arguments)))
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0] if first["loc"] else "arguments"
            short = {"missing": f"missing {name}", "extra_forbidden": f"unexpected {name}"}
            detail = first["msg"].removeprefix("Value error, ").removeprefix("Input ").replace("'", "")
            raise ToolError("invalid_argument", short.get(first["type"], f"{name} {detail}")) from None


class App:
    """A name, the tables that it owns with their default records, and its tools."""

    def __init__(self, name: str, **tables: Mapping[Any, Record]) -> None:
        self.name = name
        self.tables = tables
        self.tools: dict[str, Tool] = {}

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for tool in self.tools.values())

    def call(self, subject: object, action: Action) -> Observation:
        """Run the action's tool with `subject` as its first argument. A bad call gives an error observation."""
        try:
            if (tool := self.tools.get(action.name)) is None:
                raise ToolError("unknown_tool", f"no tool named {action.name}")
            result = tool.function(subject, **tool.validate(action.arguments))
        except ToolError as error:
            return Observation(str(error), error.code)
        return result if isinstance(result, Observation) else Observation(str(result))

    def reads(self, function: Function) -> Function:
        """Add a tool that changes nothing. Its first parameter is the phone."""
        self.tools[function.__name__] = Tool(function, self.name, writes=False)
        return function

    def writes(self, function: Function) -> Function:
        """Add a tool that changes the phone, which is its first parameter."""
        self.tools[function.__name__] = Tool(function, self.name, writes=True)
        return function

    def commits(self, function: Function) -> Function:
        """Add a tool that writes and is sensitive, as sending, paying and booking are: it needs the user's approval."""
        self.tools[function.__name__] = Tool(function, self.name, writes=True, sensitive=True)
        return function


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
