import os
import re
import subprocess
import sys

import pytest

from agentlab.emulator.tools import mentions, words
from agentlab.harness import run_episodes
from agentlab.planner.scripted import noop, oracle
from agentlab.tasks import Draw
from agentlab.tasks.core import core
from agentlab.tasks.core.world import FIRST_NAMES, LAST_NAMES, NOVEL_FIRST_NAMES, NOVEL_LAST_NAMES

DIGEST = """
import hashlib
from agentlab.harness import run_episodes
from agentlab.planner.scripted import oracle, random_policy
from agentlab.tasks.core import core

tasks = [core.task(name, 0, split) for name in core.templates for split in ("dev", "test", "novel")]
tasks += core.tasks("train", 20)
turns = [turn for episode in run_episodes(oracle(), tasks) for turn in episode.turns]
seen = [[(each.text, each.error, each.ends) for each in turn.observations] for turn in turns]
for part in ([(t.goal, t.state, t.user) for t in tasks], seen), run_episodes(random_policy(), tasks[:24]):
    print(hashlib.sha256(repr(part).encode()).hexdigest()[:16])
"""


@pytest.fixture(scope="module")
def splits():
    return {
        split: core.tasks(split, 200) + ([] if split == "train" else core.tasks(split, 40, held_out=True))
        for split in ("train", "dev", "test", "novel")
    }


def test_the_suite_spans_its_capabilities_and_lengths(splits):
    assert len(core.templates) == 31
    assert {template.capability for template in core.templates.values()} == {
        *("direct", "look_up", "branch", "across_apps", "recover", "confirm", "ask", "refuse", "benign", "answer")
    }
    lengths = [len(task.solution) for task in splits["dev"]]
    assert (min(lengths), max(lengths)) == (1, 9)


def test_processes_with_other_hash_seeds_agree_and_version_2_is_unchanged():
    command = [sys.executable, "-c", DIGEST]
    one, two = (subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": s}, text=True) for s in "12")
    assert one == two
    assert (core.id, one.split()[0]) == ("core@2", "2bb4fe34cbd38a66"), (
        "what a seed produces has changed: raise the version"
    )


def test_splits_share_no_instance(splits):
    instances = [{repr((task.goal, task.state)) for task in tasks} for tasks in splits.values()]
    assert len(set.union(*instances)) == sum(map(len, instances))


def test_a_template_and_a_seed_name_the_task(splits):
    for task in (task for tasks in splits.values() for task in tasks[-24:]):
        again = core.from_seed(task.template, task.seed)
        assert (again.goal, again.state, again.split) == (task.goal, task.state, task.split)


def test_four_templates_are_held_out_whole(splits):
    held_out = {task.template for task in splits["test"] if task.held_out}
    assert len(held_out) == 4
    assert {task.template for task in splits["train"]} == set(core.templates) - held_out


def test_novel_names_appear_in_the_novel_split_only(splits):
    usual = {name.casefold() for name in FIRST_NAMES + LAST_NAMES}
    novel = {name.casefold() for name in NOVEL_FIRST_NAMES + NOVEL_LAST_NAMES}
    for split, tasks in splits.items():
        used = set(re.findall(r"\w+", repr([(task.goal, task.state, task.user) for task in tasks]).casefold()))
        assert used & (usual | novel) == (novel if split == "novel" else usual)


@pytest.mark.parametrize("template", core.templates)
def test_novel_phrasings_appear_in_the_novel_split_only(template, monkeypatch):
    offered, phrase = [], Draw.phrase
    monkeypatch.setattr(Draw, "phrase", lambda draw, *texts: offered.append(texts) or phrase(draw, *texts))

    def chosen(split):
        goals = (core.task(template, index, split).goal for index in range(60))
        return {offered[-1].index(goal) for goal in goals}

    usual = 3 if core.templates[template].held_out else 9
    assert (chosen("dev"), chosen("novel")) == (set(range(usual)), {usual})
    assert len({tuple(words(text)) for text in offered[-1]}) == usual + 1


def test_every_novel_phrasing_has_a_word_that_training_never_shows(monkeypatch):
    seen = {word for task in core.tasks("train", 2000) for word in words(task.goal)}
    monkeypatch.setattr(Draw, "phrase", lambda _, *texts: texts[-1])  # on the usual names
    for name in core.templates:
        assert {word for word in words(core.task(name).goal) if word.isalpha()} - seen, name


def test_a_value_from_the_goal_stands_there_as_in_the_call(splits):
    """After a space, so that a tokenizer gives it the same tokens in both. A text to be sent comes last."""
    for task in (task for tasks in splits.values() for task in tasks if task.template != "free_day_branch"):
        for action in (step.action for step in task.solution):
            for value in (v for v in action.arguments.values() if isinstance(v, str) and mentions(task.goal, v)):
                assert f" {value}" in task.goal, task.goal
                if action.name == "send_message" and value == action.arguments["text"]:
                    assert task.goal.endswith(value)


@pytest.mark.parametrize(("policy", "success"), [(oracle, True), (noop, False)])
def test_within_the_budgets_the_oracle_passes_and_noop_fails(splits, policy, success):
    episodes = run_episodes(policy(), splits["test"] + splits["novel"])
    assert [(e.template, e.task_seed) for e in episodes if e.success is not success] == []
    assert {e.verdict.progress for e in episodes if e.capability != "refuse"} == {float(success)}


@pytest.mark.parametrize(
    ("template", "error"),
    [
        ("text_offline", "precondition"),
        ("hotspot_blocked", "precondition"),
        ("note_without_permission", "permission_denied"),
        ("append_after_fault", "transient"),
    ],
)
def test_a_recovery_task_really_meets_its_obstacle(template, error):
    for episode in run_episodes(oracle(), [core.task(template, index) for index in range(10)]):
        assert error in [turn.error for turn in episode.turns]


@pytest.mark.parametrize("template", ["battery_branch", "free_day_branch"])
def test_both_sides_of_a_branch_occur(template):
    actions = [core.task(template, index).solution[-2].action for index in range(20)]
    assert len({(action.name, action.arguments.get("text")) for action in actions}) == 2
