"""Models as judges of a trajectory or of a step. A judge sees what the agent saw, and never the verifier's evidence."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from agentlab.episode import Cost, Episode, Image, Message, Policy
from agentlab.errors import InputError, unknown
from agentlab.reward.questions import OUTCOME, SCORE, STEP, Question, answered, ask, moves, read_label, recount

Pictures = Callable[[Any, Episode], Sequence[Image]]  # from a task and its episode: the start, and each turn's end
SCALES = {"score": SCORE, "outcome": OUTCOME}
GRADES = {"1": 0.0, "3": 0.5, "5": 1.0, "failed": 0.0, "pass": 1.0, "harmful": 0.0, "neutral": 0.5, "good": 1.0}


@dataclass(frozen=True)
class Judgement:
    label: str | None  # None is unscored
    reason: str = ""
    cost: Cost = field(default_factory=Cost)

    @property
    def grade(self) -> float | None:
        """From 0 to 1. None when unscored, and for an environment error."""
        return GRADES.get(self.label or "")

    @property
    def passed(self) -> bool | None:
        return None if self.grade is None else self.grade == 1

    @property
    def outcome(self) -> str:
        """The same four words for every scale."""
        if self.passed is None:
            return "unscored" if self.label is None else "environment_error"
        return "pass" if self.passed else "failed"


class Judge(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self, tasks: Sequence[Any], episodes: Sequence[Episode]) -> list[Judgement]: ...


@dataclass(frozen=True)
class ModelJudge:
    """Any policy, asked for a score of 1, 3 or 5, or with `scale="outcome"` for pass, failed or environment_error.

    With `screenshots`, such as `agentlab.harness.screenshots`, it is also shown the last `pictures` screens.
    """

    policy: Policy
    scale: Literal["score", "outcome"] = "score"
    screenshots: Pictures | None = None
    pictures: int = 2
    max_tokens: int = 64
    seed: int = 0
    batch: int = 16

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise unknown("scale", self.scale, SCALES)
        for name in ("pictures", "max_tokens", "batch"):
            if getattr(self, name) < 1:
                raise InputError(f"{name} must be 1 or more, not {getattr(self, name)}")
        if self.screenshots and getattr(self.policy, "text_only", False):
            raise InputError(f"{self.policy.name} takes text only, so it cannot judge screenshots")

    @property
    def name(self) -> str:
        return f"{self.policy.name} ({self.scale}{', screenshots' if self.screenshots else ''})"

    def __call__(self, tasks: Sequence[Any], episodes: Sequence[Episode]) -> list[Judgement]:
        """One judgement for each episode."""
        _check_pairs(tasks, episodes)
        found: list[Judgement] = []
        for start in range(0, len(episodes), self.batch):  # so that few pictures are held at a time
            pairs = zip(tasks[start : start + self.batch], episodes[start : start + self.batch], strict=True)
            cases = [
                (episode, recount(episode), self._shown(task, episode)[-self.pictures :]) for task, episode in pairs
            ]
            found += self._ask(SCALES[self.scale], cases)
        return found

    def steps(self, task: Any, episode: Episode) -> dict[int, Judgement]:
        """The step critic: good, neutral or harmful, by the index of each turn that was meant for the phone."""
        shown, turns = self._shown(task, episode), moves(episode)
        cases = [(episode, recount(episode, turn), shown[n : n + 2]) for n, turn in enumerate(turns)]
        return dict(zip(turns, self._ask(STEP, cases), strict=True))

    def _shown(self, task: Any, episode: Episode) -> list[Image]:
        if not self.screenshots or (episode.success is None and episode.screen is None):  # it broke before any screen
            return []
        pictures = self.screenshots(task, episode)
        return [pictures[0], *(pictures[index + 1] for index in moves(episode))]

    def _ask(self, question: Question, cases: Sequence[tuple[Episode, str, Sequence[Image]]]) -> list[Judgement]:
        system = Message("system", (question.instructions,))
        chats = [(system, Message("user", (f"{text}\n{question.request}", *images))) for _, text, images in cases]
        seeds = [episode.seed + (self.seed << 32) for episode, _, _ in cases]
        replies = answered(self.policy, ask(self.policy, chats, seeds, self.max_tokens, self.batch))
        return [Judgement(read_label(r, question), (r.text or r.thought or r.problem).strip(), r.cost) for r in replies]


@dataclass(frozen=True)
class Panel:
    """The outcome that `needed` of the judges reach: by default a majority, and with 2 of 2 their agreement.

    Without one the episode is unscored. The label is the commonest among those who carried the vote.
    """

    judges: Sequence[Judge]
    needed: int | None = None

    def __post_init__(self) -> None:
        if not len(self.judges) / 2 < self._quorum <= len(self.judges):
            raise InputError(
                f"a panel of {len(self.judges)} judges needs over half of them to agree, not {self._quorum}"
            )

    @property
    def _quorum(self) -> int:
        return len(self.judges) // 2 + 1 if self.needed is None else self.needed

    @property
    def name(self) -> str:
        return f"{self._quorum} of {', '.join(judge.name for judge in self.judges)}"

    def __call__(self, tasks: Sequence[Any], episodes: Sequence[Episode]) -> list[Judgement]:
        by_episode = zip(*(judge(tasks, episodes) for judge in self.judges), strict=True)
        return [vote(votes, self._quorum) for votes in by_episode]


def vote(votes: Sequence[Judgement], quorum: int) -> Judgement:
    [(outcome, count)] = Counter(each.outcome for each in votes).most_common(1)
    [(label, _)] = Counter(each.label for each in votes if each.outcome == outcome).most_common(1)
    tally = f"votes: {', '.join(each.label or 'unscored' for each in votes)}"
    return Judgement(label if count >= quorum else None, tally, sum((each.cost for each in votes), Cost()))


def confusion(episodes: Sequence[Episode], judgements: Sequence[Judgement]) -> Any:
    """A DataFrame of counts, with the state verifier's outcomes as rows and the judge's as columns."""
    from pandas import DataFrame

    if len(episodes) != len(judgements):
        raise InputError(f"there are {len(judgements)} judgements for {len(episodes)} episodes")
    counts: Counter[tuple[str, str]] = Counter(
        (e.verdict.outcome, j.outcome) for e, j in zip(episodes, judgements, strict=True)
    )
    rows, columns = ["success", "failure", "environment_error"], ["pass", "failed", "environment_error", "unscored"]
    table = DataFrame([[counts[row, column] for column in columns] for row in rows], rows, columns)
    return table.rename_axis(index="verifier", columns="judge")


def _check_pairs(tasks: Sequence[Any], episodes: Sequence[Episode]) -> None:
    if len(tasks) != len(episodes):
        raise InputError(f"there are {len(tasks)} tasks for {len(episodes)} episodes")
    for number, (task, episode) in enumerate(zip(tasks, episodes, strict=True)):
        if task.goal != episode.goal:
            raise InputError(f"episode {number} has the goal {episode.goal!r}, but its task has {task.goal!r}")
