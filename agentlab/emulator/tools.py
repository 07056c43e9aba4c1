"""Tools and apps. A tool's schema and validation both come from its signature."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from agentlab.episode import Observation, Record, ToolSpec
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
