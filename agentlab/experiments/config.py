"""Every parameter of a run, and how a profile's defaults and the given values make a configuration."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    field_validator,
    model_validator,
)

from agentlab.errors import InputError, RunError, unknown
from agentlab.experiments.fingerprint import input_fingerprint
from agentlab.experiments.profiles import ON_FULL, ON_SCREEN, PROFILES, SHORT
from agentlab.inputs import in_project
from agentlab.planner.endpoint.naming import refuse_secrets
from agentlab.planner.loading import SCRIPTED
from agentlab.tasks.loading import BUILT_IN, FULL_NAMES, load_function, load_suite
from agentlab.training.curation import MASKINGS

TINY_SHAPE = re.compile(r"tiny(?:-([1-9]\d{1,3})x([1-9]\d?))?")  # `tiny-48x2` is 48 wide and has 2 layers
TEAM_ROLES = {
    "single": (),
    "planning": ("planner", "actor", "memory"),
    "reflecting": ("manager", "worker", "reflector", "notetaker"),
}

Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]


def listed(value: str | float | Iterable[Any] | None) -> list[Any]:
    """A list parameter, which on a command line is text with commas, one value or `none`.

    An endpoint's `,option=value` stays with its name.
    """
    if isinstance(value, str):
        return [word for word in map(str.strip, re.split(r",(?!\s*[\w-]+\s*=)", value)) if word not in ("", "none")]
    return [] if value is None else list(value) if isinstance(value, Iterable) else [value]


class Method(str):
    """A parameter's value that names a function of the user's, as `module:function`."""

    given: Callable[..., Any] | None = None

    @property
    def function(self) -> Callable[..., Any]:
        """One that is only named in a notebook's cells is looked up at each use, as its cell may come later."""
        return self.given or load_function(self, "the function")


def _method(what: str, known: Sequence[str]) -> Any:
    """The type of a parameter that takes one of `known`, `module:function` or a function."""

    def read(value: Any) -> str:
        if callable(value):
            named = getattr(value, "func", value)
            method = Method(f"{named.__module__}:{getattr(named, '__name__', type(named).__name__)}")
            method.given = value
            return method
        if isinstance(value, Method) or value in known:
            return value
        if not isinstance(value, str) or ":" not in value:
            raise unknown(what, value, [*known, "module:function"])
        method = Method(value)
        method.given = None if value.startswith("__main__:") else load_function(value, what)
        return method

    return Annotated[str, PlainValidator(read), PlainSerializer(lambda value: str.__str__(value), return_type=str)]


ESTIMATORS = ("care", "vanilla", "relative")
if TYPE_CHECKING:
    Estimator = str
    Masking = str
    Rule = str
else:
    Estimator, Masking, Rule = _method("estimator", ESTIMATORS), _method("masking", MASKINGS), _method("rule", ())


class Part(BaseModel):
    """Parameters that act together. A stage's cache key holds whole parts, so a new parameter is in it at once."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Setting(Part):
    """The tasks and the harness."""

    suite: str = "core"
    only_templates: tuple[str, ...] = ()
    interface: Literal["tools", "gui"] = "tools"
    team: Literal["single", "planning", "reflecting"] = "single"
    precedents: Literal["none", "text", "vectors"] = "none"
    max_turns: Count = 24
    max_reply_tokens: Count = 40
    max_episode_tokens: Count = 256
    sft_seed: Seed | None = None


class Context(Part):
    """What the harness supplies unasked."""

    skills: bool = False
    memory: bool = False


class Model(Part):
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    call_format: Literal["compact", "native"] = "compact"
    list_tools: bool = False
    precision: Literal["auto", "float32", "bfloat16"] = "auto"


class Data(Part):
    demonstrations: Annotated[int, Field(ge=0)] = 600
    teacher: str | None = None
    attempts: Count = 1
    trajectories: str | None = None
    wordiness: Share = 0.5
    mistake_rate: Share = 0.1
    batched_actions: bool = False
    mixed_contexts: bool = False


class Sft(Part):
    lora_rank: Annotated[int, Field(ge=0)] = 16
    frozen_layers: Annotated[float, Field(ge=0, lt=1)] = 0.35
    optimizer: Literal["adamw", "muon"] = "adamw"
    masking: Masking = "masked"
    interleave: bool = False
    thin: bool = False
    sft_roles: tuple[str, ...] = ()
    sft_steps: Annotated[int, Field(ge=0)] = 150
    sft_batch: Count = 4
    sft_accumulation: Count = 1
    sft_learning_rate: Positive = 2.5e-3


class Rl(Part):
    estimator: Estimator = "care"
    calibrate: bool = True
    p_low: Share = 0.25
    p_high: Share = 0.8
    lambda_progress: NonNegative = 0.3
    lambda_efficiency: NonNegative = 0.1
    format_penalty: NonNegative = 0.5
    replay: bool = True
    judge: str | None = None
    rl_roles: tuple[str, ...] = ()
    rl_tasks: Count | None = None
    rl_steps: Count = 20
    groups: Count = 5
    group_size: Annotated[int, Field(ge=2)] = 8
    rl_learning_rate: Positive = 2.5e-4
    rl_masking: Rule | None = None
    beta: NonNegative = 0.0
    loss_type: Literal["grpo", "sapo", "bnpo", "dapo", "cispo", "dr_grpo"] = "grpo"
    epsilon: Positive = 0.2
    epsilon_high: Positive = 0.28
    num_iterations: Count = 1
    curriculum: bool = False
    control_every: Annotated[int, Field(ge=0)] = 0
    control_episodes: Count = 40
    controller: str | None = None


class Rounds(Part):
    rounds: Count = 4
    review: Literal["person", "not_worse", "approve_all"] = "person"
    dev_episodes: Count = 120
    new_tasks: Count = 60
    new_rollouts: Annotated[int, Field(ge=2)] = 4
    round_sft_steps: Count = 40
    edits: Count = 3
    instruction_steps: Annotated[int, Field(ge=0)] = 100
    diagnoser: str | None = None
    constructor: str | None = None
    curator: str | None = None
    editor: str | None = None


class Evaluation(Part):
    split: Literal["dev", "test", "novel"] = "test"
    eval_episodes: Count = 240
    held_out_episodes: Annotated[int, Field(ge=0)] = 40
    temperature: NonNegative = 1.0
    absent_roles: tuple[str, ...] = ()


class Incidental(Part):
    """These change a model or an episode by rounding at most. They are in no key, so a run resumes under others."""

    profile: str = "laptop"
    batch_episodes: Count = 64
    pack_tokens: Count = 1024
    gradient_checkpointing: bool = False
    earlier_stages: tuple[Literal["base", "sft"], ...] = ("base", "sft")
    report_to: tuple[str, ...] = ()


class Config(Incidental, Evaluation, Rounds, Rl, Sft, Data, Model, Context, Setting):
    """A resolved configuration. The defaults are the `laptop` profile; docs/parameters.md explains each field."""

    seed: Seed = 0

    @field_validator(
        "only_templates", "absent_roles", "sft_roles", "rl_roles", "earlier_stages", "report_to", mode="before"
    )
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return listed(value.replace(" ", ",")) if isinstance(value, str) else value

    @field_validator("trajectories", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, Path) else value

    @model_validator(mode="after")
    def _something_to_learn_from(self) -> Self:
        if self.sft_steps and not self.demonstrations and (self.teacher or not self.trajectories):
            raise ValueError(
                f"demonstrations must be 1 or more {'with a teacher' if self.teacher else 'without trajectories'}"
            )
        return self

    @model_validator(mode="after")
    def _teacher_that_knows_something(self) -> Self:
        if self.teacher and TINY_SHAPE.fullmatch(self.teacher):
            raise ValueError(f"the teacher {self.teacher!r} would have random weights; name a trained model's folder")
        return self

    @model_validator(mode="after")
    def _ordered_thresholds(self) -> Self:
        if not self.p_low < self.p_high < 1:
            raise ValueError(f"p_low ({self.p_low}) must be below p_high ({self.p_high}), and p_high below 1")
        if self.rl_tasks and self.rl_tasks < self.groups:
            raise ValueError(f"rl_tasks ({self.rl_tasks}) must be at least groups ({self.groups})")
        return self

    @model_validator(mode="after")
    def _something_to_control(self) -> Self:
        if self.controller and not self.control_every:
            raise ValueError("a controller needs control_every, the number of steps between its decisions")
        if self.control_every >= self.rl_steps:
            raise ValueError(f"control_every ({self.control_every}) must be below rl_steps ({self.rl_steps})")
        if self.control_every and self.estimator != "care":
            raise ValueError(f"control_every is for the estimator 'care', and not for {self.estimator!r}")
        return self

    @model_validator(mode="after")
    def _possible_team(self) -> Self:
        roles = TEAM_ROLES[self.team]
        if self.interface == "tools" and (roles or self.batched_actions):
            raise ValueError(f"{'a team needs' if roles else 'batched_actions needs'} the interface 'gui'")
        if roles and (self.skills or self.memory or self.mixed_contexts):
            raise ValueError("skills, memory and mixed_contexts are for a single agent, and not for a team")
        if self.precedents != "none" and self.team != "planning":
            raise ValueError("precedents need the team 'planning', whose memory manager recalls them")
        for name, allowed in (("sft_roles", roles), ("rl_roles", roles), ("absent_roles", roles[2:])):
            for role in set(getattr(self, name)) - set(allowed):
                choice = ", ".join(allowed) or "none"
                raise ValueError(f"{name} holds {role!r}, but for the team {self.team!r} it may hold {choice}")
        return self


Parts = Sequence[type[Part] | str]
FREE_TEXT = [name for name, field in Config.model_fields.items() if field.annotation in (str, str | None)]
BEFORE_RL: Parts = (Setting, Context, Model, Data, Sft)


def names(*parts: type[Part] | str) -> list[str]:
    """Of the parameters in these parts. A name stands for itself."""
    return [name for part in parts for name in ([part] if isinstance(part, str) else part.model_fields)]


def named_files(config: Config) -> dict[str, str]:
    """The fingerprint for each parameter of free text that names a file or a folder, as a model in any role may."""
    texts = {name: text for name in FREE_TEXT if (text := getattr(config, name)) and not _is_built_in(text)}
    return {name: found for name, text in texts.items() if (found := input_fingerprint(text))}


def _is_built_in(text: str) -> bool:
    """Then it means that, even beside a folder of its name."""
    return text in (*PROFILES, *BUILT_IN, *SCRIPTED, *ESTIMATORS, *MASKINGS) or bool(TINY_SHAPE.fullmatch(text))


def idle(config: Config) -> dict[str, str]:
    """The parameters that others have switched off, each with what it needs in order to act."""
    c = config
    needs = (
        ("calibrate", "the estimator 'care'", c.estimator == "care"),
        ("p_low p_high lambda_progress lambda_efficiency", "the estimator 'care'", c.estimator not in ESTIMATORS[1:]),
        ("attempts", "a teacher", c.teacher),
        ("teacher attempts wordiness mistake_rate masking interleave thin sft_roles", "sft_steps", c.sft_steps),
        ("demonstrations trajectories sft_batch sft_accumulation sft_learning_rate", "sft_steps", c.sft_steps),
        ("format_penalty replay", "the estimator 'relative'", c.estimator == "relative"),
        ("control_episodes", "control_every", c.control_every),
        ("frozen_layers", "a lora_rank above 0", c.lora_rank),
        ("wordiness mixed_contexts", "demonstrations", c.demonstrations),
        ("mistake_rate batched_actions", "demonstrations without a teacher", c.demonstrations and not c.teacher),
    )
    return {name: need for words, need, met in needs if not met for name in words.split()}


def resolve(profile: str = "laptop", **parameters: Any) -> Config:
    """A profile's defaults under the given parameters. `None` leaves a parameter at the profile's value."""
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    for name in parameters.keys() - Config.model_fields.keys():
        raise unknown("parameter", name, Config.model_fields)
    given = {name: value for name, value in parameters.items() if value is not None}
    for name, value in given.items():
        refuse_secrets(value, f"parameter {name}")
    texts = {name: text for name in FREE_TEXT if type(text := given.get(name)) is str and not _is_built_in(text)}
    given |= {name: in_project(text) for name, text in texts.items()}
    defaults = PROFILES[profile]
    if str(given.get("sft_steps")) == "0":  # a model that has seen no demonstration can only be told its tools
        defaults = {**defaults, "list_tools": True}
    if given.get("interface", "tools" if given.get("team", "single") == "single" else "gui") == "gui":
        short = profile != "gpu" and given.get("suite", "core") in ("core", "rough")
        defaults = {**defaults, **ON_SCREEN[profile], "interface": "gui", "only_templates": SHORT if short else ()}
    if given.get("suite") in FULL_NAMES:
        defaults = {**defaults, **ON_FULL[profile], "mixed_contexts": True}
    defaults = {**defaults, **_budgets(given.get("suite", "core"), defaults)}
    if given.get("trajectories") and not given.get("teacher"):
        defaults = {**defaults, "demonstrations": 0}
    try:
        return Config(**{**defaults, **given, "profile": profile})
    except ValidationError as error:
        first = error.errors()[0]
        place = f"parameter {first['loc'][0]} = {first['input']!r}: " if first["loc"] else ""
        raise InputError(place + first["msg"].removeprefix("Value error, ")) from None


def _budgets(suite: Any, defaults: Mapping[str, Any]) -> dict[str, int]:
    """The suite's own, where they are larger. A suite that cannot be loaded is reported by what needs it."""
    try:
        wanted = load_suite(suite).budgets
    except (InputError, RunError):
        return {}
    fields = Config.model_fields
    return {name: max(n, defaults.get(name, fields[name].default)) for name, n in wanted.items() if name in fields}


def chosen(config: Config) -> dict[str, Any]:
    """The parameters from which `resolve` gives this configuration again."""
    steering = {
        "interface": "tools",
        "suite": "core",
        "teacher": None,
        "trajectories": None,
    }  # they move other defaults
    moved = {name: getattr(config, name) for name in steering} | ({} if config.sft_steps else {"sft_steps": 0})
    defaults = dict(resolve(config.profile, **moved))
    defaults |= {"profile": None, **steering} | ({} if config.sft_steps else {"sft_steps": None})
    return {name: value for name, value in config if value != defaults[name]}
