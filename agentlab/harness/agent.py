"""Whoever has the turn in an episode. This is the single agent, which teams and sub-agents extend."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from agentlab.episode import (
    AGENT,
    EARLIER,
    MALFORMED,
    Action,
    Context,
    Environment,
    Handoff,
    Image,
    Message,
    Observation,
    ToolSpec,
    Turn,
)
from agentlab.harness.harness import Harness, Screenshots, conversation, illustrated, views
from agentlab.tasks.sub_agents import SubAgent
from agentlab.tasks.task import Task


class Agent:
    """One conversation: what it was told, where it acts, what it last saw, and its budgets."""

    parent: int | None = None  # the turn that delegated to it
    result: Observation | None = None  # what a sub-agent gives back, once it has stopped
    sub_agents: Sequence[SubAgent] = ()

    def __init__(self, task: Task, harness: Harness, environment: Environment, handle: Hashable, seed: int) -> None:
        self.task, self.harness, self.environment, self.handle, self.seed = task, harness, environment, handle, seed
        self.told = Handoff(harness.instructions, task.goal, ())
        self.max_turns, self.max_tokens = harness.turn_budget(task), harness.max_episode_tokens
        self.screenshots: Screenshots = harness.screenshots
        self.images: tuple[Image, ...] = ()
        self.first_images: tuple[Image, ...] = ()  # that it saw before its first turn

    @property
    def role(self) -> str:
        return AGENT

    def own(self, turns: Sequence[Turn]) -> list[Turn]:
        return [turn for turn in turns if turn.parent == self.parent]

    def look(self) -> str | None:
        text = self.task.conforming(str | None, self.environment.observe(), "observe must return text or None")
        if self.screenshots != "none":
            picture = self.environment.picture(marks=self.screenshots == "marked")
            self.images = (self.task.conforming(Image, picture, "picture must return an agentlab.episode.Image"),)
        return text

    def messages(self, own: Sequence[Turn]) -> tuple[tuple[Message, ...], tuple[ToolSpec, ...], Sequence[Image]]:
        """With its tools, and the images that go with the last message: those of its latest turn."""
        told = self.told
        images = [image for seen in own[-1].observations for image in seen.images] if own else []
        messages = conversation(told.instructions, told.goal, own, told.screen, max_history=self.harness.max_history)
        return messages, told.tools, images or self.images

    def context(self, turns: Sequence[Turn]) -> Context:
        own = self.own(turns)
        messages, tools, images = self.messages(own)
        past = self.harness.past_screenshots
        earlier = views(self.first_images, own, past)[:-1] if past else []
        return Context(
            handle=self.handle,
            messages=illustrated(messages, [*earlier, images]),
            tools=tools,
            max_tokens=min(self.harness.max_reply_tokens, self._tokens_left(own)),
            # A policy tells turns apart by the number of messages, which a bounded history repeats.
            seed=self.seed + len(own) * (len(own) > (self.harness.max_history or len(own))),
            observations=own[-1].told if own else (),
            task=self.task,
            screen=self.environment.shown,
            role=self.role,
        )

    def answer(self, action: Action) -> Observation | None:
        """The answer to a call that is not for the environment."""
        return None

    def unreadable(self, problem: str) -> Observation:
        return Observation(problem or "no tool call", MALFORMED)

    def took(self, turn: Turn) -> Turn:
        """The turn as it is recorded."""
        return replace(turn, role=self.role, parent=self.parent) if self.parent is not None else turn

    def moves(self, turns: Sequence[Turn]) -> Sequence[Turn]:
        """Those that count against the turn budget."""
        return [turn for turn in self.own(turns) if turn.masked != EARLIER]

    def exhausted(self, turns: Sequence[Turn]) -> str | None:
        """Why it must stop. In a team, an actor's malformed replies are for the lead to deal with."""
        moves, malformed, repeats = self.moves(turns), self.harness.max_malformed, self.harness.max_repeats
        malformed = 1 if self.environment.past else malformed  # a recorded step is answered once
        if sum(turn.error == MALFORMED and turn.parent == self.parent for turn in moves[-malformed:]) == malformed:
            return "malformed"
        made = [(turn.reply.actions, [*map(_as_read, turn.told)], turn.user) for turn in moves[-repeats:]]
        if made and made.count(made[-1]) == repeats:
            return "repeating"
        if self._tokens_left(self.own(turns)) <= 0:
            return "token_budget"
        return "turn_budget" if len(moves) >= self.max_turns else None

    def _tokens_left(self, own: Sequence[Turn]) -> int:
        return self.max_tokens - sum(turn.reply.cost.output_tokens for turn in own)


def _as_read(seen: Observation) -> Observation:
    """Where a screen has a text, that says whether anything changed: its picture also holds a clock."""
    return replace(seen, images=()) if seen.images and seen.screen is not None else seen
