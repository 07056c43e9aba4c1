"""The native call format: the model's own chat template, with its tool calls."""

import copy
from collections.abc import Sequence
from typing import Any

from trl.chat_template_utils import add_response_schema, get_chat_template_end_of_turn_token_id, supports_tool_calling

from agentlab.episode import Action, Message, Reply, ToolSpec
from agentlab.errors import InputError
from agentlab.planner.formats import CallFormat


class NativeFormat(CallFormat):
    name = "native"
    call_start = "<tool_call>"

    def __init__(self, tokenizer: Any, list_tools: bool = True) -> None:
        super().__init__(tokenizer, list_tools)
        advice = "use the call format 'compact'"
        if not tokenizer.chat_template or not supports_tool_calling(tokenizer):
            raise InputError(f"{tokenizer.name_or_path}: its chat template has no tool calls; {advice}")
        if getattr(tokenizer, "response_template", None) is None:
            try:
                add_response_schema(tokenizer)
            except ValueError:
                raise InputError(
                    f"{tokenizer.name_or_path}: no parser is known for its chat template; "
                    f"give the tokenizer a response_template, or {advice}"
                ) from None
        if (end := get_chat_template_end_of_turn_token_id(tokenizer)) is not None:
            self.end = self.decode([end])

    def render(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        return self._apply(messages, tools, prompt=True)

    def write(self, reply: Reply, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        context = self.render(messages, tools)
        whole = self._apply([*messages, Message("assistant", reply=reply)], tools, prompt=False)
        if not whole.startswith(context) or self.end not in whole[len(context) :]:
            raise InputError(
                f"{self.tokenizer.name_or_path}: the chat template does not round-trip: a finished turn must continue "
                f"its own prompt and close with {self.end}. Fix the template, or use the call format 'compact'"
            )
        return whole[len(context) : whole.rindex(self.end)] + self.end

    def parse(self, text: str, context: str, tools: Sequence[ToolSpec]) -> Reply:
        try:
            message = self.tokenizer.parse_response(text + self.end, prefix=context, tools=_schemas(tools))
            calls = [call["function"] for call in message.get("tool_calls") or ()]
            actions = tuple(Action(call["name"], call.get("arguments") or {}) for call in calls)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            return Reply(text=text, problem="the tool call cannot be read")
        if not all(isinstance(action.name, str) and isinstance(action.arguments, dict) for action in actions):
            return Reply(text=text, problem="a tool call needs a name and an object of arguments")
        said = (message.get(key) or "" for key in ("reasoning_content", "content"))
        return Reply(actions, " ".join(said).replace(self.end, "").strip(), text)

    def _apply(self, messages: Sequence[Message], tools: Sequence[ToolSpec], prompt: bool) -> str:
        return self.tokenizer.apply_chat_template(
            [self._message(message) for message in messages],
            tools=_schemas(tools) if self.list_tools and tools else None,
            tokenize=False,
            add_generation_prompt=prompt,
            enable_thinking=False,
        )

    def _message(self, message: Message) -> dict[str, Any]:
        if (reply := message.reply) is None:
            return {"role": message.role, "content": self.text_of(message)}
        if not reply.actions:
            return {"role": "assistant", "content": reply.text or reply.thought}
        calls = [{"type": "function", "function": copy.deepcopy(vars(action))} for action in reply.actions]
        return {"role": "assistant", "content": reply.thought, "tool_calls": calls}


def _schemas(tools: Sequence[ToolSpec]) -> list[dict[str, Any]]:
    return [{"type": "function", "function": vars(tool)} for tool in tools]
