"""A question and its context as an episode of one turn."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from agentlab.episode import Action, Context, Episode, Policy, Reply
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.planner import ScriptedPolicy
from agentlab.tasks import Task

INSTRUCTIONS = (
    "You answer questions about the user from their dated notes. A note's date is the day it was written. "
    "A later note replaces an earlier one."
)


class Reader:
    """A model that is shown no tools. All that it writes is its answer, also when it is cut off."""

    def __init__(self, policy: Policy) -> None:
        self.name, self._policy = policy.name, policy

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        replies = self._policy.act([replace(context, tools=()) for context in contexts])
        return [reply and self._as_answer(reply) for reply in replies]

    def release(self, handle: Hashable) -> None:
        self._policy.release(handle)

    def _as_answer(self, reply: Reply) -> Reply:
        if reply.problem == "the model's context is full":
            raise InputError(f"{self.name}: its context is shorter than the window; set a smaller window")
        text = "" if reply.failure else (reply.text or "").strip()
        # Nothing trains on these episodes, and the ids of a window would be most of a stored one.
        return replace(reply, actions=(Action("answer", {"text": text}),) if text else (), thought="", tokens=None)


def prompt(context: str, question: str) -> str:
    """The question comes last, so that those on one window share a prefix in the sampler."""
    return f"My notes:\n{context or '(none)'}\n\nQuestion: {question}\nAnswer in a few words."


def read(
    policy: Policy, tasks: Sequence[Task], contexts: Sequence[str], seeds: Sequence[int], max_tokens: int, batch: int
) -> list[Episode]:
    return run_episodes(
        policy if isinstance(policy, ScriptedPolicy) else Reader(policy),
        [replace(task, goal=prompt(context, task.goal)) for task, context in zip(tasks, contexts, strict=True)],
        Harness(INSTRUCTIONS, max_turns=1, max_reply_tokens=max_tokens, max_episode_tokens=max_tokens),
        seed=seeds,
        batch=batch,
    )
