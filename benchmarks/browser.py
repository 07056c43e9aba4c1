"""Steps a second in agentlab's browser, beside the `miniwob` package's own Selenium environment.

Run it as `python benchmarks/browser.py [--json]`. It needs chromedriver (on Debian: apt-get install chromium-driver).
Both sides play the same pages and seeds with the same clicks and typed text, one episode at a time, with an observation
after every action. Resets are in the time: agentlab loads the page afresh, and Selenium's does not.
Starting the browser is not, although Selenium's starts one for each page.
"""

import argparse
import json
import os
import shutil
import time
from collections import Counter
from contextlib import closing, suppress

import gymnasium
import miniwob
import psutil
from miniwob.action import ActionTypes
from miniwob.reward import get_binary_reward
from selenium.webdriver import ChromeOptions

from agentlab.emulator.web import chromium
from agentlab.harness import run_episodes
from agentlab.planner import oracle
from agentlab.tasks import load_suite

PAGES = ("click_button", "click_checkboxes_large", "click_option", "enter_text", "login_user", "odd_or_even")
TARGET = 3


def ours(episodes: list, screenshots: bool) -> dict[str, float]:
    start, passed, resets = time.perf_counter(), 0, 0.0
    for task, episode in episodes:
        with closing(task.open()) as page:
            resets -= time.perf_counter()
            page.reset()
            resets += time.perf_counter()
            for turn in episode.turns:
                page.observe()
                if screenshots:
                    page.picture()
                page.step(turn.reply.actions[0])
            passed += page.evidence().raw == 1
    return {"seconds": time.perf_counter() - start, "resets": resets, "passed": passed}


def theirs(env: gymnasium.Env, episodes: list, screenshots: bool) -> dict[str, float]:
    start, passed, resets, kinds = time.perf_counter(), 0, 0.0, env.unwrapped.action_space_config.action_types
    typing, clicking = kinds.index(ActionTypes.FOCUS_ELEMENT_AND_TYPE_TEXT), kinds.index(ActionTypes.CLICK_COORDS)
    for task, episode in episodes:
        seed = task.state["page"]["instance"]["seed"]
        resets -= time.perf_counter()
        env.reset(seed=seed, options={"record_screenshots": screenshots})
        resets += time.perf_counter()
        for turn in episode.turns:
            (given,), (seen,) = turn.reply.actions, turn.observations
            if given.name == "type":
                ref = env.unwrapped.instance.driver.execute_script(
                    "return +document.elementFromPoint(...arguments).dataset.wob_ref", *seen.touched
                )
                step = {"action_type": typing, "ref": ref, "text": given.arguments["text"]}
            else:
                step = {"action_type": clicking, "coords": seen.touched}
            reward = env.step(step)[1]
        passed += reward == 1
    return {"seconds": time.perf_counter() - start, "resets": resets, "passed": passed}


def measure(count: int) -> dict[str, dict[str, float]]:
    os.environ |= {"MINIWOB_CHROME_BINARY": chromium.executable(), "MINIWOB_CHROMEDRIVER": shutil.which("chromedriver")}
    gymnasium.register_envs(miniwob)
    made = ChromeOptions.__init__

    def quiet(options: ChromeOptions) -> None:
        made(options)
        for flag in ("--disable-background-networking", "--disable-component-update", "--proxy-server=127.0.0.1:9"):
            options.add_argument(flag)

    ChromeOptions.__init__ = quiet
    suite, totals, steps = load_suite("miniwob"), Counter(), 0
    for page in PAGES:
        tasks = [suite.task(page, index) for index in range(count)]
        episodes = list(zip(tasks, run_episodes(oracle(), tasks, batch=1), strict=True))
        steps += sum(len(episode.turns) for _, episode in episodes)
        name = f"miniwob/{page.replace('_', '-')}-v1"
        with gymnasium.make(name, reward_processor=get_binary_reward, disable_env_checker=True) as env:
            for screenshots in (False, True):
                for side, found in (
                    ("ours", ours(episodes, screenshots)),
                    ("theirs", theirs(env, episodes, screenshots)),
                ):
                    totals.update({(screenshots, side, name): value for name, value in found.items()})
            started = psutil.Process(env.unwrapped.instance.driver.service.process.pid).children(recursive=True)
        for process in started:  # chromedriver ends only the script by which Debian starts Chromium
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def stepping(shots: bool, side: str) -> float:
        return totals[shots, side, "seconds"] - totals[shots, side, "resets"]

    return {
        title: {
            "steps": steps,
            "agentlab": round(steps / totals[shots, "ours", "seconds"], 1),
            "selenium": round(steps / totals[shots, "theirs", "seconds"], 1),
            "ratio": round(totals[shots, "theirs", "seconds"] / totals[shots, "ours", "seconds"], 2),
            "ratio_without_resets": round(stepping(shots, "theirs") / stepping(shots, "ours"), 2),
            "agentlab_passed": totals[shots, "ours", "passed"],
            "selenium_passed": totals[shots, "theirs", "passed"],
        }
        for title, shots in (("text", False), ("with screenshots", True))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=10, help="of each page (default: 10)")
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    args = parser.parse_args()
    found = measure(args.episodes)
    lines = [f"{title}: {row}, {'met' if row['ratio'] >= TARGET else 'MISSED'}" for title, row in found.items()]
    print(json.dumps(found) if args.json else "\n".join(lines))


if __name__ == "__main__":
    main()
