"""Blame: which role, given to an oracle, rescues a failed episode?"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from agentlab.episode import Context, Episode, Policy, Reply
from agentlab.errors import InputError
from agentlab.harness import Cast, Harness, run_episodes
from agentlab.harness.team_oracles import TeamOracle, team_oracle
from agentlab.tasks import Task


@dataclass(frozen=True)
class Blame:
    episode: Episode  # `metadata["blame"]` has each role's fork: the number of its first new `turn`, and its `success`
    forks: dict[str, Episode]

    @property
    def rescued_by(self) -> tuple[str, ...]:
        return tuple(role for role, fork in self.forks.items() if fork.success)


def blame(
    policy: Policy, tasks: Sequence[Task], episodes: Sequence[Episode], harness: Harness, batch: int = 64
) -> list[Blame]:
    """One `Blame` for each failure among the episodes, which `policy` played under `harness`.

    A fork repeats the record on a simulated phone until the oracle would do otherwise, and is played from there.
    """
    if not harness.team:
        raise InputError("blame needs a harness with a team")
    if [task.goal for task in tasks] != [episode.goal for episode in episodes]:
        raise InputError(f"the {len(tasks)} tasks are not those of the {len(episodes)} episodes, in their order")
    # A copy of each task, by whose identity a context finds its record.
    pairs = [
        (replace(task), episode) for task, episode in zip(tasks, episodes, strict=True) if episode.success is False
    ]
    failed, seeds = [task for task, _ in pairs], [episode.seed for _, episode in pairs]
    forks: dict[str, list[Episode]] = {}
    turns: dict[str, dict[int, int]] = {}
    for role in harness.team.roles:
        forking = _Forking(policy, role, harness.team.roles, {id(task): episode for task, episode in pairs})
        forks[role], turns[role] = run_episodes(forking, failed, harness, seed=seeds, batch=batch), forking.forked_at
    found = []
    for index, (task, episode) in enumerate(pairs):
        own = {role: each[index] for role, each in forks.items()}
        summary = {role: {"turn": turns[role].get(id(task)), "success": fork.success} for role, fork in own.items()}
        found.append(Blame(replace(episode, metadata={**episode.metadata, "blame": summary}), own))
    return found


class _Forking:
    def __init__(self, policy: Policy, role: str, roles: Sequence[str], records: dict[int, Episode]) -> None:
        self.name, self._records = f"oracle as {role}", records
        self.forked_at: dict[int, int] = {}
        players = {each: policy.player(each) if isinstance(policy, Cast) else policy for each in roles}
        # An oracle follows its solution from the first turn, so one that was in the cast already is asked all along.
        self._oracles = {role, *(each for each, player in players.items() if isinstance(player, TeamOracle))}
        self._cast = Cast(players if isinstance(players[role], TeamOracle) else players | {role: team_oracle()})

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        replies = [self._recorded(context) for context in contexts]
        asked = [i for i, context in enumerate(contexts) if replies[i] is None or context.role in self._oracles]
        for i, reply in zip(asked, self._cast.act([contexts[i] for i in asked]), strict=True):
            recorded = replies[i]
            if recorded is None or reply is None or reply.actions != recorded.actions:
                self.forked_at.setdefault(id(contexts[i].task), contexts[i].board.turns + 1)
                replies[i] = reply
        return replies

    def release(self, handle: Hashable) -> None:
        self._cast.release(handle)

    def _recorded(self, context: Context) -> Reply | None:
        record, index = self._records[id(context.task)], context.board.turns
        if id(context.task) in self.forked_at:
            return None
        opening = record.screen == context.board.screen or index > 0
        if not opening or index >= len(record.turns) or record.turns[index].role != context.role:
            raise InputError(
                f"{record.template}, task seed {record.task_seed}: turn {index + 1} does not repeat the record; "
                "give the harness with which the episode was played"
            )
        return record.turns[index].reply
