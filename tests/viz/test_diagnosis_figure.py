from matplotlib.colors import to_hex

from agentlab.harness import Harness, run_episodes
from agentlab.planner.scripted import noop, oracle
from agentlab.tasks import load_suite
from agentlab.training.flywheel.diagnosis import diagnose
from agentlab.viz.diagnosis import COLOURS, diagnosis_figure


def test_bars_are_coloured_by_side_and_the_caption_says_who_decided():
    tasks = [load_suite("core").task("set_alarm", index) for index in range(3)]
    episodes = run_episodes(noop(), tasks[:2]) + run_episodes(oracle(), tasks[2:], Harness(max_turns=1))
    figure = diagnosis_figure(diagnose(episodes, tasks, noop()))
    bars = [(bar.get_width(), to_hex(bar.get_facecolor())) for bar in figure.axes[0].patches]
    assert bars == [(2, COLOURS["model"]), (1, COLOURS["harness"])]
    caption = figure.get_supxlabel().replace("\n", " ")
    assert "3 episodes" in caption and "rules (3)" in caption and "Refused: 3 answers of noop" in caption


def test_no_failures():
    assert diagnosis_figure(diagnose([], []))._repr_png_()
