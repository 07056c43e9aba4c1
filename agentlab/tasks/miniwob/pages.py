"""A page of MiniWoB++ as an environment. The pages, and the rewards that they give, are the `miniwob` package's."""

import asyncio
import json
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from agentlab.emulator.screen.view import Screen
from agentlab.emulator.tools import App
from agentlab.emulator.web import Browser, LocalServer, Site, chromium
from agentlab.episode import Action, Observation, Verdict
from agentlab.errors import InputError

SIZE = (160, 210)  # the benchmark's task area
SECONDS_AN_ACTION = 1.0
# An icon has no size until its picture has come, so the pictures are waited for.
START = """async ([seed, mode]) => {
  window.__icons = [...document.styleSheets].flatMap(sheet => [...sheet.cssRules].flatMap(rule => {
    const path = rule.style?.content.match(/^url."(.*)"/)?.[1];
    return path ? Object.assign(new Image(), {src: new URL(path, sheet.href ?? location)}) : [];
  }));
  await Promise.allSettled(__icons.map(icon => icon.decode()));
  core.EPISODE_MAX_TIME = 1e9;
  document.head.insertAdjacentHTML("beforeend", "<style>#reward-display, #click-canvas { display: none }</style>");
  Math.seedrandom(seed);
  core.setDataMode(mode);
  core.startEpisodeReal();
  const said = core.getUtterance();
  return said.utterance ?? said;
}"""
ADVANCE = """async ([milliseconds, skip]) => {
  __advance(milliseconds);
  await Promise.allSettled([...document.images].filter(image => !image.complete).map(image => image.decode()));
  const view = JSON.stringify({...__agentlab.view(skip), title: "page"});
  return JSON.stringify([WOB_DONE_GLOBAL, WOB_RAW_REWARD_GLOBAL, view]);
}"""

app = App("miniwob")
app.tools.update({name: tool for name, tool in Browser.actions.tools.items() if name not in ("goto", "back", "tab")})


class Reward(NamedTuple):
    done: bool
    raw: float  # from -1 to 1, without the penalty for time


def verify(reward: Reward) -> Verdict:
    """The package's `get_binary_reward`: the page has ended the episode with the whole reward."""
    if not reward.done:
        return Verdict("failure", 0.0, "the page never ended the episode")
    outcome: Any = "success" if reward.raw == 1 else "failure"
    return Verdict(outcome, min(max(reward.raw, 0.0), 1.0), f"the page gave the reward {reward.raw:.3g}")


_starting = threading.Lock()


@cache
def _server() -> LocalServer:
    """The package is found and not imported, since that would load Selenium."""
    if not (spec := find_spec("miniwob")):
        raise InputError(chromium.NO_EXTRA)
    return LocalServer.of_folder(Path(str(spec.origin)).with_name("html"))


class MiniWob(Browser):
    """The page's clock moves only with the actions, so an episode replays. A tab serves one episode after another."""

    instructions = "You operate a web page, on which a number follows each element. It ends when the task is done."
    actions, scripts, unlisted, replays = app, ("page.js", "clock.js"), "#query", True

    def __init__(self, task: Any) -> None:
        super().__init__(Site("http://127.0.0.1", size=SIZE))
        self.repeatable = True
        self._instance, self._reward, self._view = task.state["page"]["instance"], Reward(False, 0.0), "{}"
        self._sound = False  # whether the tab is fit for another episode

    def reset(self) -> None:
        with _starting:  # a tab that serves again must find the same port
            self.site = Site(f"{_server().url}/miniwob/{self._instance['name']}.html", size=SIZE)
        super().reset()

    async def start(self) -> None:
        spare = chromium.shared().spare.setdefault(MiniWob, [])
        if spare and chromium.shared().browser.is_connected():
            self.context, self.page = spare.pop()
        else:
            await self.open_context()
        # The pointer leaves, or the page would start with something under it.
        await asyncio.gather(self.page.mouse.move(0, 0), self.page.goto(self.site.url))
        self.goal = await self.page.evaluate(START, [self._instance["seed"], self._instance["mode"]])
        await self.settle()

    def run(self, work: Any) -> Any:
        self._sound = False
        found = super().run(work)
        self._sound = True
        return found

    def close(self) -> None:
        if self.context and self._sound:
            chromium.shared().spare.setdefault(MiniWob, []).append((self.context, self.page))
            self.context = None
        super().close()

    async def settle(self, seconds: float = SECONDS_AN_ACTION) -> bool:
        done, raw, self._view = json.loads(await self.page.evaluate(ADVANCE, [1000 * seconds, self.unlisted]))
        self._reward = Reward(bool(done), float(raw or 0))
        return True

    def wait(self, seconds: float) -> None:
        self.run(self.settle(max(seconds - SECONDS_AN_ACTION, 0)))

    def step(self, action: Action) -> Observation:
        seen = super().step(action)
        return (
            Observation("the page ended the task", ends="finished", touched=seen.touched) if self._reward.done else seen
        )

    def read(self) -> Screen:
        return self.screen_of(self._view)

    def evidence(self) -> Reward:
        return self._reward
