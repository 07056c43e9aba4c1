"""A Gymnasium environment whose actions are text, as an `Environment`. BrowserGym's are such.

All their calls run on one thread, since BrowserGym keeps one Playwright for the process, which serves only the thread
that started it.
"""

import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

from agentlab.emulator.tools import App, ToolError
from agentlab.episode import Action, Environment, Observation
from agentlab.errors import EnvironmentFailure, InputError

app = App("gymnasium")
_thread = ThreadPoolExecutor(1, "gymnasium")


class Return(NamedTuple):
    """The evidence."""

    reward: float  # the sum over the episode
    terminated: bool


class FromGymnasium(Environment):
    """`make` gives the Gymnasium environment, which is reset with `seed`. `instructions` say what an action looks like.

    `view` turns an observation into text, where it is not text already. An observation's `goal`, if it has one, takes
    the place of the task's. The model's text goes to `step` as it is, so use only an environment that takes it as data.
    """

    def __init__(
        self, make: Callable[[], Any], seed: int, instructions: str, view: Callable[[Any], str] | None = None
    ) -> None:
        self._make, self._seed, self.instructions, self._view = make, seed, instructions, view
        self._env: Any = None
        self._shown, self._return = "", Return(0.0, False)

    @property
    def tools(self) -> Any:
        return app.specs

    def _call(self, function: Callable[..., Any], *given: Any, **named: Any) -> Any:
        try:
            return _thread.submit(function, *given, **named).result()
        except Exception as error:  # Gymnasium has no error of its own for an environment that broke
            raise EnvironmentFailure(
                f"the Gymnasium environment raised {type(error).__name__}: {error}"[:300]
            ) from error

    def _see(self, observation: Any) -> None:
        if not self._view and not isinstance(observation, str):
            kind = json.dumps(list(observation)) if isinstance(observation, Mapping) else type(observation).__name__
            raise InputError(f"the Gymnasium environment's observation is {kind}; give a view that turns it into text")
        self._shown = self._view(observation) if self._view else observation

    def reset(self) -> None:
        self.close()
        self._env, self._return = self._call(self._make), Return(0.0, False)
        observation, _ = self._call(self._env.reset, seed=self._seed)
        self.goal = observation.get("goal") if isinstance(observation, Mapping) else None
        self._see(observation)

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            with suppress(EnvironmentFailure):
                self._call(env.close)

    def step(self, action: Action) -> Observation:
        return app.call(self, action)

    def send(self, text: str) -> Observation:
        observation, reward, terminated, truncated, _ = self._call(self._env.step, text)
        self._return = Return(self._return.reward + float(reward), bool(terminated))
        self._see(observation)
        if terminated or truncated:
            return Observation("the episode has ended", ends="finished" if terminated else "gave_up")
        if problem := isinstance(observation, Mapping) and observation.get("last_action_error"):  # BrowserGym's
            raise ToolError("invalid_argument", str(problem)[:300])
        return Observation("ok")

    def observe(self) -> str:
        return self._shown

    def evidence(self) -> Return:
        return self._return


@app.writes
def act(environment: FromGymnasium, action: str) -> Observation:
    """Take one action."""
    return environment.send(action)


@app.reads
def done(_: FromGymnasium) -> Observation:
    """Stop."""
    return Observation("done", ends="finished")
