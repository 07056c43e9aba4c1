import json
import math
from collections import Counter
from dataclasses import replace

import pytest

from agentlab.episode import Action, Observation, Reply, Turn
from agentlab.errors import InputError
from agentlab.harness import Harness, replay, run_episodes
from agentlab.planner.compact import CompactFormat
from agentlab.planner.scripted import ScriptedPolicy, noop, oracle
from agentlab.tasks import load_suite
from agentlab.training import demonstrations, mark_errors, tokenise
from agentlab.training.curriculum import Curriculum
from agentlab.training.flywheel.data import curate_collected, hint, hinted, mix, unhinted
from agentlab.training.rows import rows
from agentlab.training.tiny import tiny_tokenizer

HINT = "find_contact, send_message, done"


@pytest.fixture
def task(core_suite):
    return core_suite.task("text_contact", 0, "train")


def test_a_hint_names_only_the_good_calls(task):
    episodes = [mark_errors(e, task) for e in demonstrations([task] * 6, mistake_rate=0.5)]
    episode = next(e for e in episodes if e.success and any(turn.masked for turn in e.turns))
    assert hint(episode).replace("list_messages, ", "") == HINT  # the demonstrator may check its message
    assert hinted(task, HINT).goal == f"{task.goal}\nHint: {HINT}"
    with pytest.raises(InputError, match="success"):
        hint(run_episodes(noop(), [task])[0])


def test_no_training_row_holds_the_hint(task):
    thoughts = ["The HINT says to look first.", "Now send it.", "That was send_message, then done."]

    def script(context):
        for thought, step in zip(thoughts, task.solution, strict=True):
            yield Reply((step.action,), thought, text=f"{thought} {step.action}", reasoning=HINT)

    [played] = run_episodes(ScriptedPolicy("reader", script), [hinted(task, HINT)])
    call_format = CompactFormat(tiny_tokenizer([played]), list_tools=False)
    played = tokenise(played, call_format)
    played = replace(played, turns=(replace(played.turns[0], masked="why"), *played.turns[1:]))
    plain = unhinted(played, task)
    assert [turn.reply.thought for turn in plain.turns] == ["", "Now send it.", ""]
    assert [turn.masked for turn in plain.turns] == ["why", None, None]
    assert plain.goal == task.goal and plain.success and replay(task, plain).success
    assert all(turn.reply.tokens is None for turn in plain.turns)
    before, after = (
        "".join(call_format.decode(r.ids) for r in rows(e)) for e in (played, tokenise(plain, call_format))
    )
    assert HINT in before and HINT not in after and "hint" not in f"{after}{plain.turns}".lower()


def test_recall_is_that_of_the_plain_goal():
    suite = load_suite("full")
    harness = Harness(memory=True, skills=True, **suite.budgets)
    task = suite.task("buy_cheapest", 0, "train")
    lure = " ".join(record["text"] for record in list(task.state["memories"].values())[:3])
    plain, played = run_episodes(oracle(), [task, hinted(task, lure)], harness, seed=[0, 0])
    assert played.supplied != plain.supplied
    assert replace(unhinted(played, task), metadata={}) == plain


def test_a_hint_that_was_handed_to_a_sub_agent_is_removed():
    task = load_suite("full").task("number_to_payment", 0, "train")
    first, given = task.solution[0], "contacts_agent, pay, done"
    passed = replace(first.action, arguments={"goal": f"{first.action.arguments['goal']}\nHint: {given}"})
    passing = replace(hinted(task, given), solution=(replace(first, action=passed), *task.solution[1:]))
    [played] = run_episodes(oracle(), [passing])
    assert hint(played) == given and given in played.turns[0].handoff.goal
    plain = unhinted(played, task)
    assert plain.success and given not in repr(plain)


def test_an_episode_of_another_task_is_refused(task, core_suite):
    [played] = run_episodes(oracle(), [hinted(task, HINT)])
    with pytest.raises(InputError, match="not played on this task"):
        unhinted(played, core_suite.task("text_contact", 1, "train"))


@pytest.fixture(scope="module")
def tasks(core_suite):
    return core_suite.tasks("train", 20)


@pytest.fixture(scope="module")
def solved(tasks):
    return run_episodes(oracle(), tasks)


def saying(text):
    return ScriptedPolicy("model", lambda _: iter([Reply(text=text)]))


def test_only_new_successes_are_kept(tasks, solved):
    reworded = replace(solved[1], turns=tuple(replace(t, reply=replace(t.reply, thought="")) for t in solved[1].turns))
    episodes = [*solved[:3], reworded, *run_episodes(noop(), tasks[:1])]
    found = curate_collected(episodes, [*tasks[:3], tasks[1], tasks[0]], known=solved[:1])
    assert [episode.template for episode in found.kept] == [task.template for task in tasks[1:3]]
    assert found.dropped == {"duplicate": 2, "failure": 1} and not found.quarantine


def test_doubtful_records_are_quarantined_with_their_reason(tasks, solved):
    task, good = tasks[0], solved[0]
    forged = replace(good, turns=good.turns[-1:])
    altered = replace(good, turns=(replace(good.turns[0], observations=(Observation("fine"),)), *good.turns[1:]))
    slips = [Turn(Reply((Action(name),)), (Observation(""),)) for name in ("ring", "buzz", "beep")]
    flailing = replay(task, replace(good, turns=(*slips, *good.turns)))
    [with_hint] = run_episodes(oracle(), [hinted(task, "add_alarm")])
    found = curate_collected([forged, altered, flailing, with_hint], [task] * 4, saying('{"keep": "maybe"}'))
    reasons = " | ".join(reason for _, reason in found.quarantine)
    assert not found.kept and len(found.quarantine) == 4
    assert all(part in reasons for part in ("fails when", "results differ", "hint", "turns are errors (rules)"))
    assert [(d["by"], d["asked"], bool(d["refused"])) for d in found.decisions] == [("rules", "model", True)]


def test_a_curator_decides_on_sound_records(tasks, solved):
    found = curate_collected(solved[:1], tasks[:1], saying(json.dumps({"keep": False, "reason": "luck"})))
    assert not found.kept and found.quarantine[0][1] == "luck (model)"


@pytest.mark.parametrize("split", ["dev", "test", "novel"])
def test_an_evaluation_episode_gets_into_no_data_even_under_another_label(core_suite, solved, split):
    task = core_suite.task("set_alarm", 0, split)
    [episode] = run_episodes(oracle(), [task])
    for label in (split, "train"):
        found = curate_collected([replace(episode, split=label)], [replace(task, split=label)])
        assert found.dropped == {"kept for evaluation": 1}
        with pytest.raises(InputError, match=f"group 'mine', episode 2 .set_alarm.: is from the {split} split"):
            mix({"mine": [solved[0], replace(episode, split=label)]}, {"mine": 1}, 4)


def test_groups_are_mixed_by_weight_and_not_by_size(solved):
    groups = {"large": solved[:18], "small": solved[18:], "empty": []}
    weights, never, often = {"large": 1, "small": 3, "empty": 4}, solved[0].template, solved[1].template
    drawn = mix(groups, weights, 800, template_weights={never: 0, often: 4})
    counts = Counter(episode.template for episode in drawn)
    assert len(drawn) == 800 and sum(episode in solved[18:] for episode in drawn) == pytest.approx(600, abs=1)
    assert (counts[never], counts[often]) == (0, pytest.approx(40, abs=1))
    assert mix(groups, weights, 30, seed=1) == mix(groups, weights, 30, seed=1) != mix(groups, weights, 30, seed=2)


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"mien": 1}, "did you mean 'mien'"), ({"mine": math.nan}, "finite"), ({"mine": 0}, "above 0")],
)
def test_bad_weights_are_named(solved, weights, message):
    with pytest.raises(InputError, match=message):
        mix({"mine": solved}, weights, 4)


def test_a_varied_task_is_weighted_as_its_template(tasks, solved):
    names = ["obstacle:set_alarm+transient", "composition:set_alarm+add_event", "add_event"]
    episodes = [replace(solved[0], template=name) for name in names]
    assert mix({"a": episodes}, {"a": 1}, 2, template_weights={"set_alarm": 0}) == [episodes[2]] * 2
    curriculum = Curriculum()
    curriculum.begin([replace(tasks[0], template=name) for name in names], seed=0)
    assert Counter(task.template for task in curriculum.pick(40)) == dict(zip(names, (10, 10, 20), strict=True))
