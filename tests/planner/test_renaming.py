from dataclasses import replace

import pytest

from agentlab.episode import Action, Reply, ToolSpec
from agentlab.harness import run_episodes
from agentlab.planner import Renamed, oracle
from agentlab.planner.compact import read_reply, with_guide, write_reply
from agentlab.planner.renaming import KEPT, SYNONYMS, Naming
from agentlab.tasks import load_suite

TASKS = load_suite("core").tasks("dev", 30)
TOOLS = TASKS[0].phone().tools


def names(tools):
    return {tool.name for tool in tools} - set(KEPT)


def order(tool):
    return list(tool.parameters["properties"])


class Reader:
    """The oracle, for whom a tool is what its description says. It writes its arguments in the order of the list."""

    name = "reader"

    def __init__(self):
        self.oracle, self.contexts = oracle(), []

    def act(self, contexts):
        self.contexts += contexts
        return [self.written(reply, c.tools) for c, reply in zip(contexts, self.oracle.act(contexts), strict=True)]

    def written(self, reply, tools):
        said = {tool.name: tool.description for tool in TOOLS}
        listed = {tool.description: tool.name for tool in tools}
        calls = tuple(Action(listed[said[call.name]], call.arguments) for call in reply.actions)
        return read_reply(write_reply(Reply(calls), tools), tools)

    def release(self, handle):
        self.oracle.release(handle)


def test_a_policy_that_reads_its_list_passes_and_is_recorded_in_the_phones_names():
    reader = Reader()
    played = run_episodes(Renamed(reader), TASKS)
    assert all(episode.success for episode in played)
    for episode, plain in zip(played, run_episodes(oracle(), TASKS), strict=True):
        assert [turn.reply.actions for turn in episode.turns] == [turn.reply.actions for turn in plain.turns]
    assert len({tuple(tool.name for tool in context.tools) for context in reader.contexts}) == 4
    for context in reader.contexts:
        earlier = {call.name for message in context.messages if message.reply for call in message.reply.actions}
        assert earlier - set(KEPT) <= names(context.tools)


def test_a_policy_that_knows_the_names_by_heart_passes_only_what_needs_no_tool():
    played = run_episodes(Renamed(oracle()), TASKS)
    assert {episode.capability for episode in played if episode.success} == {"refuse", "answer"}  # the oracle knows
    assert any("no tool named add_alarm" in str(turn.observations[0]) for e in played for turn in e.turns)


@pytest.mark.parametrize("suite", ["core", "full"])
def test_a_naming_gives_every_tool_a_new_name_of_its_own(suite):
    tools = [spec for app in load_suite(suite).apps for spec in app.specs]
    for seed in range(20):
        for unseen in (False, True):
            shown = Naming(tools, seed, unseen).tools
            assert len(names(shown)) == len(names(tools)) and not names(shown) & names(tools)


def test_evaluation_uses_no_name_or_word_that_training_does():
    seen, unseen = ({n for seed in range(300) for n in names(Naming(TOOLS, seed, u).tools)} for u in (False, True))
    assert not seen & unseen
    assert not {words[-1] for words in SYNONYMS.values()} & {w for k, ws in SYNONYMS.items() for w in (k, *ws[:-1])}


def test_arguments_are_permuted_and_optional_ones_stay_last():
    tool = ToolSpec("look", "Look.", {"properties": {"a": {}, "b": {}, "c": {}}, "required": ["b", "c"]})
    assert {"".join(order(Naming([tool], seed).tools[0])) for seed in range(20)} == {"bca", "cba"}


def test_the_list_has_types_and_descriptions():
    lines = with_guide("Help.", TOOLS).splitlines()
    assert "> switch_alarm id (integer) | on (on, off): Switch an alarm on or off, and keep it." in lines
    assert "> add_alarm time (24-hour time, such as 7:30): Set a new alarm." in lines
    schemas = {
        "tags": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]},
        "size": {"type": "number", "description": "In\nmetres"},
        "rest": True,
    }
    tool = replace(TOOLS[0], description="Two\nlines.", parameters={"properties": schemas, "required": ["size"]})
    assert with_guide("Help.", [tool]).splitlines()[-1] == (
        "> find_contact tags (array, optional) | size (number, In metres) | rest (any, optional): Two lines."
    )
