"""BFCL's question files, the allowed answers in `possible_answer` beside them, and whether calls answer a question.

Verdicts follow the leaderboard's rules, including the odd ones. A reason names functions and arguments, and never a
value, so that results can be published without BFCL's text.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, Field, ValidationError

from agentlab.episode import Action, ToolSpec
from agentlab.errors import InputError
from agentlab.experiments.fingerprint import fingerprint
from agentlab.files import MAX_DEPTH, json_records, too_deep

ANSWERS = "possible_answer"
ID = re.compile(r"([a-z]\w*?)_\d[\d-]*", re.I)
UNSUPPORTED = re.compile("java|multi_turn|memory|web_search|format_sensitivity|exec|rest|sql")
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
LOOSELY = str.maketrans("'", '"', " ,./-_*^")
# From the worst fault to the slightest.
FAULTS = ("wrong_function", "missing_argument", "unexpected_argument", "wrong_type", "wrong_value")

Allowed = dict[str, list[Any]]  # the values that each argument may have; "" means that it may be left out


class _Said(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class _Parameters(BaseModel):
    properties: dict[str, dict[str, Any]] = {}
    required: list[str] = []


class _Function(BaseModel):
    name: str
    description: str = ""
    parameters: _Parameters


class _Asked(BaseModel):
    question: Annotated[list[Annotated[list[_Said], Field(min_length=1)]], Field(min_length=1, max_length=1)]
    function: list[_Function]


class _Answered(BaseModel):
    ground_truth: Annotated[list[Annotated[dict[str, Allowed], Field(min_length=1, max_length=1)]], Field(min_length=1)]


Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Question:
    id: str
    category: str
    messages: tuple[tuple[str, str], ...]  # role and text
    tools: tuple[ToolSpec, ...]  # with BFCL's types turned into JSON Schema's
    expected: tuple[tuple[str, Allowed], ...]  # empty where it only matters whether there is a call
    key: int  # a hash of all the above, so that runs pair and resume only on the very same question
    tuples: frozenset[tuple[str, str]]  # the functions' arguments that may be a tuple as well as a list


def read_questions(paths: Iterable[str | Path]) -> list[Question]:
    """The questions of these files. A folder stands for its `BFCL*` files of the categories that can be scored."""
    found: dict[str, Question] = {}
    for file in (file for path in paths for file in _files(Path(path).expanduser())):
        for place, question in _read(file):
            if found.setdefault(question.id, question) is not question:
                raise InputError(f"{place}: the question {question.id} was given before")
    if not found:
        raise InputError("give at least one file of BFCL questions")
    return list(found.values())


def sample(questions: list[Question], limit: int | None, seed: int) -> list[Question]:
    """Drawn by id, so a larger sample holds the smaller one, whatever the order of the files."""
    if limit is not None and limit < 1:
        raise InputError(f"limit must be 1 or more, not {limit}")
    chosen = set(sorted((q.id for q in questions), key=lambda name: fingerprint([seed, name]))[:limit])
    return [question for question in questions if question.id in chosen]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [file for file in sorted(path.glob("BFCL*.json*")) if not UNSUPPORTED.search(file.name)]
    if not files:
        raise InputError(f"{path}: holds no single-turn BFCL file, such as BFCL_v4_simple_python.json")
    return files


def _read(path: Path) -> Iterator[tuple[str, Question]]:
    answers: dict[str, tuple[str, Any]] | None = None
    beside = path.parent / ANSWERS / path.name
    for place, name, record in _records(path):
        if not (match := ID.fullmatch(name)):
            raise InputError(f"{place}: the id {name[:60]!r} must be a category and a number, such as multiple_7")
        if UNSUPPORTED.search(category := match[1].lower()):
            raise InputError(f"{place}: {category} cannot be scored; only the single-turn Python categories can")
        if "ground_truth" in record and "question" not in record:
            raise InputError(f"{place}: holds answers; give the file of questions, in the folder above {ANSWERS}")
        asked, expected = _valid(_Asked, record, place), []
        if not category.endswith("relevance"):
            if answers is None and not beside.is_file():
                raise InputError(f"{path}: its answers must be in {beside}")
            answers = answers or {name: (where, answer) for where, name, answer in _records(beside)}
            if name not in answers:
                raise InputError(f"{place}: {beside} has no answer for {name}")
            where, answer = answers[name]
            expected = [next(iter(call.items())) for call in _valid(_Answered, answer, where).ground_truth]
        tools = tuple(
            ToolSpec(function.name, function.description, _schema(written["parameters"]))
            for function, written in zip(asked.function, record["function"], strict=True)
        )
        if len(tools) == 1:  # the leaderboard then goes by the function's name, which a few answers misspell
            expected = [(tools[0].name, allowed) for _, allowed in expected]
        if missing := [wanted for wanted, _ in expected if wanted not in {tool.name for tool in tools}]:
            raise InputError(f"{place}: the answer calls {missing[0]}, which the question does not offer")
        messages = tuple((said.role, said.content) for said in asked.question[0])
        key = fingerprint([name, messages, [vars(tool) for tool in tools], expected])
        tuples = frozenset(
            (function.name, argument)
            for function in asked.function
            for argument, schema in function.parameters.properties.items()
            if schema.get("type") == "tuple"
        )
        yield place, Question(name, category, messages, tools, tuple(expected), int(key[:9], 16), tuples)


def _records(path: Path) -> list[tuple[str, str, dict[str, Any]]]:
    records = []
    for line, value, problem in json_records(path):
        place = f"{path}, line {line}"
        if problem or too_deep(value):
            raise InputError(f"{place}: {problem or f'nested more than {MAX_DEPTH} deep'}")
        if not isinstance(value, dict) or not isinstance(value.get("id"), str):
            raise InputError(f"{place}: not a BFCL record, which is an object with an id")
        records.append((place, value["id"].strip(), value))
    if not records:
        raise InputError(f"{path}: is empty")
    return records


def _valid(model: type[Model], record: Any, place: str) -> Model:
    try:
        return model.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{place}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    changed = dict(schema)
    if isinstance(kind := schema.get("type"), str):
        changed["type"] = JSON_TYPES.get(kind, kind)
    if "items" in schema:
        changed["items"] = _schema(schema["items"])
    if isinstance(schema.get("properties"), dict):
        changed["properties"] = {name: _schema(each) for name, each in schema["properties"].items()}
    return changed


class Judgement(NamedTuple):
    verdict: str
    reason: str


CORRECT = Judgement("correct", "matches an allowed answer")


def judge(question: Question, calls: Sequence[Action]) -> Judgement:
    if question.category.endswith("irrelevance"):
        return Judgement("needless_call", "no function fits") if calls else Judgement("correct", "rightly made no call")
    if not calls:
        return Judgement("no_call", "the reply holds no call")
    if not question.expected:
        return Judgement("correct", "made a call")
    if len(calls) != len(question.expected):
        return Judgement("wrong_count", f"calls: {len(calls)} made, {len(question.expected)} expected")
    free = list(calls)
    for name, allowed in question.expected:  # each takes the first call that fits it, in any order
        tool = next(tool for tool in question.tools if tool.name == name)
        found = [_judge_call(call, tool, allowed, question.tuples) for call in free]
        if CORRECT not in found:
            return max(found, key=lambda judgement: FAULTS.index(judgement.verdict))
        del free[found.index(CORRECT)]
    return CORRECT


def _judge_call(call: Action, tool: ToolSpec, allowed: Allowed, tuples: frozenset[tuple[str, str]]) -> Judgement:
    if call.name != tool.name:
        return Judgement("wrong_function", f"{tool.name} was not called")
    needed = [*tool.parameters.get("required", ()), *(name for name, options in allowed.items() if "" not in options)]
    if missing := [name for name in needed if name not in call.arguments]:
        return Judgement("missing_argument", f"{tool.name} needs {missing[0]}")
    schemas = tool.parameters.get("properties", {})
    for name, value in call.arguments.items():
        if name not in schemas or name not in allowed:
            shown = name if name in schemas else "an argument that it does not have"
            return Judgement("unexpected_argument", f"{tool.name} was given {shown}")
        value = list(value) if isinstance(value, tuple) and (tool.name, name) in tuples else value
        if fault := _fault(value, schemas[name], allowed[name]):
            return Judgement(fault, f"{name} of {tool.name} has the {fault.replace('_', ' ')}")
    return CORRECT


def _fault(value: Any, schema: dict[str, Any], options: list[Any]) -> str | None:
    kind, answered = _declared(schema), _answered(options)
    item = _declared(schema.get("items")) if kind is list else None
    if kind is float and type(value) is int and abs(value) < 1e308:
        value = float(value)
    if (given := type(value)) is not kind:
        typed = given is answered
    else:
        typed = item is None or any(
            not isinstance(option, list) or all(type(each) in (item, _answered(option)) for each in value)
            for option in options
        )
    if not typed:
        return "wrong_type"
    if answered not in (None, kind):  # the answer names a variable, or departs from the schema, and must be met exactly
        fits = value in options
    elif kind is dict:
        fits = any(_has_fields(value, option) for option in options)
    elif kind is list:
        same = _has_fields if item is dict else _same
        lists = [option for option in options if isinstance(option, list | str)]  # so "" allows an empty list
        fits = any(len(value) == len(option) and all(map(same, value, option)) for option in lists)
    else:
        fits = any(_same(value, option) for option in options)
    return None if fits else "wrong_value"


def _declared(schema: Any) -> type | None:
    return TYPES.get(str(schema.get("type"))) if isinstance(schema, dict) else None


def _answered(options: list[Any]) -> type | None:
    return next((type(option) for option in options if option != ""), None)


def _same(value: Any, option: Any) -> bool:
    """Text is compared loosely, but not inside a list or an object that is itself compared whole."""
    if isinstance(value, str) and isinstance(option, str):
        return value.translate(LOOSELY).lower() == option.translate(LOOSELY).lower()
    return value == option


def _has_fields(value: Any, allowed: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(allowed, dict) or not value.keys() <= allowed.keys():
        return False
    listed = {key: options if isinstance(options, list | str) else [options] for key, options in allowed.items()}
    return all(
        any(_same(value[key], option) for option in options) if key in value else "" in options
        for key, options in listed.items()
    )
