import math
import re

import pandas as pd
import pytest

from agentlab.errors import InputError
from agentlab.reward import CareSchedule, care_advantages
from agentlab.viz import care_explorer

GROUP = ([1, 0, 0, 0, 0], [1.0, 0.2, 0.6, 0.0, 0.4], [0.3, 0.5, 0.2, 0.9, 0.4])


def advantages(view):
    return [float(value) for value in re.findall(r"<b>([+-][\d.]+)</b>", view.view.value)]


@pytest.mark.parametrize("calibrate", [True, False])
@pytest.mark.parametrize("schedule", [CareSchedule(), CareSchedule(0.1, 0.5), CareSchedule(0.0, 0.125, 2.5, 3.0)])
def test_a_real_group_gets_cares_advantages(schedule, calibrate):
    view = care_explorer(schedule, calibrate, GROUP)
    assert advantages(view) == pytest.approx(care_advantages(*GROUP, schedule, calibrate), abs=1e-3)
    assert "A group of real rollouts" in view._repr_mimebundle_()["text/html"]


def test_the_default_group_is_labelled_and_passes_through_each_regime():
    view = care_explorer()
    assert "illustrative" in view.view.value
    for successes, regime in {0: "Progress shaping", 2: "Outcome consolidation", 7: "Efficiency refinement"}.items():
        view.successes.value = successes
        assert regime in view.view.value


def test_without_the_floor_the_weight_of_cost_cancels():
    view = care_explorer()
    floored = advantages(view)
    view.floor.value = False
    bare = advantages(view)
    view.sliders["lambda_efficiency"].value = 0.5
    assert advantages(view) == pytest.approx(bare, abs=2e-3) and max(bare) > 10 * max(floored)


def test_an_altered_group_says_so_and_promotes_the_furthest_failure():
    view = care_explorer(group=GROUP)
    view.successes.value = 2
    assert "Altered" in view.view.value
    assert [value > 0 for value in advantages(view)] == [True, False, True, False, False]


@pytest.mark.parametrize(
    ("name", "value", "thresholds"),
    [("p_low", 1, (0.98, 0.99)), ("p_high", 0.25, (0.24, 0.25)), ("p_high", 1, (0.25, 0.99)), ("p_high", 0, (0, 0.01))],
)
def test_the_thresholds_stay_possible_wherever_one_is_dragged(name, value, thresholds):
    view = care_explorer()
    view.sliders[name].value = value
    assert (view.sliders["p_low"].value, view.sliders["p_high"].value) == pytest.approx(thresholds)
    assert len(advantages(view)) == 8


@pytest.mark.parametrize("missing", [None, math.nan, pd.NA])
def test_an_environment_error_stays_out(missing):
    view = care_explorer(group=([1, missing, 0], [1, 0, 0], [0, 0, 0]))
    assert advantages(view) == [1, 0, -1] and view.successes.max == 2


def test_equal_rewards_are_said_to_teach_nothing():
    assert "teaches nothing" in care_explorer(group=([0, 0], [0, 0], [0.1, 0.2])).view.value


@pytest.mark.parametrize("group", [([1], [1]), ([1, 0], [1], [1]), ([], [], []), ([None], [0], [0]), ([2], [1], [1])])
def test_a_bad_group_is_refused(group):
    with pytest.raises(InputError, match=r"group|member"):
        care_explorer(group=group)
