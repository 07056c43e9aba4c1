import math
from collections import Counter
from pathlib import Path

import pytest

from agentlab.errors import InputError
from agentlab.tasks import Task
from agentlab.training.curriculum import Curriculum, share, standing

STORED = Path(__file__).parents[1] / "fixtures" / "steering-v1"
POOL = [Task("goal", (), template=name, seed=seed) for seed in range(3) for name in "abc"]


def begun(*args, seed=0, **options):
    (curriculum := Curriculum(*args, **options)).begin(POOL, seed)
    return curriculum


def counts(curriculum, groups):
    return Counter(task.template for task in curriculum.pick(groups))


def test_standings_and_their_shares():
    rates = (None, math.nan, 0, 0.1, 0.11, 0.89, 0.9, 1)
    assert list(map(standing, rates)) == [s for s in ("unseen", "unsolved", "unstable", "mastered") for _ in range(2)]
    assert list(map(share, rates)) == [1, 1, 0.2, 0.2, 1, 1, 0.2, 0.2]
    with pytest.raises(InputError, match="from 0 to 1"):
        share(90)


def test_groups_go_by_weight_times_share():
    rates = {"a": 0, "b": 0.5, "c": 1}
    assert counts(begun(rates=rates), 70) == pytest.approx({"a": 10, "b": 50, "c": 10}, abs=1)
    assert counts(begun({"a": 5, "c": 0}, rates), 70) == pytest.approx({"a": 35, "b": 35}, abs=1)
    assert counts(begun({"a": 5}, rates, adaptive=False), 70) == pytest.approx({"a": 50, "b": 10, "c": 10}, abs=1)


def test_a_watched_template_returns_when_its_rate_moves():
    curriculum = begun(rates={"a": 0, "c": 1})
    shares = curriculum.observe(POOL[:3], [[True, False, False, None], [None] * 4, [True, True, True, False]])
    assert shares == {"unseen_share": 1 / 3, "unsolved_share": 1 / 3, "unstable_share": 0, "mastered_share": 1 / 3}
    assert curriculum.rates == pytest.approx({"a": 1 / 6, "c": 0.875})
    assert counts(curriculum, 30) == {"a": 10, "b": 10, "c": 10}


def test_instances_come_in_turn_and_the_seed_orders_the_templates():
    assert [task.seed for task in begun().pick(15) if task.template == "a"] == [0, 1, 2, 0, 1]
    assert begun().pick(9) == begun().pick(9) and len({begun(seed=s).pick(1)[0].template for s in range(20)}) == 3


def test_no_task_of_an_evaluation_enters(core_suite):
    for split in ("dev", "test", "novel"):
        with pytest.raises(InputError, match=f"task 10 .* {split} split"):
            Curriculum().check([*POOL, *core_suite.tasks(split, 1)])
    with pytest.raises(InputError, match="held out"):
        Curriculum().check(core_suite.tasks("dev", 1, held_out=True))


@pytest.mark.parametrize("value", [-1, math.inf, "1"])
@pytest.mark.parametrize("kind", ["weights", "rates"])
def test_a_bad_number_is_named(kind, value):
    with pytest.raises(InputError, match=r"of (template )?'a' must be"):
        Curriculum(**{kind: {"a": value}})


def test_weights_that_miss_the_pool_are_reported():
    with pytest.raises(InputError, match="nothing to pick"):
        Curriculum(dict.fromkeys("abc", 0)).check(POOL)
    with pytest.warns(UserWarning, match="no tasks, for d"):
        Curriculum({"d": 2}).check(POOL)


def test_a_stored_curriculum_opens():
    (stored := begun()).load(STORED)
    (live := begun()).observe(live.pick(2), [[True, True], [True, False]])
    assert stored.rates == live.rates and stored.pick(20) == live.pick(20)
    with pytest.raises(InputError, match="other templates"):
        begun({"a": 0}).load(STORED)
