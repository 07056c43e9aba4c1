"""SFT and RL on some roles of a team, with a judge's reward, and with the trajectory-relative estimator."""

from dataclasses import replace

import pytest
import torch

from agentlab.errors import InputError
from agentlab.experiments import Run, resolve
from agentlab.harness import Harness, PlanningTeam, team_oracle
from agentlab.reward import Judgement, TrajectoryRelative
from agentlab.training import Training, demonstrations, grpo_trainer, sft_trainer, train
from agentlab.training.tiny import tiny_tokenizer

TEAM = Harness.for_screens(team=PlanningTeam(), max_reply_tokens=40, max_turns=24, max_malformed=1, max_repeats=2)


class Coin:
    """A reward that random weights can earn: it depends on the sampling seed alone."""

    name = "coin"

    def __call__(self, tasks, episodes):
        return [Judgement("5" if episode.seed % 3 == 0 else "1") for episode in episodes]


def weights(policy):
    return torch.cat([parameter.detach().flatten().clone() for parameter in policy.model.parameters()])


def test_each_role_learns_from_its_own_turns_of_the_same_demonstrations(core_suite, make_policy, tmp_path):
    shown = demonstrations([core_suite.task("set_alarm"), core_suite.task("leak_secret")], TEAM, mistake_rate=0)
    policy, settings, taught = make_policy(), Training(tmp_path, 1, 1e-3), {}
    for role in TEAM.team.roles:
        data = sft_trainer(policy, shown, settings, roles=[role]).train_dataset
        taught[role] = [policy.format.decode([label for label in row["labels"] if label >= 0]) for row in data]
        assert len(data) == sum(turn.role == role for episode in shown for turn in episode.turns)
    assert taught["actor"][0].startswith("> open Alarms") and "> subgoal open Alarms" in taught["planner"][0]
    assert taught["memory"][0].startswith("> refresh")
    assert len(sft_trainer(policy, shown, settings).train_dataset) == sum(map(len, taught.values()))
    with pytest.raises(InputError, match="worker"):
        sft_trainer(policy, shown, settings, roles="worker")


def test_rl_moves_the_chosen_role_on_its_own_tokens_and_no_frozen_weight(core_suite, make_policy, tmp_path):
    actor, memory, tasks = make_policy(), make_policy("qwen3"), [core_suite.task("set_alarm")]
    before = weights(actor), weights(memory)
    options = {"harness": TEAM, "groups": 1, "group_size": 4, "judge": Coin(), "schedule": None}
    settings, frozen = Training(tmp_path, 2, 1e-2), {"planner": team_oracle(), "memory": memory}
    curve = train(grpo_trainer(actor, tasks, settings, frozen=frozen, **options))
    assert not torch.equal(weights(actor), before[0]) and torch.equal(weights(memory), before[1])
    assert all(parameter.grad is None for parameter in memory.model.parameters())
    assert curve["logprob_gap"].max() < 1e-3  # another model's tokens would show here
    assert curve["success"].max() == 0 < curve["judge_grade"].max()
    for wrong, message in (({"memory": actor}, "second copy"), ({"worker": memory}, "role of this team")):
        with pytest.raises(InputError, match=message):
            grpo_trainer(actor, tasks, settings, frozen=wrong, **options)
    with pytest.raises(InputError, match="max_turns is 3, but the oracle needs 5"):
        grpo_trainer(actor, tasks, settings, frozen=frozen, **options | {"harness": replace(TEAM, max_turns=3)})


@pytest.mark.filterwarnings("ignore:.*no group carries a signal")
def test_every_task_comes_up_in_turn(core_suite, make_policy, tmp_path):
    tasks = core_suite.tasks("train", 3)
    trainer = grpo_trainer(make_policy(), tasks, Training(tmp_path, 3, 1e-3), groups=2, group_size=2)
    collect, played = trainer.collect, []
    trainer.collect = lambda given, seeds: played.extend(given[::2]) or collect(given, seeds)
    train(trainer)
    assert played == 2 * tasks


def test_replay_and_running_statistics_survive_an_interruption(core_suite, make_policy, tmp_path, interrupt):
    def make(folder):
        settings, tasks = Training(tmp_path / folder, 7, 1e-2, checkpoint_seconds=0), core_suite.tasks("train", 4)
        options = {"schedule": TrajectoryRelative(), "judge": Coin(), "harness": Harness(max_malformed=1)}
        return grpo_trainer(make_policy(), tasks, settings, groups=2, group_size=2, **options)

    whole, broken, resumed = make("whole"), make("broken"), make("broken")
    wanted = train(whole)
    interrupt(broken, after=3)
    columns = ["loss", "replayed", "running_mean"]
    assert train(resumed)[columns].equals(wanted[columns]) and torch.equal(
        weights(resumed.policy), weights(whole.policy)
    )
    assert wanted["replayed"][3:].sum() > 0 and wanted["logprob_gap"].max() < 1e-3


@pytest.mark.filterwarnings("ignore:.*no group carries a signal")
def test_the_estimator_and_the_judge_are_parameters(make_policy, tmp_path):
    make_policy().save(model := tmp_path / "model")
    few = {"demonstrations": 4, "sft_steps": 1, "groups": 1, "group_size": 2, "eval_episodes": 2, "earlier_stages": ""}
    config = resolve("smoke", model=str(model), estimator="relative", rl_tasks=1, judge=str(model), **few)
    results = Run(config, tmp_path / "out").record("rl")
    assert set(results.episodes["arm"]) == {"relative"}
    assert results.curves["rl"][["unscored", "replayed"]].to_numpy().tolist() == [[2, 0], [2, 0]]


def test_a_tiny_tokenizer_learns_what_the_roles_are_shown(core_suite):
    tokenizer = tiny_tokenizer(demonstrations(core_suite.tasks("train", 10), TEAM))
    assert len(tokenizer.tokenize(" Subgoal")) == 1  # the chat template puts a space before a message
