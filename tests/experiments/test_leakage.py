import json

import pytest

from agentlab.errors import InputError
from agentlab.experiments import leakage, material, resolve
from agentlab.harness import Harness, PlanningTeam
from agentlab.training import demonstrations, export_trajectories


@pytest.fixture
def train_on(tmp_path, monkeypatch):
    """Export the episodes of some tasks, and read them for a run. `bare` keeps nothing but their messages."""
    monkeypatch.setattr(leakage, "FIRST_TASKS", 40)
    monkeypatch.setattr(leakage, "CONTROL_TASKS", 200)

    def read(tasks, harness=None, bare=True, **parameters):
        config = resolve("smoke", trajectories=(path := tmp_path / "out.jsonl"), **parameters)
        export_trajectories(demonstrations(tasks, harness), path)
        if bare:
            path.write_text("\n".join(json.dumps(json.loads(line)["messages"]) for line in path.open()))
        return leakage.imported(config, material.suite(config))

    return read


@pytest.mark.parametrize("split", ["dev", "test", "novel"])
def test_an_export_names_its_split(train_on, core_suite, split):
    with pytest.raises(InputError, match=f"episode 3 is from the {split} split of core"):
        train_on(core_suite.tasks("train", 2) + core_suite.tasks(split, 1), bare=False)


def test_an_evaluation_is_found_among_honest_episodes_by_its_content(train_on, core_suite):
    with pytest.raises(InputError, match=r"holds \d+ of the first \d+ tasks of the test split"):
        train_on(core_suite.tasks("train", 100) + core_suite.tasks("test", 20)[::-1])


def test_so_is_that_of_a_team_on_the_screen(train_on, core_suite):
    tasks = [core_suite.task("set_alarm", index, "dev") for index in range(6)]
    with pytest.raises(InputError, match="tasks of the dev split"):
        train_on(tasks, Harness.for_screens(team=PlanningTeam()), only_templates="set_alarm")


def test_honest_episodes_may_share_goals_with_the_test_split(train_on, core_suite):
    episodes = train_on(
        [core_suite.task("set_alarm", index, "train") for index in range(200)], only_templates="set_alarm"
    )
    goals = {episode.goal for episode in episodes}
    assert len(episodes) == 200 and sum(core_suite.task("set_alarm", i, "test").goal in goals for i in range(40)) >= 5
