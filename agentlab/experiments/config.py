"""Every parameter of a run, and the profiles that give them defaults."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from agentlab.errors import InputError, RunError, unknown
from agentlab.tasks import load_suite

TINY = "tiny"  # as a model's name: random weights and a tokenizer made for the suite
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


_FROM_SCRATCH = {
    "model": TINY,
    "lora_rank": 0,
    "optimizer": "muon",
    "precision": "float32",
    "pack_tokens": 4096,
    "batch_episodes": 128,
    "sft_learning_rate": 4e-3,
    "rl_learning_rate": 3e-4,
}
PROFILES: dict[str, dict[str, Any]] = {
    "smoke": {
        **_FROM_SCRATCH,
        "demonstrations": 200,
        "sft_steps": 60,
        "sft_batch": 8,
        "rl_steps": 2,
        "groups": 3,
        "eval_episodes": 20,
        "held_out_episodes": 4,
    },
    "tiny": {
        **_FROM_SCRATCH,
        "demonstrations": 12_000,
        "sft_steps": 750,
        "sft_batch": 16,
        "interleave": True,
        "rl_steps": 50,
        "groups": 10,
        "eval_episodes": 200,
    },
    "laptop": {},
    "gpu": {
        "model": "Qwen/Qwen3-4B-Instruct-2507",
        "call_format": "native",
        "list_tools": True,
        "frozen_layers": 0.0,
        "gradient_checkpointing": True,
        "pack_tokens": 4096,
        "max_reply_tokens": 128,
        "max_episode_tokens": 1024,
        "batch_episodes": 64,
        "demonstrations": 800,
        "sft_steps": 50,
        "sft_batch": 16,
        "sft_learning_rate": 2e-4,
        "rl_steps": 100,
        "groups": 16,
        "rl_learning_rate": 2e-5,
        "eval_episodes": 1000,
        "held_out_episodes": 200,
    },
}

# Templates of `core` that take few moves on the screen. The last carries a fact from one app to another.
SHORT = ("ask_number", "switch_setting", "set_alarm", "alarm_for_event")
_SHORT_TASKS = {
    "max_turns": 14,
    "max_reply_tokens": 64,
    "max_episode_tokens": 512,
    "mistake_rate": 0.0,
    "interleave": False,
    "held_out_episodes": 0,
    "earlier_stages": ("sft",),
}
# What each profile changes for work on the screen, where every turn holds a screen's text.
ON_SCREEN: dict[str, dict[str, Any]] = {
    "smoke": {**_SHORT_TASKS, "demonstrations": 24, "sft_steps": 4, "eval_episodes": 6, "rl_steps": 1, "groups": 2},
    "tiny": {
        **_SHORT_TASKS,
        "model": "tiny-48x3",
        "thin": True,
        "demonstrations": 1000,
        "sft_steps": 280,
        "rl_steps": 20,
        "groups": 6,
        "group_size": 6,
        "eval_episodes": 120,
    },
    "laptop": {**_SHORT_TASKS, "demonstrations": 120, "sft_steps": 50, "eval_episodes": 30},
    "gpu": {"max_turns": 100, "max_reply_tokens": 256, "max_episode_tokens": 4096, "sft_steps": 600},
}
# What each profile changes for the suite `full`, which has five times the templates of `core`.
ON_FULL: dict[str, dict[str, Any]] = {
    "smoke": {"demonstrations": 100, "sft_steps": 4, "eval_episodes": 93, "held_out_episodes": 31},
    "tiny": {"eval_episodes": 186, "held_out_episodes": 62},
    "laptop": {"demonstrations": 2000, "sft_steps": 500, "eval_episodes": 186, "held_out_episodes": 62},
    "gpu": {"demonstrations": 4000, "sft_steps": 250, "eval_episodes": 930, "held_out_episodes": 310},
}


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
