from collections import Counter

import pytest
from notebook_cells import study

from agentlab.errors import InputError
from agentlab.experiments import Run, resolve

CELLS = study("11")
FEW = {"only_templates": "quiet_phone,usual_alarm", "demonstrations": 16, "eval_episodes": 2, "held_out_episodes": 0}


def helped(episode):
    return bool(episode.supplied.guidance), bool(episode.supplied.recalled)


def test_each_template_is_demonstrated_in_every_context_equally(tmp_path):
    shown = Run(resolve("smoke", suite="full", **FEW), tmp_path).demonstrations
    counts = {name: Counter(helped(e) for e in shown if e.template == name) for name in ("quiet_phone", "usual_alarm")}
    assert Counter(guided for guided, _ in counts["quiet_phone"].elements()) == {False: 4, True: 4}
    assert counts["usual_alarm"] == {(False, False): 4, (False, True): 4}  # its goal names no skill
    assert all(episode.success for episode in shown)


def test_one_checkpoint_plays_all_arms(tmp_path, few_tasks):
    run = Run(resolve("smoke", suite="full", model="tiny-24x1", sft_steps=1, **FEW), tmp_path)
    read = CELLS.record_harness(run).episodes.groupby("arm")["input_tokens"].size()
    assert read.to_dict() == dict.fromkeys(("model_only", "skills", "memory", "full"), 2)
    assert len(list(run.cache.glob("sft-*"))) == 1
    played = [run.variant(skills=on, memory=on).evaluate("sft") for on in (False, True)]
    assert [[*map(any, zip(*map(helped, episodes), strict=True))] for episodes in played] == [[False] * 2, [True] * 2]


def test_unseen_templates_need_a_record_or_a_skill_that_no_demonstration_read(tmp_path):
    names = "quiet_phone,bedtime_with_music,two_routines,encore_song,newest_number,cancel_order_of_two"
    run = Run(resolve("smoke", suite="full", only_templates=names, demonstrations=4), tmp_path)
    assert CELLS.unseen_templates(run) == ["encore_song", "newest_number"]


def test_a_checkpoint_that_met_one_context_is_refused(tmp_path):
    with pytest.raises(InputError, match="mixed_contexts"):
        CELLS.record_harness(Run(resolve("smoke", suite="full", mixed_contexts=False), tmp_path))


def test_a_suites_budgets_are_defaults_that_a_parameter_overrides():
    assert (resolve(suite="full").max_turns, resolve(suite="full", max_turns=5).max_turns) == (72, 5)
