"""The work that both sides of grpo_step.py do: tasks, tools, one chat template, and the tokens to force."""

import inspect
import time
from dataclasses import replace
from typing import Any

from transformers.utils import get_json_schema
from trl.chat_template_utils import qwen2_5_chat_template

from agentlab.emulator import CORE_APPS, Faults, Phone
from agentlab.episode import Action, Reply, ToolSpec
from agentlab.harness import Harness
from agentlab.harness.harness import conversation
from agentlab.planner.native import NativeFormat
from agentlab.tasks import Task, load_suite

GROUP = 8
APPS = tuple(app for app in CORE_APPS if app.name in ("contacts", "messages", "notes", "assistant"))
HARNESS = Harness(max_reply_tokens=256, max_episode_tokens=1024)
# No two start with the same token, so the rollouts of a group share their prompt and nothing more.
OPENINGS = ("First things first.", "Let me look.", "I will start.", "Here we go.", "Right.", "Okay.", "Sure.", "On it.")


def tasks(groups: int) -> list[Task]:
    """Four turns: read a note, find a contact, send, stop."""
    return [replace(load_suite("core").task("send_note", i), apps=APPS, faults=Faults()) for i in range(groups)]


def scripts(tokenizer: Any, groups: int) -> list[list[list[int]]]:
    """For each rollout and turn, the ids to force. Half of them send the wrong text, so no advantage is zero."""
    tokenizer.chat_template = qwen2_5_chat_template
    native, found = NativeFormat(tokenizer), []
    for task in tasks(groups):
        opening = conversation(HARNESS.instructions, task.goal, [])
        for member in range(GROUP):
            replies = []
            for turn, step in enumerate(task.solution):
                wrong = member % 2 and step.action.name == "send_message"
                action = Action(step.action.name, step.action.arguments | ({"text": "hello"} if wrong else {}))
                replies.append(Reply((action,), step.why if turn else OPENINGS[member]))
            found.append([native.encode(native.write(reply, opening, ())) for reply in replies])
    return found


class StockPhone:
    """The phone as TRL's `environment_factory` wants it: one documented method for each tool."""

    rewarded_at = 0.0

    def reset(self, task: int, **_: Any) -> None:
        self._task = tasks(task + 1)[task]
        self._phone = self._task.phone()

    def get_reward(self) -> float:
        StockPhone.rewarded_at = time.perf_counter()
        self._phone.step(Action("done"))  # TRL samples the last call and does not run it
        return float(self._task.verify(self._phone.evidence()).outcome == "success")


def _method(spec: ToolSpec) -> Any:
    def call(self: StockPhone, **arguments: Any) -> str:
        return str(self._phone.step(Action(spec.name, arguments)))

    types = {name: int if s.get("type") == "integer" else str for name, s in spec.parameters["properties"].items()}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter("self", kind),
        *(inspect.Parameter(n, kind, annotation=t) for n, t in types.items()),
    ]
    call.__name__, call.__annotations__, call.__signature__ = spec.name, types, inspect.Signature(parameters)
    call.__doc__ = spec.description + ("\n\nArgs:\n" if types else "") + "".join(f"    {n}: The {n}.\n" for n in types)
    return call


TOOLS = sorted(Phone(APPS).tools, key=lambda spec: spec.name)
for _spec in TOOLS:
    setattr(StockPhone, _spec.name, _method(_spec))


class SameToolsPhone(Phone):
    """The phone, showing the schemas that TRL derives, so that both sides have one prompt."""

    tools = tuple(ToolSpec(**get_json_schema(getattr(StockPhone(), spec.name))["function"]) for spec in TOOLS)

    @classmethod
    def of(cls, task: Task) -> "SameToolsPhone":
        return cls(task.apps, task.state, seed=task.seed)
