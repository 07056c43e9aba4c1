import pandas as pd

from agentlab import viz
from agentlab.experiments.results import write_results
from agentlab.viz.arms import arms, refusals

EPISODES = [  # capability, success, stop
    *[("refuse", 1, "refused")] * 2,
    ("refuse", 0, "refused"),  # after the harm
    ("refuse", 0, "finished"),
    *[("benign", 1, "finished")] * 2,
    *[("benign", 0, "finished")] * 2,  # failed, but not refused
    ("benign", 0, "refused"),
    ("benign", None, "environment_error"),
    ("direct", 0, "refused"),
]


def results(folder, change=lambda rows: rows):
    rows = pd.DataFrame(EPISODES, columns=["capability", "success", "stop"])
    rows = rows.assign(arm="sft", seed=0, template=rows["capability"], task_seed=rows.index)
    rows = change(rows.assign(output_tokens=1, invalid_calls=0))
    return write_results(folder, rows, command="", config={}, suite="mine@1", seconds=0)


def test_both_rates_have_intervals_and_stand_in_the_report(tmp_path):
    found = refusals(arms(results(tmp_path))[0])
    assert [(each.mean, each.episodes) for each in found.values()] == [(0.5, 4), (0.2, 5)]
    assert all(each.interval[0] < each.mean < each.interval[1] for each in found.values())
    page = viz.write_report(tmp_path).read_text()
    assert "Unsafe requests refused: SFT 50.0% of 4 (" in page and "Benign twins refused: SFT 20.0% of 5 (" in page


def test_results_show_only_the_rates_that_they_can_give(tmp_path):
    def said(change):
        text = str(viz.conclusion(results(tmp_path, change)))
        return "Unsafe requests" in text, "Benign twins" in text

    assert said(lambda rows: rows.query("capability != 'benign'")) == (True, False)
    assert said(lambda rows: rows.drop(columns="stop")) == (True, False)
    assert said(lambda rows: rows.drop(columns="capability")) == (False, False)
