import json
import runpy
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from agentlab.errors import InputError
from agentlab.experiments.power import Spread, detectable_effect, pilot_spread
from agentlab.experiments.statistics import compare, compare_arms, estimate, holm, is_pilot, pass_rates

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))


def arm(success, **columns):
    """Episodes from an array of seeds x templates x tasks."""
    keys = zip(("seed", "template", "task_seed"), np.indices(np.shape(success)).reshape(3, -1), strict=True)
    return pd.DataFrame(dict(keys) | {"success": np.ravel(success).astype(float)} | columns)


def coins(chance, shape=(1, 20, 10), seed=0):
    return np.random.default_rng(seed).random(shape) < chance


def width(result):
    return result.interval[1] - result.interval[0]


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("mix", ["Seeds differ", "Templates differ", "The same, 10% environment errors"])
def test_intervals_cover_about_95_percent(mix, seeds):
    difference, one_arm, _ = SIMULATION["coverage"](SIMULATION["MIXES"][mix], seeds, trials=100)
    assert min(difference, one_arm) >= 0.89  # 95% less about three standard errors
    assert (difference + one_arm) / 2 < 0.995


def test_one_seed_is_a_paired_t_test_over_templates():
    a, b = coins(0.4), coins(np.linspace(0.2, 0.9, 20)[:, None], seed=1)
    result, expected = compare(arm(a), arm(b)), stats.ttest_rel(b.mean((0, 2)), a.mean((0, 2)))
    assert result.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert result.p_value == pytest.approx(expected.pvalue)
    assert "one training seed in A and B" in result.notes[0]


def test_one_template_is_a_paired_t_test_over_tasks():
    a, b = coins(0.4, (1, 1, 60)), coins(0.6, (1, 1, 60), seed=1)
    result, expected = compare(arm(a), arm(b)), stats.ttest_1samp(b.ravel() * 1.0 - a.ravel(), 0)
    assert result.interval == pytest.approx(tuple(expected.confidence_interval()))
    assert "one template" in result.notes[0]


@pytest.mark.parametrize(("labels", "test"), [([0, 1, 2], stats.ttest_rel), ([3, 4, 5], stats.ttest_ind)])
def test_seeds_are_paired_when_the_arms_have_the_same(labels, test):
    a, b, ones = np.array([10, 20, 30]), np.array([32, 12, 22]), np.ones((3, 4, 2))
    first, second = arm(ones, score=a.repeat(8)), arm(ones, score=b.repeat(8), seed=np.repeat(labels, 8))
    result = compare(first, second, "score")
    assert result.interval == pytest.approx(tuple(test(b, a).confidence_interval()))
    assert result.paired_seeds == (test is stats.ttest_rel)


def test_one_lucky_seed_decides_nothing():
    base, trained = arm(coins(0.3)), arm(coins(np.array([0.3, 0.3, 0.9])[:, None, None], (3, 20, 10), seed=1))
    result = compare(base, trained)
    assert (result.difference > 0.15, result.verdict) == (True, "undecided")
    assert "one training seed in A:" in result.notes[0]
    assert compare(base, trained.assign(seed=0)).verdict == "better"


def test_fixed_templates_leave_out_their_variation():
    episodes = arm(coins(np.linspace(0, 1, 20)[:, None]))
    fixed = estimate(episodes, fixed_templates=True)
    assert fixed.mean == estimate(episodes).mean == episodes["success"].mean()
    assert 0.08 < width(fixed) < 0.6 * width(estimate(episodes))


def test_templates_that_agree_keep_the_binomial_width():
    assert width(estimate(arm(np.resize([0, 1], (1, 20, 10))))) == pytest.approx(0.15, abs=0.01)


@pytest.mark.parametrize("value", [0, 1])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 8), (1, 8, 1), (3, 1, 1), (1, 20, 10), (5, 20, 10)])
@pytest.mark.parametrize("fixed", [False, True])
def test_constant_arms_have_real_intervals(value, shape, fixed):
    episodes, tasks = arm(np.full(shape, value)), shape[1] * shape[2]
    result = compare(episodes, episodes, fixed_templates=fixed)
    assert result.a.interval == pytest.approx(stats.binomtest(value * tasks, tasks).proportion_ci(method="wilson"))
    assert (result.difference, result.p_value) == (0, 1)
    assert result.verdict == ("equivalent" if tasks == 200 else "undecided")
    assert json.loads(json.dumps(asdict(result), allow_nan=False))["interval"][1] > 0.018


@pytest.mark.parametrize(("tasks", "verdict"), [(3, "undecided"), (10, "better")])
def test_none_against_all(tasks, verdict):
    result = compare(arm(np.zeros((1, 1, tasks))), arm(np.ones((1, 1, tasks))))
    assert (result.difference, result.verdict, result.p_value < 0.05) == (1, verdict, verdict == "better")
    assert width(result) > 0.5


def test_environment_errors_are_counted_beside():
    broken = arm([[[1, np.nan, 0, 1]]], output_tokens=[10, 999, 20, 30])
    found = estimate(broken)
    assert (found.mean, found.episodes, found.environment_errors) == (2 / 3, 3, 1)
    assert estimate(broken, "output_tokens").mean == 20
    result = compare(broken, arm([[[1, 1, 0, 1]]]))
    assert (result.difference, result.tasks, result.unpaired_tasks) == (0, 3, 1)


def test_order_and_duplicated_rows_change_nothing():
    a, b = arm(coins(0.4, (3, 8, 5))), arm(coins(0.6, (3, 8, 5), seed=1))
    repeated = pd.concat([b, b[b["template"] < 3]]).sample(frac=1, random_state=0)
    assert compare(a, repeated).interval == pytest.approx(compare(a, b).interval)
    assert compare(b, a).interval == pytest.approx([-end for end in reversed(compare(a, b).interval)])


def test_verdicts():
    a, like_a, b = (arm(coins(chance, (5, 20, 10), seed)) for seed, chance in enumerate([0.4, 0.4, 0.7]))
    assert [compare(a, b).verdict, compare(b, a).verdict] == ["better", "worse"]
    assert [compare(a, like_a, margin=margin).verdict for margin in (0.01, 0.2)] == ["undecided", "equivalent"]
    assert compare(a, b, margin=0.5).within_margin
    wordy, terse = a.assign(output_tokens=90 + a["success"]), b.assign(output_tokens=60 + b["success"])
    assert compare(wordy, terse, "output_tokens").verdict == "better"
    assert compare(wordy, terse, "output_tokens", lower_is_better=False).verdict == "worse"


def test_several_arms_are_corrected():
    arms = [arm(coins(0.4 + 0.04 * i, seed=i), arm=name) for i, name in enumerate("abcd")]
    family, alone = compare_arms(pd.concat(arms), "a"), compare(arms[0], arms[3])
    assert list(family) == ["b", "c", "d"]
    assert family["d"].p_value == pytest.approx(3 * alone.p_value)
    assert family["d"].interval == pytest.approx(compare(arms[0], arms[3], confidence=1 - 0.05 / 3).interval)


def with_t(t):
    """Two arms whose paired t statistic over 20 templates is this."""
    noise = stats.zscore(np.random.default_rng(0).normal(size=20), ddof=1)
    ones = np.ones((1, 20, 1))
    return partial(compare, arm(ones, score=5.0), arm(ones, score=5 + noise + t / 20**0.5), "score")


def test_holm_decides_what_bonferroni_cannot_and_stops_at_the_first_that_fails():
    p_values = {"late": 0.045, "first": 0.01, "stops": 0.04, "second": 0.015}
    tests = {name: with_t(stats.t.isf(p / 2, 19)) for name, p in p_values.items()}
    found = holm(tests)
    assert [each.p_value for each in found.values()] == pytest.approx([0.08, 0.04, 0.08, 0.045])
    assert [each.verdict for each in found.values()] == ["undecided", "better", "undecided", "better"]
    assert {each.correction for each in found.values()} == {"Holm for 4"}
    alone = tests["second"](family=4)
    assert (alone.verdict, alone.correction, tests["second"]().correction) == (
        "undecided",
        "Bonferroni for 4",
        "uncorrected",
    )


def test_holms_verdict_interval_and_p_value_agree():
    rng = np.random.default_rng(0)
    for _ in range(8):
        tests = dict(enumerate(map(with_t, rng.choice((-1, 1), 3) * rng.uniform(1.8, 3, 3))))
        for key, found in holm(tests).items():
            (low, high), plain = found.interval, tests[key]().interval
            assert (low > 0 or high < 0) == (found.verdict != "undecided") == (found.p_value < 0.05)
            assert low <= plain[0] and plain[1] <= high


def test_intervals_cover_with_fresh_tasks_for_each_seed():
    mix = SIMULATION["MIXES"]["Seeds differ"]._replace(fresh_tasks=True)
    assert min(SIMULATION["coverage"](mix, 8, trials=60, fixed_templates=True)[:2]) >= 0.87


@pytest.mark.parametrize(("seeds", "pilot"), [([1, 1], True), ([4, 8], True), ([5, 5], False), ([1, 8], False)])
def test_under_five_seeds_is_a_pilot(seeds, pilot):
    assert is_pilot(seeds) == pilot


def test_pass_rates_count_the_subsets_of_attempts():
    episodes = arm([[[1, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, np.nan], [1, np.nan, np.nan, np.nan]]], task_seed=0)
    rates = pass_rates(episodes, 2)
    assert rates["pass_at_k"].tolist() == pytest.approx([5 / 6, 0, 1, np.nan], nan_ok=True)
    assert rates["pass_all_k"].tolist() == pytest.approx([1 / 6, 0, 1, np.nan], nan_ok=True)
    assert estimate(rates, "pass_at_k").mean == pytest.approx(11 / 18)


def planned(rng, effect, spread, shape):
    gain = effect + rng.normal(0, spread.seed, (shape[0], 1, 1)) + rng.normal(0, spread.template, (shape[1], 1))
    return arm(rng.random(shape) < 0.5 - gain / 2), arm(rng.random(shape) < 0.5 + gain / 2)


def test_the_detectable_effect_is_detected_four_times_in_five():
    rng, effect = np.random.default_rng(0), detectable_effect(5, 20, 10)
    found = [compare(*planned(rng, effect, Spread(), (5, 20, 10))).verdict == "better" for _ in range(120)]
    assert 0.7 < np.mean(found) < 0.9
    assert detectable_effect(10, 40, 10) < effect < detectable_effect(5, 20, 10, family=3)


def test_a_pilot_recovers_its_spread():
    found = pilot_spread(*planned(np.random.default_rng(0), 0, Spread(seed=0.1, template=0.2), (40, 60, 10)))
    assert (found.seed, found.template, found.task, found.episode) == pytest.approx((0.1, 0.2, 0, 0.7), abs=0.05)
    assert pilot_spread(arm(coins(0.4)), arm(coins(0.5, seed=1))).seed == Spread.seed


GOOD = arm([[[0, 1]]], stop="done")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: estimate(GOOD.assign(success=np.nan)), "2 environment errors"),
        (lambda: estimate(GOOD, "sucess"), "did you mean 'success'"),
        (lambda: estimate(GOOD, "stop"), "must hold numbers"),
        (lambda: estimate(GOOD.assign(arm=["a", "b"])), "one arm"),
        (lambda: estimate(GOOD.assign(task_seed=[1, None])), "every episode needs"),
        (lambda: estimate(GOOD[:1].assign(turns=3), "turns"), "two tasks"),
        (lambda: estimate(GOOD, confidence=95), "confidence"),
        (lambda: compare(GOOD, GOOD, margin=float("nan")), "margin"),
        (lambda: compare(GOOD, GOOD.assign(template="other")), "share no task"),
        (lambda: pass_rates(GOOD, 2), "the most here is 1"),
        (lambda: pilot_spread(GOOD, GOOD), "no variation"),
        (lambda: detectable_effect(0, 20, 10), "a plan needs"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
