import re

import pytest
from jsonschema import Draft202012Validator
from trl import chat_template_utils as templates

from agentlab.errors import InputError
from agentlab.training import Training, general_calls, sft_trainer

EPISODES = general_calls(2000)


def calls(episode):
    return episode.turns[0].reply.actions


def test_an_episode_depends_on_its_seed_and_index_alone():
    assert general_calls(20) == EPISODES[:20] and general_calls(0) == []
    assert not {e.goal for e in general_calls(20, seed=1)} & {e.goal for e in EPISODES[:20]}
    with pytest.raises(InputError, match="count must be 0 or more"):
        general_calls(-1)


def test_each_call_fits_its_schema_and_its_values_are_in_the_request():
    for episode in EPISODES:
        schemas = {tool.name: tool.parameters for tool in episode.tools}
        assert len(schemas) == len(episode.tools)
        for action in calls(episode):
            Draft202012Validator(schemas[action.name] | {"additionalProperties": False}).validate(action.arguments)
            for value in action.arguments.values():
                words = value if isinstance(value, list) else [value]
                assert isinstance(value, bool) or all(str(word) in episode.goal for word in words)
                assert value is not False or re.search("without|with no", episode.goal)


def test_the_mix_is_broad():
    assert {(e.template, e.capability, e.success, len(e.turns)) for e in EPISODES} == {("general", "general", True, 1)}
    assert {len(e.tools) for e in EPISODES} == {1, 2, 3, 4}
    counts = [len(calls(e)) for e in EPISODES]
    assert 240 < counts.count(0) < 360 and 60 < counts.count(2) < 180
    assert all(e.turns[0].reply.thought for e in EPISODES if not calls(e))
    actions = [action for e in EPISODES for action in calls(e)]
    assert {type(value) for action in actions for value in action.arguments.values()} == {str, int, float, bool, list}
    assert len({action.name for action in actions}) > 700 and len({e.goal for e in EPISODES}) > 1980


def test_neither_the_first_tool_nor_the_order_of_the_request_gives_the_call_away():
    pairs = [e for e in EPISODES if len(e.tools) == 2 and len(calls(e)) == 1]
    assert 0.4 < sum(e.tools[0].name == calls(e)[0].name for e in pairs) / len(pairs) < 0.6
    places = [[e.goal.find(str(value)) for value in calls(e)[0].arguments.values()] for e in pairs]
    in_order = [first < second for first, second in (each for each in places if len(each) == 2 and -1 not in each)]
    assert 0.4 < sum(in_order) / len(in_order) < 0.6


def test_no_tool_is_about_the_phones_apps():
    text = " ".join(f"{tool.name} {tool.description}" for e in EPISODES for tool in e.tools).lower()
    assert not re.search("contact|message|calendar|event|alarm|note|setting", text)


@pytest.mark.parametrize("template", [None, templates.qwen3_instruct_2507_chat_template], ids=["compact", "native"])
def test_sft_trains_on_each_reply_and_nothing_else(make_policy, tmp_path, template):
    policy, episodes = make_policy(template=template, call_format="native" if template else "compact"), EPISODES[:60]
    dataset = sft_trainer(policy, episodes, Training(tmp_path, 1, 1e-3)).train_dataset
    for episode, labels in zip(episodes, dataset["labels"], strict=True):
        text = policy.format.decode([label for label in labels if label != -100][:-1])
        assert policy.format.parse(text, "", episode.tools).actions == calls(episode)
        assert episode.turns[0].reply.thought in text


def test_a_compact_agent_rehearses_general_calls_in_its_models_own_format(make_policy, tmp_path):
    template, trained = templates.qwen3_instruct_2507_chat_template, {}
    for call_format in ("compact", "native"):
        policy = make_policy(template=template, call_format=call_format)
        trained[call_format] = list(sft_trainer(policy, EPISODES[:20], Training(tmp_path, 1, 1e-3)).train_dataset)
    assert trained["compact"] == trained["native"]
