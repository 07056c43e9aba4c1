"""Demonstrations on the screen: the oracle in every role, with an actor that sometimes slips."""

import random
from collections.abc import Hashable, Sequence
from dataclasses import replace

from agentlab.emulator.gui.pages import SCREENS
from agentlab.episode import ACTING, Action, Context, Episode, Reply
from agentlab.harness import Harness, run_episodes, team_oracle
from agentlab.tasks import Task


class _Slipping:
    """Its slips do no harm and can be made good: it opens another app, or taps the page's title."""

    name = "demonstrator"

    def __init__(self, rate: float, batched: bool) -> None:
        self.rate, self.oracle = rate, team_oracle(batched)
        self.slips: dict[tuple[str, int, int], list[list[int | str]]] = {}

    def act(self, contexts: Sequence[Context]) -> list[Reply]:
        return [self._slip(c) or reply for c, reply in zip(contexts, self.oracle.act(contexts), strict=True)]

    def release(self, handle: Hashable) -> None:
        self.oracle.release(handle)

    def _slip(self, context: Context) -> Reply | None:
        rng, task, board = random.Random(context.seed), context.task, context.board
        made = self.slips.setdefault((task.template, task.seed, context.seed % 2**32), [])
        if context.role not in ACTING or rng.random() >= self.rate:
            return None
        given = tuple(line for line in board.history if not line.startswith("failed: "))
        if board.trouble or given[-2:] == 2 * board.subgoals:  # a second try always lands
            return None
        titles = [e.number for e in context.screen.elements if e.resource_id.endswith(":id/page_title")]
        verb, _, wanted = board.subgoals[0].partition(" ")
        if verb == "open" and (others := [a.name for a in task.apps if a.name in SCREENS and a.name != wanted.lower()]):
            kind, action = "wrong_app", Action("open", {"app": rng.choice(others).capitalize()})
        elif titles:
            kind, action = "missed_tap", Action("click", {"element": titles[0]})
        else:
            return None
        made.append([board.turns, kind])
        return Reply((action,))


def screen_demonstrations(
    tasks: Sequence[Task], harness: Harness, mistake_rate: float, seed: int, batched: bool = False
) -> list[Episode]:
    policy = _Slipping(mistake_rate, batched)
    episodes = run_episodes(policy, tasks, harness, seed=seed)
    return [
        replace(e, metadata={"mistakes": policy.slips.get((e.template, e.task_seed, e.seed), [])}) for e in episodes
    ]
