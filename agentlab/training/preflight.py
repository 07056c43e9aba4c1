"""Checks that explain, before any training, a set-up that could teach nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from agentlab import harness as harnesses
from agentlab.episode import IMPORTED, SPECIALIST, Episode, Policy
from agentlab.errors import InputError, unknown
from agentlab.harness import Harness, run_episodes
from agentlab.planner import oracle
from agentlab.planner.formats import CallFormat
from agentlab.tasks import DONE, Task
from agentlab.training.guards import for_evaluation
from agentlab.training.rows import check_round_trip, place_of, rows, tokenise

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
        playable = task if task.solution else replace(task, solution=(DONE,), says=())
        by_template.setdefault(task.template, []).append(playable)
    # The sandbox stands in for a device, but only a simulator or a server knows how long its results are.
    sample = [replace(task, devices=None) for group in by_template.values() for task in group[:TASKS_A_TEMPLATE]]
    needs: list[tuple[int, str, str]] = []
    lifted = Harness(harness.instructions, max_turns=1000, skills=harness.skills, memory=harness.memory is True)
    if on_screen := harness.interface != "tools":
        lifted = replace(lifted, interface=harness.interface, team=harness.team)
    for episode in run_episodes(harnesses.team_oracle() if on_screen else oracle(), sample, lifted):
        if episode.success is None:
            continue
        terse = tuple(replace(turn, reply=replace(turn.reply, thought="")) for turn in episode.turns)
        episode = tokenise(replace(episode, turns=terse), call_format, frozen)
        check_round_trip(call_format, episode)
        costs = [turn.reply.cost for turn in episode.turns]
        own = [turn for turn in episode.turns if harness.team or turn.parent is None]  # a sub-agent has its own budgets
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
