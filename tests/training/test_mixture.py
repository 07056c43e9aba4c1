from collections import Counter
from dataclasses import replace

import pytest

from agentlab import training
from agentlab.errors import InputError
from agentlab.planner.renaming import KEPT
from agentlab.tasks import load_suite
from agentlab.training.mixture import mixture

TASKS = load_suite("core").tasks("train", 64)
SHOWN = training.curate(list(map(training.mark_errors, training.demonstrations(TASKS, mistake_rate=0.4), TASKS)))
OWN = {tool.name for tool in SHOWN[0].tools}


def batches(episodes=SHOWN, count=100, renamed=0.4, general=0.2, seed=0):
    mixed = mixture(episodes, count, 4, renamed_share=renamed, general_share=general, seed=seed)
    assert len(mixed) == 4 * count
    return [mixed[start : start + 4] for start in range(0, len(mixed), 4)]


def group(episode):
    listed = {tool.name for tool in episode.tools}
    return "general" if episode.template == "general" else "played" if listed <= OWN else "renamed"


def test_groups_have_their_shares_whatever_their_sizes_and_all_along():
    found = [group(batch[0]) for batch in batches()]
    assert Counter(found) == {"played": 40, "renamed": 40, "general": 20}
    assert all(found[start : start + 10].count("general") == 2 for start in range(0, 100, 10))


def test_a_batch_shares_its_list_and_lists_vary():
    phone = [batch for batch in batches() if group(batch[0]) != "general"]
    assert all(episode.tools == batch[0].tools for batch in phone for episode in batch)
    assert len({repr(batch[0].tools) for batch in phone}) > 60
    assert 4 < sum(len(batch[0].tools) == len(OWN) for batch in phone) < 24


def test_a_tool_is_listed_exactly_when_the_phone_knew_it():
    for episode in (episode for batch in batches(general=0, renamed=0.7) for episode in batch):
        listed = {tool.name for tool in episode.tools}
        assert listed >= set(KEPT)
        for turn in (turn for turn in episode.turns if turn.reply.actions):
            assert (turn.reply.actions[0].name in listed) == (turn.error != "unknown_tool")


def test_every_demonstration_comes_up_as_often_and_keeps_its_masks():
    masks = {(e.template, e.task_seed): [turn.masked for turn in e.turns] for e in SHOWN}
    mixed = [episode for batch in batches(general=0) for episode in batch]
    counts = Counter((e.template, e.task_seed) for e in mixed)
    assert counts.keys() == masks.keys() and max(counts.values()) - min(counts.values()) <= 1
    assert all([turn.masked for turn in e.turns] == masks[e.template, e.task_seed] for e in mixed)


def test_episodes_with_lists_of_their_own_do_not_fill_a_batch_with_copies():
    own = [replace(episode, instructions=f"Help {number}.") for number, episode in enumerate(SHOWN[:40])]
    assert all(len({e.instructions for e in batch}) == 4 for batch in batches(own, count=10, general=0))


def test_it_follows_its_seed():
    assert batches(count=5) == batches(count=5) != batches(count=5, seed=1)


def test_shares_beyond_the_whole_are_refused():
    with pytest.raises(InputError, match="add up to 1 at most"):
        batches(renamed=0.9)
