"""Every parameter of a run, and how a profile's defaults and the given values make a configuration."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from agentlab.errors import InputError, RunError, unknown
from agentlab.experiments.profiles import ON_FULL, ON_SCREEN, PROFILES, SHORT
from agentlab.tasks import load_suite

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


class Config(BaseModel):
    """A resolved configuration. The defaults are the `laptop` profile; docs/parameters.md explains each field."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    profile: str = "laptop"
    seed: Seed = 0
    sft_seed: Seed | None = None
    suite: str = "core"
    only_templates: tuple[str, ...] = ()

    interface: Literal["tools", "gui"] = "tools"
    team: Literal["single", "planning", "reflecting"] = "single"
    precedents: Literal["none", "text", "vectors"] = "none"
    batched_actions: bool = False
    absent_roles: tuple[str, ...] = ()
    sft_roles: tuple[str, ...] = ()
    rl_roles: tuple[str, ...] = ()

    skills: bool = False
    memory: bool = False
    mixed_contexts: bool = False

    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    call_format: Literal["compact", "native"] = "compact"
    list_tools: bool = False
    lora_rank: Annotated[int, Field(ge=0)] = 16
    frozen_layers: Annotated[float, Field(ge=0, lt=1)] = 0.35
    optimizer: Literal["adamw", "muon"] = "adamw"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    gradient_checkpointing: bool = False
    pack_tokens: Count = 1024

    max_turns: Count = 24
    max_reply_tokens: Count = 40
    max_episode_tokens: Count = 256
    batch_episodes: Count = 64

    demonstrations: Annotated[int, Field(ge=0)] = 600
    teacher: str | None = None
    trajectories: str | None = None
    wordiness: Share = 0.5
    mistake_rate: Share = 0.1
    masking: Literal["masked", "unmasked", "dropped", "random"] = "masked"
    interleave: bool = False
    thin: bool = False
    sft_steps: Count = 150
    sft_batch: Count = 4
    sft_accumulation: Count = 1
    sft_learning_rate: Positive = 2.5e-3

    estimator: Literal["care", "vanilla", "relative"] = "care"
    calibrate: bool = True
    p_low: Share = 0.25
    p_high: Share = 0.8
    lambda_progress: NonNegative = 0.3
    lambda_efficiency: NonNegative = 0.1
    format_penalty: NonNegative = 0.5
    replay: bool = True
    judge: str | None = None
    rl_tasks: Count | None = None
    rl_steps: Count = 20
    groups: Count = 5
    group_size: Annotated[int, Field(ge=2)] = 8
    rl_learning_rate: Positive = 2.5e-4
    curriculum: bool = False
    control_every: Annotated[int, Field(ge=0)] = 0
    control_episodes: Count = 40
    controller: str | None = None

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

    split: Literal["dev", "test", "novel"] = "test"
    eval_episodes: Count = 240
    held_out_episodes: Annotated[int, Field(ge=0)] = 40
    temperature: NonNegative = 1.0
    earlier_stages: tuple[Literal["base", "sft"], ...] = ("base", "sft")
    report_to: tuple[str, ...] = ()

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
        if not self.demonstrations and (self.teacher or not self.trajectories):
            raise ValueError(
                f"demonstrations must be 1 or more {'with a teacher' if self.teacher else 'without trajectories'}"
            )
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


def from_variables(variables: Mapping[str, Any], own: Sequence[str] = ()) -> Config:
    """The configuration that a notebook's variables give. papermill lets a misspelt name pass, so it is caught here."""
    known = [*Config.model_fields, "out", "cache", "arm", *own]
    for name, value in variables.items():
        plain = isinstance(value, str | int | float) and not name.startswith("_")
        if plain and name not in known and difflib.get_close_matches(name.lower(), known, cutoff=0.8):
            raise unknown("parameter", name, known)
    return resolve(**{name: variables[name] for name in Config.model_fields if name in variables})


def resolve(profile: str = "laptop", **parameters: Any) -> Config:
    """A profile's defaults under the given parameters. `None` leaves a parameter at the profile's value."""
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    for name in parameters.keys() - Config.model_fields.keys():
        raise unknown("parameter", name, Config.model_fields)
    given = {name: value for name, value in parameters.items() if value is not None}
    defaults = PROFILES[profile]
    if given.get("interface", "tools" if given.get("team", "single") == "single" else "gui") == "gui":
        short = profile != "gpu" and given.get("suite", "core") in ("core", "rough")
        defaults = {**defaults, **ON_SCREEN[profile], "interface": "gui", "only_templates": SHORT if short else ()}
    if given.get("suite") in ("full", "full@1"):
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
    defaults = dict(resolve(config.profile, **{name: getattr(config, name) for name in steering}))
    defaults |= {"profile": None, **steering}
    return {name: value for name, value in config if value != defaults[name]}
