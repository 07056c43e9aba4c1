"""The phone as a Gymnasium environment. Importing this module registers it as `agentlab/Phone-v0`."""

import json
import string
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from agentlab.episode import Action, Environment, Episode, Image, Observation, Reply, ToolSpec
from agentlab.errors import InputError, unknown
from agentlab.harness.harness import Harness
from agentlab.harness.rollout import Rollout
from agentlab.planner.compact import read_reply
from agentlab.tasks import Suite, Task, load_suite
from agentlab.tasks.backends import OwnBackends
from agentlab.tasks.suite import SPLIT_SIZE, SPLITS

try:
    import gymnasium
except ImportError:
    raise InputError("Gymnasium needs the extra `gym`: pip install 'agentlab-mobile[gym]'") from None

__all__ = ["PhoneEnv"]

MAX_ACTION = 100_000  # characters
MAX_OBSERVATION = 1_000_000
SAMPLED = 80
OPTIONS = ("task", "template")


class _AnyText(gymnasium.spaces.Text):
    """It holds any Unicode text, and samples short printable ASCII."""

    def __init__(self, max_length: int) -> None:
        super().__init__(max_length, min_length=0, charset=string.printable)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(x) <= self.max_length

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        if mask is None and probability is None:
            mask = (int(self.np_random.integers(SAMPLED)), None)
        return super().sample(mask, probability)


class PhoneEnv(gymnasium.Env[str, Any]):
    """Text in and text out. The reward is 1 at the last step of a success, and otherwise 0.

    An action is a call in the compact format or as JSON, an `Action`, or a policy's `Reply`. An episode terminates when
    the agent stops. It is truncated by a budget of the harness, or by an environment error.

    The `info` of `reset` has `instructions`, `tools` as JSON text, `template` and `task_seed`. That of a step has the
    `error` code, and at the end `stop`, `outcome`, `progress` and `reason`. A harness with screenshots adds
    `screenshot`. Only a `Reply` carries tokens, so only it counts against the token budget.
    """

    def __init__(
        self,
        suite: str | Suite = "core",
        split: str = "train",
        harness: Harness | None = None,
        environment: Callable[[Task], Environment] | None = None,
        render_mode: None = None,
    ) -> None:
        self._suite, self._split = load_suite(suite), split
        self._harness = harness or Harness(**self._suite.budgets)
        self._environment = environment
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        if self._harness.team or render_mode:
            raise InputError("PhoneEnv takes no team and no render_mode; a harness with screenshots puts them in info")
        self.observation_space, self.action_space = _AnyText(MAX_OBSERVATION), _AnyText(MAX_ACTION)
        self._rollout: Rollout | None = None
        self._ended: Episode | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Draw a task from the trained templates. `options` may name the `template`, or give the `task`."""
        super().reset(seed=seed)
        if (task := self._task(options or {})).sub_agents:
            raise InputError(f"{task.template or task.goal} has sub-agents, and PhoneEnv is for a single agent")
        self.close()
        self._rollout = rollout = Rollout(task, self._harness, seed or 0, self._environment or OwnBackends([task]))
        self._ended, context = None, rollout.context()
        info = {
            "instructions": context.messages[0].parts[0],
            "tools": json.dumps([asdict(tool) for tool in context.tools]),
            "template": task.template,
            "task_seed": task.seed,
        }
        text = "".join(part for part in context.messages[1].parts if isinstance(part, str))
        return text[:MAX_OBSERVATION], info | self._screenshot(rollout)

    def step(self, action: str | Action | Reply) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if (rollout := self._rollout) is None or self._ended:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset")
        seen: tuple[Observation, ...] = ()
        said = None
        if not rollout.stop:  # a device may have failed during `reset`, which has no way to say so
            rollout.advance(_reply(action, rollout.context().tools))
            seen, said = (rollout.turns[-1].observations, rollout.turns[-1].user) if rollout.turns else ((), None)
        text = "\n".join([*map(str, seen), *([said] if said else [])])[:MAX_OBSERVATION]
        info = {"error": (seen[-1].error if seen else None) or "", **self._screenshot(rollout)}
        if not rollout.stop:
            return text, 0.0, False, False, info
        self.close()
        episode = self.episode()
        terminated = episode.success is not None and bool(seen and seen[-1].ends)
        info |= {"stop": episode.stop, **asdict(episode.verdict)}
        return text, float(bool(episode.success)), terminated, not terminated, info

    def episode(self) -> Episode:
        """The record of the latest episode, judged as it stands."""
        if self._rollout is None:
            raise gymnasium.error.ResetNeeded("there is no episode yet; call reset")
        return self._ended or self._rollout.episode("gymnasium")

    def close(self) -> None:
        if self._rollout and not self._ended:
            try:
                self._ended = self.episode()
            finally:
                self._rollout.close()

    def _task(self, options: dict[str, Any]) -> Task:
        for name in (name for name in options if name not in OPTIONS):
            raise unknown("option", name, OPTIONS)
        if "task" in options:
            if not isinstance(options["task"], Task):
                raise InputError(f"the option task must be a Task, not {type(options['task']).__name__}")
            return options["task"]
        trained = [name for name, each in self._suite.templates.items() if not (each.held_out or each.sub_agents)]
        if not (names := [options["template"]] if "template" in options else trained):
            raise InputError(f"suite {self._suite.id} has only held-out templates; name one in the options")
        template, index = names[self.np_random.integers(len(names))], int(self.np_random.integers(SPLIT_SIZE))
        return self._suite.task(template, index, self._split)

    @staticmethod
    def _screenshot(rollout: Rollout) -> dict[str, Any]:
        images = [part for part in rollout.context().messages[-1].parts if isinstance(part, Image)]
        return {"screenshot": images[0]} if images else {}


def _reply(action: str | Action | Reply, tools: Sequence[ToolSpec]) -> Reply:
    if isinstance(action, Reply | Action):
        return action if isinstance(action, Reply) else Reply((action,))
    if not isinstance(action, str):
        raise InputError(f"an action is text, an Action or a Reply, not {type(action).__name__}")
    if len(action) > MAX_ACTION:
        return Reply(text=action[:MAX_ACTION], problem="reply too long")
    if not action.lstrip().startswith("{"):
        return read_reply(str(action), tools)
    try:
        call = json.loads(action)
        name, arguments = call["name"], call.get("arguments") or {}
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments  # as OpenAI sends them
    except (ValueError, KeyError, RecursionError):
        name = arguments = None
    if isinstance(name, str) and isinstance(arguments, dict):
        return Reply((Action(name, arguments),))
    return Reply(text=str(action), problem="a tool call needs a name and an object of arguments")


gymnasium.register("agentlab/Phone-v0", f"{__name__}:PhoneEnv")
