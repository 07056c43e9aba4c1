from importlib.util import find_spec
from pathlib import Path

import programs
import pytest

from agentlab import training, viz
from agentlab.experiments.audit import audit_task
from agentlab.harness import Harness, replay, run_episodes, team_oracle
from agentlab.harness.teams import PlanningTeam, ReflectingTeam
from agentlab.planner import noop, oracle
from agentlab.tasks import load_suite
from agentlab.tasks.miniwob.pages import Reward, verify

suite = load_suite("miniwob")


def test_it_has_every_page_of_the_package():
    pages = Path(find_spec("miniwob").origin).with_name("html").glob("miniwob/*.html")
    assert {page.stem.replace("-", "_") for page in pages} == suite.templates.keys() and len(suite.templates) == 130


def test_only_the_whole_reward_is_a_success():
    verdicts = [verify(Reward(*each)) for each in ((True, 1), (True, 0.5), (True, -1), (False, 0))]
    assert [(each.outcome, each.progress) for each in verdicts] == [
        ("success", 1),
        ("failure", 0.5),
        *[("failure", 0)] * 2,
    ]


@programs.browser
def test_every_solver_passes_and_an_episode_replays_in_another_tab():
    tasks = [*{task.solver: task for task in map(suite.task, suite.templates) if task.solver}.values()]
    episodes = run_episodes(oracle(), tasks, batch=3)
    assert [episode.template for episode in episodes if not episode.success] == [] and len(tasks) > 30
    for task, episode in zip(tasks, episodes, strict=True):
        if task.template.startswith(("email", "click_menu")):  # pictures that load late, and timers
            assert replay(task, episode) == episode


@programs.browser
def test_the_page_words_the_goal_and_judges():
    task = suite.task("enter_text")
    [idle], [solved] = (run_episodes(policy, [task]) for policy in (noop(), oracle()))
    assert idle.goal == solved.goal == 'Enter "Tula" into the text field and press Submit.'
    assert (idle.success, idle.stop, solved.success) == (False, "finished", True)
    assert "Reward(done=True" in viz.episode_view(solved)._repr_mimebundle_()["text/html"]
    audit = audit_task(task)
    assert audit.findings == () and sum(audit.mutants.values()) > 5


@programs.browser
@pytest.mark.parametrize("team", [PlanningTeam(), ReflectingTeam()])
def test_a_team_works_a_page(team):
    tasks = [suite.task(name) for name in ("login_user", "choose_list")]
    episodes = run_episodes(team_oracle(), tasks, Harness.for_screens(team=team, shuffle=True))
    assert all(episode.success and len({turn.role for turn in episode.turns}) > 2 for episode in episodes)


@programs.browser
def test_a_solvers_mistakes_are_found_and_masked():
    tasks = [suite.task("login_user", index, "train") for index in range(3)]
    shown = [*map(training.mark_errors, training.demonstrations(tasks, mistake_rate=0.6), tasks)]
    score = training.score_curation(shown)
    assert all(episode.success for episode in shown) and score.injected > 2 and score.precision == score.recall == 1
