import math
from statistics import fmean, pstdev

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import approx

from agentlab.errors import InputError
from agentlab.reward import CareSchedule, care_advantages, score_group

DEFAULT = CareSchedule()
SHARE = st.integers(0, 100).map(lambda percent: percent / 100)
GROUPS = st.lists(st.tuples(st.sampled_from([0, 1]), SHARE, SHARE), min_size=1, max_size=12)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def advantages(members, schedule=DEFAULT, calibrate=True):
    return care_advantages(*zip(*members, strict=True), schedule, calibrate)


def test_progress_shaping_by_hand():
    # Rewards 0, 0, 0.15, 0.15: mean 0.075, deviation 0.075.
    score = score_group([0] * 4, [0, 0, 0.5, 0.5], [0.9, 0.1, 0.2, 0.3], DEFAULT)
    assert (score.regime, score.rewards) == ("progress", approx([0, 0, 0.15, 0.15]))
    assert score.advantages == approx([-0.075 / 0.075001] * 2 + [0.075 / 0.075001] * 2, rel=1e-9)


def test_outcome_consolidation_by_hand():
    # Mean 1/4, deviation sqrt(3)/4.
    score = score_group([1, 0, 0, 0], [1, 0.9, 0.5, 0], [0.9, 0.1, 0.2, 0.3], DEFAULT)
    assert (score.regime, score.rewards) == ("outcome", [1, 0, 0, 0])
    assert score.advantages == approx([1.73205, -0.57735, -0.57735, -0.57735], abs=1e-5)


def test_efficiency_refinement_by_hand():
    # Rewards 0.98 and 0.94: deviation 0.02, under the floor sqrt(0.8 * 0.2) = 0.4.
    score = score_group([1, 1], [1, 1], [0.2, 0.6], DEFAULT)
    assert (score.regime, score.rewards, score.denominator) == ("efficiency", approx([0.98, 0.94]), approx(0.400001))
    assert score.advantages == approx([0.05, -0.05], abs=1e-6)
    assert care_advantages([1, 1], [1, 1], [0.2, 0.6], DEFAULT, calibrate=False) == approx([1, -1], abs=1e-4)


def test_a_deviation_above_the_floor_is_used():
    # Rewards 1, 1, 1, 1, -0.1: mean 0.78, deviation 0.44.
    assert care_advantages([1, 1, 1, 1, 0], [0] * 5, [0, 0, 0, 0, 1], DEFAULT) == approx([0.5] * 4 + [-2], abs=1e-5)


@pytest.mark.parametrize(("wins", "regime"), [(4, "progress"), (5, "outcome"), (15, "outcome"), (16, "efficiency")])
def test_a_threshold_belongs_to_the_regime_above_it(wins, regime):
    assert score_group([1] * wins + [0] * (20 - wins), [0] * 20, [0] * 20, DEFAULT).regime == regime


@pytest.mark.parametrize("success", [0, 1])
def test_vanilla_grpo_has_no_signal_where_care_has(success):
    group = [success] * 2, [0.1, 0.9], [0.9, 0.1]
    assert score_group(*group, None).advantages == [0, 0]
    assert care_advantages(*group, DEFAULT)[1] > 0


def test_equal_rewards_give_exactly_zero():
    assert care_advantages([0] * 7, [1 / 3] * 7, [0] * 7, DEFAULT) == [0] * 7


def test_a_group_of_environment_errors_has_no_regime():
    score = score_group([None, math.nan], [0, 0], [0, 0], DEFAULT)
    assert (score.regime, score.rewards, score.advantages) == (None, [None, None], [0, 0])


def test_columns_of_a_frame_are_read_by_position():
    from pandas import DataFrame

    frame = DataFrame({"success": [1, 1], "progress": [1, 1], "cost": [0.2, 0.6]}, index=[1, 0])
    assert care_advantages(frame.success, frame.progress, frame.cost, DEFAULT) == approx([0.05, -0.05], abs=1e-6)


@seeded
@given(st.lists(SHARE, min_size=2, max_size=12), st.floats(0.05, 5))
def test_without_the_floor_the_weight_cancels_and_with_it_the_weight_counts(costs, weight):
    assume(pstdev(costs) > 0.02)
    members, schedule = [(1, 1, cost) for cost in costs], CareSchedule(lambda_efficiency=weight)
    equation_8 = [-(cost - fmean(costs)) / pstdev(costs) for cost in costs]
    assert advantages(members, schedule, calibrate=False) == approx(equation_8, rel=2e-3, abs=1e-9)
    shrink = min(1, weight * pstdev(costs) / 0.4)
    assert advantages(members, schedule) == approx([shrink * a for a in equation_8], rel=2e-3, abs=1e-9)


@seeded
@given(GROUPS, st.booleans())
def test_advantages_are_centred_and_a_success_outranks_a_failure(members, calibrate):
    result = advantages(members, calibrate=calibrate)
    assert sum(result) == approx(0, abs=1e-8)
    assert pstdev(result) <= 1
    wins, losses = ([a for a, member in zip(result, members, strict=True) if member[0] == s] for s in (1, 0))
    assert min(wins, default=math.inf) > max(losses, default=-math.inf)


@seeded
@given(GROUPS)
def test_the_floor_acts_in_the_third_regime_only(members):
    assume(fmean(member[0] for member in members) < DEFAULT.p_high)
    assert advantages(members) == advantages(members, calibrate=False)


@seeded
@given(GROUPS, st.sampled_from([None, math.nan]))
def test_neither_an_environment_error_nor_the_order_moves_anything(members, missing):
    assert advantages([(missing, math.nan, 1), *reversed(members)]) == [0, *reversed(advantages(members))]


@pytest.mark.parametrize(
    "options",
    [{"p_low": -0.1}, {"p_low": 0.8}, {"p_high": 1}, {"lambda_progress": -1}, {"lambda_efficiency": math.nan}],
)
def test_a_schedule_out_of_bounds_is_bad_input(options):
    with pytest.raises(InputError, match=next(iter(options))):
        CareSchedule(**options)


@pytest.mark.parametrize(
    ("group", "message"),
    [(([1], [1, 1], [0]), "2 progresses"), (([0.5], [1], [0]), "member 0"), (([1], [1], [math.inf]), "finite")],
)
def test_a_malformed_group_is_bad_input(group, message):
    with pytest.raises(InputError, match=message):
        care_advantages(*group, DEFAULT)
