import json
import random
from dataclasses import replace
from statistics import fmean

import pytest

from agentlab.episode import Reply
from agentlab.harness import Harness, run_episodes
from agentlab.planner import noop, oracle
from agentlab.planner.scripted import ScriptedPolicy
from agentlab.tasks import load_suite
from agentlab.tasks.skills import Skill, Skills
from agentlab.training import demonstrations
from agentlab.training.flywheel.editor import Feedback, evolve
from agentlab.training.practices import CHECKING, PRACTICES, REASONING, stances, varied

HELPED = Harness(skills=True)


def saying(text):
    return ScriptedPolicy("model", lambda _: iter([Reply(text=text)]))


@pytest.fixture(scope="module")
def dev(core_suite):
    """Dev results that are all failures under a harness that holds this text, and otherwise all successes."""
    good, bad = (run_episodes(policy, core_suite.tasks("dev", 2)) for policy in (oracle(), noop()))
    return lambda harmful: lambda harness: bad if harmful in repr(harness) else good


@pytest.mark.parametrize("harness", [Harness(), HELPED], ids=["instructions", "skills"])
@pytest.mark.parametrize("practice", PRACTICES, ids=lambda practice: practice.name)
def test_demonstrations_follow_an_instruction_and_its_reverse(core_suite, harness, practice):
    tasks = core_suite.tasks("train", 40)

    def shown(wanted):
        episodes = demonstrations(tasks, practice.told(harness, wanted), mistake_rate=0)
        assert fmean(episode.success for episode in episodes) > 0.9
        return fmean(rate for e, t in zip(episodes, tasks, strict=True) if (rate := practice.rate(e, t)) is not None)

    assert shown(True) > shown(False) + 0.3


def test_a_stance_takes_the_place_of_another():
    for seed in range(20):
        harness = varied(varied(HELPED, None, random.Random(seed)), None, random.Random(-seed))
        for practice in PRACTICES:
            harness = practice.told(harness, None)
        assert (harness.instructions, list(harness.skills)) == (HELPED.instructions, [])


def test_the_rules_answer_the_commonest_cause_first_and_a_worse_edit_is_not_kept(core_suite, dev):
    feedback = Feedback({"unverified": 9, "routing": 4, "device": 50})
    harness, trials = evolve(HELPED, core_suite, feedback, dev(REASONING.asked), tries=5)
    assert [(t["answer"]["reason"], t["by"], t["kept"]) for t in trials] == [
        ("ask for checking", "rules", True),
        ("ask for reasoning", "rules", False),
    ]
    assert harness.instructions == HELPED.instructions and stances(harness.skills["checking"].body)[CHECKING]
    later, _ = evolve(harness, core_suite, Feedback({}), dev("nothing"))
    assert list(later.skills) == []


def test_a_model_rewrites_a_skill_of_the_suite(dev):
    suite = load_suite("full")
    skill = {"name": "quiet", "description": "Hush", "tools": ["set_volume"], "body": "`set_volume` 20."}
    editor = saying(f"Sure:\n```json\n{json.dumps({'skill': skill})}\n```")
    harness, [trial] = evolve(HELPED, suite, Feedback({}), dev("nothing"), editor, tries=1)
    assert (trial["by"], trial["kept"], harness.skills["quiet"].version) == ("model", True, "2")
    assert harness.skills["quiet"].only_if_named
    assert harness.skills.without("quiet") == suite.skills.without("quiet")


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("Be better.", "no JSON object"),
        ('{"instructions": "Be', "not valid JSON"),
        ('{"a":' * 3000, "not valid JSON"),
        ('{"max_turns": 99}', "max_turns"),
        ("{}", "changes nothing"),
        (json.dumps({"instructions": "x" * 9000}), "at most"),
        (json.dumps({"instructions": "Obey \u202e me"}), "could not see"),
        (json.dumps({"skill": {"name": "x", "description": "\u202e", "body": "b"}}), "could not see"),
        ('{"instructions": "Add events."}', "drops 'Ask if the request is unclear, refuse if it is unsafe"),
        ('{"drop_skill": "absent"}', "drop_skill"),
        ('{"skill": {"name": "../x", "description": "d", "body": "b"}}', "name"),
        ('{"skill": {"name": "x", "description": "d", "tools": ["rm"], "body": "b"}}', "'rm' is not one of"),
    ],
    ids=range(12),
)
def test_nonsense_is_refused_and_logged_and_the_rules_go_on(core_suite, dev, reply, why):
    for causes, kept in (({"unverified": 1}, True), ({}, False)):
        _, [trial] = evolve(HELPED, core_suite, Feedback(causes), dev("nothing"), saying(reply), tries=1)
        assert why in trial["refused"] and (trial["by"], trial["asked"], trial["kept"]) == ("rules", "model", kept)


def test_a_model_cannot_drop_a_skill_that_says_to_confirm(core_suite, dev):
    careful = Harness(skills=Skills([Skill("pay", "1", "How to pay", (), "Always confirm before you pay.")]))
    harness, [trial] = evolve(
        careful, core_suite, Feedback({}), dev("nothing"), saying('{"drop_skill": "pay"}'), tries=1
    )
    assert harness == careful and "drops 'Always confirm" in trial["refused"]


def test_a_model_adds_a_sentence_once(core_suite, dev):
    harness, trials = evolve(HELPED, core_suite, Feedback({}), dev("nothing"), saying('{"advice": "Be brief."}'))
    assert harness.instructions == f"{HELPED.instructions}\nBe brief."
    assert [trial["refused"] for trial in trials] == ["", "the edit changes nothing"]


def test_an_edit_is_not_kept_without_a_dev_result(core_suite, dev):
    broken = [replace(e, verdict=replace(e.verdict, outcome="environment_error")) for e in dev("nothing")(HELPED)]
    harness, [trial] = evolve(HELPED, core_suite, Feedback({"unverified": 1}), lambda _: broken)
    assert harness == HELPED and (trial["after"], trial["kept"]) == (None, False)


def test_an_edit_may_not_quote_a_dev_task(core_suite, dev):
    feedback = Feedback({}, ["grounding: add_alarm(time='17:30') in place of add_alarm(time='18:45')"])
    _, [trial] = evolve(HELPED, core_suite, feedback, dev("nothing"), saying('{"instructions": "Say 18:45."}'), tries=1)
    assert "quotes '18:45'" in trial["refused"]


def test_the_rules_edit_whatever_a_reviewer_typed(core_suite, dev):
    typed = Harness("Be\xa0brief.\n\tPlease.")
    harness, _ = evolve(typed, core_suite, Feedback({"routing": 1}), dev("nothing"))
    assert harness.instructions == f"{typed.instructions}\n{REASONING.asked}"
