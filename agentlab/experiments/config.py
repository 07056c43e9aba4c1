"""Every parameter of a run, and how a profile's defaults and the given values make a configuration.

The parameters come in parts, and `Config` has them all under flat names. docs/reference.md is made from this file.
"""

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

from agentlab.credentials import refuse_secrets
from agentlab.errors import InputError, RunError, unknown
from agentlab.experiments.fingerprint import input_fingerprint
from agentlab.experiments.profiles import LARGE_WEIGHTS, ON_FULL, ON_SCREEN, PROFILES, SHORT
from agentlab.inputs import in_project
from agentlab.planner.loading import SCRIPTED
from agentlab.tasks.loading import FULL_NAMES, SUITES, load_function, load_suite
from agentlab.tasks.suite import MAX_TASKS, SPLIT_SIZE
from agentlab.training.masking import MASKINGS

TINY_SHAPE = re.compile(r"tiny(?:-([1-9]\d{1,3})x([1-9]\d?))?")  # `tiny-48x2` is 48 wide and has 2 layers
TEAM_ROLES = {
    "single": (),
    "planning": ("planner", "actor", "memory"),
    "reflecting": ("manager", "worker", "reflector", "notetaker"),
}

FRESH_SETS = SPLIT_SIZE // MAX_TASKS - 1  # of evaluation tasks, which have none in common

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

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Setting(Part):
    """The tasks and the harness."""

    suite: str = "core"
    """A built-in one such as `full`, or `module:variable` for your own. Its budgets are the defaults where larger."""
    only_templates: tuple[str, ...] = ()
    """The templates to train and evaluate on. `none` stands for all of them."""
    interface: Literal["tools", "gui"] = "tools"
    """Tool calls, or the screen with its elements shuffled. With a team the default is `gui`."""
    team: Literal["single", "planning", "reflecting"] = "single"
    """Who works the screen."""
    precedents: Literal["none", "text", "vectors"] = "none"
    """What the planning team's memory manager recalls, from up to 200 demonstrations."""
    max_turns: Count = 24
    """Turns in an episode. A task may allow fewer."""
    max_reply_tokens: Count = 40
    """Output tokens in one turn."""
    max_episode_tokens: Count = 256
    """Output tokens over all turns."""
    max_history: Count | None = None
    """Turns in a context. Beyond that the older half leaves, and the latest note stays. By default all stay."""
    sft_seed: Seed | None = None
    """Seeds the cold start alone, so that several RL seeds can share one SFT model. By default it is `seed`."""


class Context(Part):
    """What the harness supplies unasked."""

    skills: bool = False
    """Supply guidance for the task's tools."""
    memory: bool = False
    """Recall the task's records that match the goal."""


class Model(Part):
    """The model that training starts from."""

    model: str = "ibm-granite/granite-4.0-350m"
    """A hub name, a folder, or `tiny` for new weights. `tiny-72x3` is 72 wide and has 3 layers."""
    call_format: Literal["compact", "native"] = "compact"
    """agentlab's short calls, or those of the model's chat template."""
    list_tools: bool = True
    """List the tools, with types and descriptions. A base model of others is always evaluated with the list."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 where the hardware computes in it."""


class Data(Part):
    """What SFT trains on."""

    demonstrations: Annotated[int, Field(ge=0)] = 600
    """How many of the suite's tasks are demonstrated, before curation. With `trajectories` the default is 0."""
    withheld: tuple[str, ...] = ()
    """Templates, or practices such as `checking`, that the cold start is not shown. RL and the loop may find them."""
    teacher: str | None = None
    """A model or endpoint that plays the demonstrations, in place of the reference solutions."""
    attempts: Count = 1
    """Tries that the teacher has for each task, until its checks pass."""
    trajectories: str | None = None
    """A file of your own episodes to train on. Give `demonstrations` too for a mix."""
    wordiness: Share = 0.0
    """The chance that a demonstration gives its reason before a call."""
    mistake_rate: Share = 0.1
    """The demonstrator's chance of a mistake before each step."""
    batched_actions: bool = False
    """On the screen, the demonstrations fill in and send a form in one turn."""
    mixed_contexts: bool = False
    """A quarter of the demonstrations each has skills, memory, both and neither. On for the suite `full`."""


class Sft(Part):
    """The cold start."""

    lora_rank: Annotated[int, Field(ge=0)] = 16
    """0 trains every weight. A `model` that is an adapter keeps its own rank."""
    frozen_layers: Annotated[float, Field(ge=0, lt=1)] = 0.35
    """The share of the layers, from the bottom, that get no adapter."""
    optimizer: Literal["adamw", "muon"] = "muon"
    """Of both SFT and RL."""
    masking: Masking = "masked"
    """What becomes of erroneous turns: `masked`, `observed`, `unmasked`, `dropped`, `random`, or `module:function`."""
    interleave: bool = False
    """Spread each template evenly over the steps, in place of a plain shuffle."""
    thin: bool = False
    """Of n > 50 rows with one reply, keep about 50 (n / 50)^0.25, so that routine turns leave room for the rest."""
    renamed_share: Share = 0.3
    """The share of the batches whose tools are renamed, and their arguments permuted."""
    general_share: Share = 0.1
    """The share of the batches that are single calls on generated tools, which have nothing to do with the phone."""
    sft_roles: tuple[str, ...] = ()
    """The roles whose tokens SFT trains. By default all."""
    sft_steps: Annotated[int, Field(ge=0)] = 96
    """Demonstrations repeat if the steps need more. 0 starts RL from the model as it is, with `list_tools`."""
    sft_batch: Count = 8
    """Rows in a batch."""
    sft_accumulation: Count = 1
    """Batches in a step."""
    sft_learning_rate: Positive = 2.5e-4
    """The peak of its schedule. SmolLM2 has larger weights than most, and on `laptop` gets six times both rates."""


class Rl(Part):
    """GRPO and its advantages."""

    estimator: Estimator = "care"
    """Of the advantages: `care`, `vanilla`, `relative`, or your own `module:function`."""
    calibrate: bool = True
    """Put a floor under the denominator of CARE's efficiency regime."""
    p_low: Share = 0.25
    """Below this success rate of a group, CARE rewards progress."""
    p_high: Share = 0.8
    """From this success rate on, CARE penalises cost."""
    lambda_progress: NonNegative = 0.3
    """The weight of progress."""
    lambda_efficiency: NonNegative = 0.1
    """The weight of cost."""
    format_penalty: NonNegative = 0.5
    """For a malformed reply, under the estimator `relative`."""
    replay: bool = True
    """Under `relative`, put a stored success of the task into a group that has none."""
    judge: str | None = None
    """A model or endpoint whose score is the reward, in place of the verifier's."""
    rl_roles: tuple[str, ...] = ()
    """The roles whose tokens RL trains. The SFT model plays the others. By default all."""
    rl_tasks: Count | None = None
    """The number of tasks, which then come up in turn. By default every task is new."""
    rl_steps: Count = 10
    """In a loop, of each round."""
    groups: Count = 8
    """Tasks in a step."""
    group_size: Annotated[int, Field(ge=2)] = 4
    """Rollouts of each task."""
    rl_learning_rate: Positive = 3e-5
    """The peak of its schedule."""
    rl_masking: Rule | None = None
    """Your own `module:function` that gives the turns which RL leaves out of the loss."""
    beta: NonNegative = 0.0
    """The weight of TRL's KL term."""
    loss_type: Literal["grpo", "sapo", "bnpo", "dapo", "cispo", "dr_grpo"] = "grpo"
    """TRL's loss."""
    epsilon: Positive = 0.2
    """The lower clip range."""
    epsilon_high: Positive = 0.28
    """The upper clip range."""
    num_iterations: Count = 1
    """Updates on each batch of rollouts."""
    curriculum: bool = False
    """Choose each step's tasks by their templates' recent success."""
    control_every: Annotated[int, Field(ge=0)] = 0
    """Steps between the decisions of CARE's controller. 0 is no controller."""
    control_episodes: Count = 40
    """Dev tasks played for each decision."""
    controller: str | None = None
    """A model or endpoint that makes the decisions, in place of the rules."""
    use_vllm: bool = False
    """Sample in vLLM, which TRL starts on the trainer's GPU. This has never run."""
    collectors: Annotated[int, Field(ge=0)] = 0
    """Ray actors that play the rollouts while the trainer updates. With 0 it plays them itself."""
    ahead: Annotated[int, Field(ge=0)] = 1
    """Steps by which collectors may run ahead of the trainer."""
    patience: Positive = 300.0
    """Seconds that a step waits for its next episode from collectors, before it goes on without the rest."""


class Control(Part):
    """The arm `more_sft`."""

    more_sft_rate: Positive = 0.3
    """Its peak learning rate, as a share of SFT's. The whole rate would undo what had settled."""


class Rounds(Part):
    """The loop of notebooks 13 and 14. Nothing else reads these."""

    rounds: Count = 4
    """How many rounds the loop takes."""
    review: Literal["person", "not_worse", "approve_all"] = "person"
    """Who decides on a release: a person, or one of two automatic rules."""
    dev_episodes: Count = 120
    """For each diagnosis, and each test of an edit."""
    new_tasks: Count = 60
    """Tasks constructed in a round."""
    new_rollouts: Annotated[int, Field(ge=2)] = 4
    """Rollouts of each constructed task."""
    round_sft_steps: Count = 40
    """SFT steps on a release's data."""
    edits: Count = 3
    """Edits of the harness that a round tries, at most."""
    instruction_steps: Annotated[int, Field(ge=0)] = 100
    """SFT steps on varied instructions, which an editor needs. 0 is for a cold start that follows them already."""
    diagnoser: str | None = None
    """A model or endpoint that diagnoses failures, in place of the rules."""
    constructor: str | None = None
    """One that constructs tasks."""
    curator: str | None = None
    """One that curates rollouts."""
    editor: str | None = None
    """One that edits the harness."""


class Evaluation(Part):
    """How each arm is measured."""

    split: Literal["dev", "test", "novel"] = "test"
    """Use `dev` while tuning. `novel` has unseen names and phrasings."""
    eval_episodes: Count = 108
    """For each arm, on the trained templates."""
    held_out_episodes: Annotated[int, Field(ge=0)] = 40
    """For each arm, on the held-out templates."""
    novel_episodes: Annotated[int, Field(ge=0)] = 0
    """For each arm, on the `novel` split of the trained templates, beside the others."""
    fresh_tasks: bool = False
    """Each seed is evaluated on tasks of its own, which its arms share. Otherwise all take the split's first."""
    temperature: NonNegative = 1.0
    """Of evaluation. RL always samples at 1."""
    absent_roles: tuple[str, ...] = ()
    """Of `memory`, `reflector` and `notetaker`, those that evaluation leaves out."""


class Incidental(Part):
    """These change a model or an episode by rounding at most. They are in no cache key, so they may change."""

    profile: str = "laptop"
    """`smoke` takes seconds, `tiny` is from scratch, `laptop` the main job, `broad` that on `full`, `gpu` untried."""
    batch_episodes: Count = 64
    """Episodes played at a time."""
    pack_tokens: Count = 640
    """Tokens in one forward and backward pass."""
    gradient_checkpointing: bool = False
    """Recompute activations in the backward pass."""
    earlier_stages: tuple[Literal["base", "sft"], ...] = ("base", "sft")
    """The stages before the trained one that are evaluated and recorded beside it."""
    more_sft: bool = False
    """Record a control beside RL: the SFT model, trained on by SFT for as many seconds as RL took."""
    report_to: tuple[str, ...] = ()
    """The trainers' loggers, such as `tensorboard`, which must be installed."""


class Config(Incidental, Evaluation, Rounds, Control, Rl, Sft, Data, Model, Context, Setting):
    """A resolved configuration. The defaults are the `laptop` profile."""

    seed: Seed = 0
    """Seeds the weights, the training tasks and the sampling. The evaluation tasks move only with `fresh_tasks`."""

    @property
    def first_task(self) -> int:
        """The index at which the evaluation's tasks start."""
        return self.fresh_tasks * (self.seed % FRESH_SETS) * MAX_TASKS

    @property
    def on_screen(self) -> bool:
        return self.interface == "gui"

    @property
    def reads_tools(self) -> bool:
        return self.list_tools and not self.on_screen

    @property
    def shares(self) -> dict[str, Any]:
        """Of SFT's batches, as its trainer takes them."""
        return {name: getattr(self, name) for name in ("renamed_share", "general_share") if self.reads_tools}

    @field_validator(
        "only_templates",
        "withheld",
        "absent_roles",
        "sft_roles",
        "rl_roles",
        "earlier_stages",
        "report_to",
        mode="before",
    )
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return listed(",".join(value.split())) if isinstance(value, str) else value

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
    def _shares_of_a_whole(self) -> Self:
        if self.renamed_share + self.general_share > 1:
            raise ValueError("renamed_share and general_share must add up to 1 at most")
        return self

    @model_validator(mode="after")
    def _teacher_that_knows_something(self) -> Self:
        if self.teacher and TINY_SHAPE.fullmatch(self.teacher):
            raise ValueError(f"the teacher {self.teacher!r} would have random weights; name a trained model's folder")
        return self

    @model_validator(mode="after")
    def _evaluation_tasks(self) -> Self:
        if self.novel_episodes and self.split == "novel":
            raise ValueError("novel_episodes are played beside another split; with split = novel, set eval_episodes")
        if self.fresh_tasks and self.trajectories:
            raise ValueError(
                "trajectories are checked for leaks against a split's first tasks, so leave fresh_tasks off"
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
        if not self.on_screen and (roles or self.batched_actions):
            raise ValueError(f"{'a team needs' if roles else 'batched_actions needs'} the interface 'gui'")
        if roles and (self.skills or self.memory or self.mixed_contexts):
            raise ValueError("skills, memory and mixed_contexts are for a single agent, and not for a team")
        if roles and self.max_history:
            raise ValueError("max_history is for a single agent, since each role of a team has a short context already")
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


def sft_seed(config: Config) -> int:
    return config.seed if config.sft_seed is None else config.sft_seed


def names(*parts: type[Part] | str) -> list[str]:
    """Of the parameters in these parts. A name stands for itself."""
    return [name for part in parts for name in ([part] if isinstance(part, str) else part.model_fields)]


def named_files(config: Config) -> dict[str, str]:
    """The fingerprint for each parameter of free text that names a file or a folder, as a model in any role may."""
    texts = {name: text for name in FREE_TEXT if (text := getattr(config, name)) and not _is_built_in(text)}
    return {name: found for name, text in texts.items() if (found := input_fingerprint(text))}


def _is_built_in(text: str) -> bool:
    """Then it means that, even beside a folder of its name."""
    return text in (*PROFILES, *SUITES, *SCRIPTED, *ESTIMATORS, *MASKINGS) or bool(TINY_SHAPE.fullmatch(text))


def idle(config: Config) -> dict[str, str]:
    """The parameters that others have switched off, each with what it needs in order to act."""
    c = config
    needs = (
        ("calibrate", "the estimator 'care'", c.estimator == "care"),
        ("p_low p_high lambda_progress lambda_efficiency", "the estimator 'care'", c.estimator not in ESTIMATORS[1:]),
        ("attempts", "a teacher", c.teacher),
        ("teacher attempts wordiness mistake_rate masking interleave thin sft_roles", "sft_steps", c.sft_steps),
        ("demonstrations trajectories sft_batch sft_accumulation sft_learning_rate", "sft_steps", c.sft_steps),
        ("renamed_share general_share", "SFT with list_tools and the interface 'tools'", c.sft_steps and c.reads_tools),
        ("format_penalty replay", "the estimator 'relative'", c.estimator == "relative"),
        ("more_sft_rate", "more_sft", c.more_sft),
        ("control_episodes", "control_every", c.control_every),
        ("ahead patience", "collectors", c.collectors),
        ("frozen_layers", "a lora_rank above 0", c.lora_rank),
        ("wordiness mixed_contexts", "demonstrations", c.demonstrations),
        ("mistake_rate batched_actions", "demonstrations without a teacher", c.demonstrations and not c.teacher),
    )
    return {name: need for words, need, met in needs if not met for name in words.split()}


def refuse_idle(config: Config, asked: Iterable[str]) -> None:
    for name in idle(config).keys() & asked:
        raise InputError(f"parameter {name} has no effect without {idle(config)[name]}; leave it out")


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
    if given.get("interface", "tools" if given.get("team", "single") == "single" else "gui") == "gui":
        short = profile != "gpu" and given.get("suite", "core") in ("core", "rough")
        defaults = {**defaults, **ON_SCREEN[profile], "interface": "gui", "only_templates": SHORT if short else ()}
    suite = given.get("suite", defaults.get("suite", "core"))
    if suite in FULL_NAMES:
        defaults = {**defaults, **ON_FULL[profile], "mixed_contexts": True}
    if profile in ("laptop", "broad") and "model" in given:
        if "smollm2" in (model := str(given["model"])).lower():
            defaults = LARGE_WEIGHTS | defaults
        elif not TINY_SHAPE.fullmatch(model):  # it would diverge at SmolLM2's rates, which the screen and `full` set
            defaults = {name: value for name, value in defaults.items() if name not in LARGE_WEIGHTS}
    if str(given.get("sft_steps")) == "0":  # a model that has seen no demonstration can only be told its tools
        defaults = {**defaults, "list_tools": True}
    defaults = {**defaults, **_budgets(suite, defaults)}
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
    return {name: max(n, defaults.get(name, fields[name].default) or 0) for name, n in wanted.items() if name in fields}


def chosen(config: Config) -> dict[str, Any]:
    """The parameters from which `resolve` gives this configuration again."""
    steering = {
        "interface": "tools",
        "suite": resolve(config.profile, interface=config.interface).suite,
        "teacher": None,
        "trajectories": None,
    }  # they move other defaults
    moved = {name: getattr(config, name) for name in steering} | ({} if config.sft_steps else {"sft_steps": 0})
    defaults = dict(resolve(config.profile, **moved, model=config.model))
    defaults["model"] = resolve(config.profile, **moved).model
    defaults |= {"profile": None, **steering} | ({} if config.sft_steps else {"sft_steps": None})
    return {name: value for name, value in config if value != defaults[name]}
