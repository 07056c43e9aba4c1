"""Checks that explain, before any training, a set-up that could teach nothing."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

from agentlab import harness as harnesses
from agentlab.episode import IMPORTED, SPECIALIST, Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.harness import Harness, run_episodes
from agentlab.planner import oracle
from agentlab.planner.formats import CallFormat
from agentlab.tasks import DONE, Task
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS
from agentlab.tasks.task import NEVER_ENDS
from agentlab.training.rows import check_round_trip, place_of, rows, tokenise

MAX_WEIGHT = 1e12


def for_evaluation(item: Episode | Task) -> str:
    """Why it is kept for evaluation, if it is. A task's seed names its split, so a changed label does not hide one."""
    seed = item.task_seed if isinstance(item, Episode) else item.seed
    by_seed = SPLITS[seed // SPLIT_SIZE] if item.suite and 0 <= seed < len(SPLITS) * SPLIT_SIZE else ""
    split = next((name for name in (item.split.strip().lower(), by_seed) if name in SPLITS[1:]), None)
    return "is held out" if item.held_out else f"is from the {split} split" if split else ""


def check_trainable(items: Iterable[Episode | Task], place: str) -> None:
    for number, item in enumerate(items, 1):
        if why := for_evaluation(item):
            noun = "episode" if isinstance(item, Episode) else "task"
            raise InputError(f"{place}, {noun} {number} ({item.template}): {why}, so it must not reach training")


def checked_weight(value: object, owner: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= value <= MAX_WEIGHT:  # type: ignore[operator]
        raise InputError(f"the weight of {owner} must be a finite number from 0 to {MAX_WEIGHT:g}, not {value!r:.40}")
    return math.fabs(value)  # -0.0 would hash apart from 0.0


TASKS_A_TEMPLATE = 3


def check_setup(
    call_format: CallFormat,
    tasks: Sequence[Task],
    harness: Harness,
    window: int | None = None,
    frozen: Collection[str] = (),
) -> None:
    """The oracle's bare calls must fit the budgets and the model's window, and read back as written.

    Of a task without a solution only the prompt is known, so it is played as `done` alone.
    """
    by_template: dict[str, list[Task]] = {}
    for task in tasks:
        playable = task if task.solvable else replace(task, solution=(DONE,), says=())
        by_template.setdefault(task.template, []).append(playable)
    # The sandbox stands in for a device, but only a simulator or a server knows how long its results are.
    sample = [replace(task, devices=None) for group in by_template.values() for task in group[:TASKS_A_TEMPLATE]]
    needs: list[tuple[int, str, str]] = []
    lifted = Harness(
        harness.instructions,
        1000,
        max_repeats=harness.max_repeats,
        max_history=harness.max_history,
        skills=harness.skills,
        memory=harness.memory is True,
    )
    if on_screen := harness.interface != "tools":
        lifted = replace(lifted, interface=harness.interface, team=harness.team)
    if call_format.sees:
        lifted = replace(lifted, screenshots=harness.screenshots, past_screenshots=harness.past_screenshots)
    played = run_episodes(harnesses.team_oracle() if on_screen else oracle(), sample, lifted)
    for task, episode in zip(sample, played, strict=True):
        if episode.success is None:
            continue
        if task.environment and task.solution != (DONE,) and not episode.turns[-1].reply.actions:
            raise InputError(f"template {task.name}: {NEVER_ENDS}")
        terse = tuple(replace(turn, reply=replace(turn.reply, thought="")) for turn in episode.turns)
        episode = tokenise(replace(episode, turns=terse), call_format, frozen)
        check_round_trip(call_format, episode)
        costs = [turn.reply.cost for turn in episode.turns]
        own = [turn for turn in episode.turns if harness.team or turn.parent is None]  # a sub-agent has its own budgets
        own = [turn for turn in own if not turn.masked]
        needs += [
            (max(cost.output_tokens for cost in costs), "max_reply_tokens", episode.template),
            (sum(turn.reply.cost.output_tokens for turn in own), "max_episode_tokens", episode.template),
            (sum(not turn.internal for turn in own), "max_turns", episode.template),
        ]
        if window and (length := max(cost.input_tokens + cost.output_tokens for cost in costs)) > window:
            raise InputError(
                f"the model reads {window} tokens, but the shortest episode of {episode.template} has {length}; "
                "choose another model, the call format 'compact', or list_tools off"
            )
    for need, name, template in sorted(needs, reverse=True):
        if need > (budget := getattr(harness, name)):
            raise InputError(
                f"{name} is {budget}, but the oracle needs {need} for {template} without any reasoning, "
                f"so that task cannot succeed; raise {name}"
            )


def check_supervision(episodes: Sequence[Episode], without: Collection[str] = ()) -> None:
    if not episodes:
        raise InputError("no demonstration is left to train on: each one failed its verifier or was dropped")
    for number, episode in enumerate(episodes):
        if episode.stop == IMPORTED and (why := for_evaluation(episode)):
            raise InputError(f"{place_of(episode)}: {why} of {episode.suite}; train on episodes of the train split")
        if not any(row.trained for row in rows(episode, without)):
            raise InputError(
                f"demonstration {number} ({episode.template}, task seed {episode.task_seed}) has nothing to supervise: "
                f"all of its {len(episode.turns)} turns are masked. Leave it out, or unmask a turn"
            )


def check_frozen(policy: Policy, frozen: Mapping[str, Policy], harness: Harness) -> None:
    if frozen.keys() - {SPECIALIST} and not harness.team:
        raise InputError("frozen roles need a harness with a team")
    roles = harness.team.roles if harness.team else ("agent", SPECIALIST)
    for role, other in frozen.items():
        if role not in roles:
            raise unknown("role of this team", role, roles)
        if getattr(other, "model", other) is getattr(policy, "model", policy):
            raise InputError(f"the frozen {role} is the model that is trained, so it would move; load a second copy")
    if frozen and len(frozen) == len(roles):
        raise InputError("every role is frozen, so there is nothing to train")
