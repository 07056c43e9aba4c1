"""Episodes as OpenAI messages, with a weight on each model turn."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

from agentlab.episode import IMPORTED, Episode, Message, ToolSpec, Turn
from agentlab.harness.harness import by_team, prompts, threads
from agentlab.outputs import creating
from agentlab.training.guards import for_evaluation
from agentlab.training.trajectories.episodes import ORIGIN, Origin
from agentlab.training.trajectories.importing import Source, each_episode, output_path

NOT_RUN = "not run"


def export_trajectories(source: Source, out: str | Path, *, successes_only: bool = False) -> dict[str, int]:
    """Write episodes, or anything that `read_trajectories` reads, as JSON Lines. Returns counts of what was written.

    A masked turn has weight 0. Each turn of a team, and each goal of a sub-agent, is a record of its own.
    """
    counted = ("episodes", "records", "turns", "masked_turns", "unsuccessful", "for_evaluation", "left_out")
    totals = dict.fromkeys(counted, 0)
    with creating(output_path(out, source)) as file:
        for episode in each_episode(source):
            if not episode.turns or (successes_only and not episode.success):
                totals["left_out"] += 1
                continue
            if episode.supplied.user_memory:
                Path(file.name).chmod(0o600)
            for record in _records(episode):
                file.write(json.dumps(record) + "\n")
                totals["records"] += 1
            totals["episodes"] += 1
            totals["turns"] += len(episode.turns)
            totals["masked_turns"] += sum(bool(turn.masked) for turn in episode.turns)
            totals["unsuccessful"] += not episode.success
            totals["for_evaluation"] += bool(for_evaluation(episode))
    return totals


def _records(episode: Episode) -> Iterator[dict[str, Any]]:
    verdict = episode.verdict
    marks: dict[str, Any] = {"outcome": verdict.outcome, "reward": verdict.progress}
    if verdict.outcome == "success" and not verdict.judged:
        marks = {}
    if episode.suite:
        marks[ORIGIN] = {field.name: getattr(episode, field.name) for field in fields(Origin)}
    if not by_team(episode):
        for messages, tools, turns in threads(episode):
            yield _record(messages, turns, tools, complete=episode.stop != IMPORTED) | marks
        return
    for turn, (context, tools) in zip(episode.turns, prompts(episode), strict=True):
        yield _record((*context, Message("assistant", reply=turn.reply)), [turn], tools, complete=False) | marks


def _record(
    messages: Sequence[Message], turns: Sequence[Turn], tools: Sequence[ToolSpec], complete: bool
) -> dict[str, Any]:
    """With `complete`, the calls that a batch never reached get a result, as the API wants one for each."""
    chat: list[dict[str, Any]] = []
    waiting: list[str] = []
    ids, weights = (f"call{number:05}" for number in count()), (int(not turn.masked) for turn in turns)
    for index, message in enumerate(messages):
        text = "".join(map(str, message.parts))
        if message.role == "tool":
            chat.append({"role": "tool", "tool_call_id": waiting.pop(0), "content": text})
            continue
        chat += [{"role": "tool", "tool_call_id": each, "content": NOT_RUN} for each in waiting if complete]
        waiting = []
        if (reply := message.reply) is None:
            chat += [{"role": message.role, "content": text}] if text or index > 1 else []
        elif not reply.actions:
            said = {"role": "assistant", "content": reply.text or reply.thought, "weight": next(weights)}
            chat.append(said | {"reasoning_content": reply.reasoning} if reply.reasoning else said)
        else:
            waiting = [next(ids) for _ in reply.actions]
            functions = [
                {"name": action.name, "arguments": json.dumps(action.arguments, ensure_ascii=False)}
                for action in reply.actions
            ]
            calls = [{"id": i, "type": "function", "function": f} for i, f in zip(waiting, functions, strict=True)]
            said = {"role": "assistant", "content": reply.thought or None}
            chat.append({**said, "tool_calls": calls, "weight": next(weights)})
    schemas = [{"type": "function", "function": vars(tool)} for tool in tools]
    return {"messages": chat, "tools": schemas} if schemas else {"messages": chat}
