import pandas as pd
import pytest

from agentlab import viz
from agentlab.experiments.results import read_results, write_results

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture
def panels(made_up, tmp_path):
    """The RL figure's panels by title, for a curve that has been through a results folder."""

    def draw(curve):
        episodes = made_up({"care": 0.5}, each=1)
        write_results(tmp_path, episodes, command="", config={}, suite="core@1", seconds=1, curves={"rl": curve})
        figure = viz.rl_figure(read_results(tmp_path))
        assert figure._repr_png_()
        return {axes.get_title("left"): axes for axes in figure.axes}

    return draw


def test_decisions_are_drawn_for_each_run_and_refusals_told_apart(panels, curves, markup):
    plain = curves["rl"].assign(arm="vanilla", seed=0)
    made = {"step": [4, 8, 12], "decided_by": [markup, "rules", "rules"], "refused": [0, 1, 0], "dev_success": 0.5}
    steered = plain.merge(pd.DataFrame(made), how="left").assign(arm="care", p_high=0.8, lambda_progress=0.3)
    steered = steered.assign(p_low=0.25 + 0.25 * (steered["step"] > 4), lambda_efficiency=0.1)
    steered = steered.assign(unseen_share=0, unsolved_share=0.25, unstable_share=0.5, mastered_share=0.25)
    drawn = panels(pd.concat([plain, steered, steered.assign(seed=1)]))
    marks = [(each.get_label(), *each.get_offsets()[0]) for each in drawn["Who decided"].collections]
    assert marks == [
        (kind, step, row) for row in (0, 1) for kind, step in (("policy", 4), ("refused", 8), ("rules", 12))
    ]
    assert drawn["Thresholds in force"].lines[0].get_xydata()[4:6].tolist() == [[4, 0.25], [5, 0.5]]
    assert drawn["Success on dev tasks"].lines[0].get_xydata().tolist() == [[4, 50], [8, 50], [12, 50]]
    assert len(drawn) == 11


def test_a_run_that_ended_before_its_first_decision_is_drawn(panels, curves):
    assert not panels(curves["rl"].assign(decided_by=None, refused=None, p_low=0.25))["Who decided"].collections
