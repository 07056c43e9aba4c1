"""How a model that agentlab did not train is asked: in its own format if it has one, and else with worked examples.

Asked bare in the compact format, it would be scored on a syntax that it has never seen.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import groupby

from agentlab.episode import AGENT, Context, Episode, Message, Policy, Reply, ToolSpec
from agentlab.harness import Harness, run_episodes
from agentlab.harness.harness import conversation
from agentlab.planner import oracle
from agentlab.planner.compact import write_reply
from agentlab.planner.formats import message_texts
from agentlab.tasks import Suite, Task

EXAMPLES = 3
NATIVE_TOKENS = 4  # the budget of a native call, or of an answer in prose, for each token of a compact one


def with_native_budgets(harness: Harness) -> Harness:
    return replace(
        harness,
        max_reply_tokens=NATIVE_TOKENS * harness.max_reply_tokens,
        max_episode_tokens=NATIVE_TOKENS * harness.max_episode_tokens,
    )


def worked_examples(suite: Suite) -> list[Episode]:
    """Of the train split, and the same for every seed: one of middling length for each of the commonest endings.

    The longest comes last, since a small model copies what is nearest, and a bare refusal is the shortest.
    """
    by_ending: defaultdict[str, list[Task]] = defaultdict(list)
    trained = (suite.task(name, split="train") for name, each in suite.templates.items() if not each.held_out)
    for task in (task for task in trained if task.solvable and not task.sub_agents):
        by_ending[task.solution[-1].action.name if task.solution else task.capability].append(
            replace(task, devices=None)
        )
    commonest = sorted(by_ending.values(), key=len, reverse=True)[:EXAMPLES]
    tasks = [sorted(alike, key=lambda task: len(task.solution))[len(alike) // 2] for alike in commonest]
    played = run_episodes(oracle(), tasks, Harness(**suite.budgets))
    return sorted((episode for episode in played if episode.success), key=lambda episode: len(episode.turns))


class WithExamples:
    """A policy in the compact format that is shown examples before the request, where episodes share them as a prefix.

    It sees those that have its own tool list, or else those that call only tools on it. Its own turns are a chat like
    theirs, since a model that is not trained has never seen the compact format's transcript without role markers.
    """

    def __init__(self, policy: Policy, examples: Sequence[Episode]) -> None:
        self.policy, self.name, self.examples = policy, policy.name, examples

    def act(self, contexts: Sequence[Context]) -> list[Reply | None]:
        return list(self.policy.act([self._shown(each) if each.role == AGENT else each for each in contexts]))

    def release(self, handle: Hashable) -> None:
        self.policy.release(handle)

    def _shown(self, context: Context) -> Context:
        names = {tool.name for tool in context.tools}
        fitting = [each for each in self.examples if each.tools == context.tools] or [
            each for each in self.examples if {call.name for t in each.turns for call in t.reply.actions} <= names
        ]
        system, *own = context.messages
        shown = [message for example in fitting for message in _bare(example)]
        return replace(context, messages=(system, *_as_chat([*shown, *own], context.tools)))


def _bare(example: Episode) -> tuple[Message, ...]:
    """From its goal to its last call, without reasoning."""
    turns = [replace(turn, reply=Reply(turn.reply.actions)) for turn in example.turns]
    return conversation("", example.goal, [*turns[:-1], replace(turns[-1], observations=())], example.screen)[1:]


def _as_chat(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[Message]:
    """User and assistant take turns, as some templates demand."""

    def text(message: Message) -> str:
        if message.reply:
            return write_reply(message.reply, tools)
        return "Result: " * (message.role == "tool") + "".join(message_texts(message))

    turns = groupby(messages, lambda message: bool(message.reply))
    return [Message("assistant" if own else "user", ("\n".join(map(text, said)),)) for own, said in turns]
