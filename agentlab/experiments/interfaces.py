"""The same tasks by tools, by taps, in batches and over uiautomator2, played by the reference solutions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec

import pandas as pd

from agentlab.episode import Episode
from agentlab.experiments.profiles import TINY
from agentlab.harness import Harness, run_episodes
from agentlab.planner import oracle
from agentlab.planner.compact import CompactFormat
from agentlab.storage import to_frame
from agentlab.tasks import Task, gui_oracle
from agentlab.training.rows import rows, tokenise


def play_every_way(tasks: Sequence[Task], seed: int = 0) -> dict[str, list[Episode]]:
    """The last way serves a phone on a loopback port, and needs the `android` extra."""
    screens = Harness.for_screens(approve=lambda _: True)
    ways = {
        "tools": run_episodes(oracle(), tasks, seed=seed),
        "taps": run_episodes(gui_oracle(), tasks, screens, seed=seed),
        "batched": run_episodes(gui_oracle(batched=True), tasks, screens, seed=seed),
    }
    if not find_spec("uiautomator2"):
        print("uiautomator2 is left out; install agentlab's `android` extra to include it")
        return ways
    from agentlab.emulator.android import android_phones
    from agentlab.emulator.served import PhoneServer

    with PhoneServer() as server, android_phones(adb_port=server.port) as phones:
        return ways | {"uiautomator2": run_episodes(gui_oracle(), tasks, screens, seed=seed, environment=phones)}


def interface_costs(ways: Mapping[str, Sequence[Episode]], model: str, seed: int = 0) -> pd.DataFrame:
    """One row an episode, with the tokens that `model` would write and read in the compact format.

    Reasons are left out of the replies, and the tool list out of the prompt. What is read counts once, as with a cache.
    """
    form = CompactFormat(_tokenizer(model, [episode for found in ways.values() for episode in found]), list_tools=False)
    tables = []
    for way, episodes in ways.items():
        counted = [tokenise(_without_reasons(episode), form) for episode in episodes]
        read = [sum(len(row.ids) for row in rows(episode)) - episode.cost.output_tokens for episode in counted]
        actions = [episode.calls for episode in counted]
        tables.append(to_frame(counted).assign(arm=way, seed=seed, calls=actions, input_tokens=read))
    return pd.concat(tables, ignore_index=True)


def _without_reasons(episode: Episode) -> Episode:
    return replace(episode, turns=tuple(replace(turn, reply=replace(turn.reply, thought="")) for turn in episode.turns))


def _tokenizer(model: str, episodes: Sequence[Episode]) -> object:
    if model == TINY:
        from agentlab.training.tiny import tiny_tokenizer

        return tiny_tokenizer(episodes)
    from transformers import AutoTokenizer

    from agentlab.planner.models import pretrained

    return pretrained(AutoTokenizer, model)
