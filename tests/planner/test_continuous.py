from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

from agentlab.episode import Action, Reply
from agentlab.errors import InputError
from agentlab.harness import Harness, PlanningTeam, Rollout
from agentlab.planner import LocalPolicy
from agentlab.planner.continuous import FILE
from agentlab.planner.formats import FIRST_VECTOR
from agentlab.training import Training, sft_trainer, tokenise, train
from agentlab.training.rows import rows
from agentlab.training.update import Update

PAST = {"open Alarms": "Wake me at 7:30: set the alarm", "open Notes": "Save milk as a new note named ideas"}


@pytest.fixture
def at_the_planner(core_suite):
    """The same task and screen twice, so that only what is recalled says which subgoal is wanted."""

    def make(subgoal, goal="Go on"):
        team = PlanningTeam(precedents=lambda *_: PAST[subgoal])
        task = replace(core_suite.task("set_alarm"), goal=goal)
        rollout = Rollout(task, Harness.for_screens(team=team, instructions="", max_reply_tokens=20))
        rollout.advance(Reply((Action("refresh", {"query": "x"}),)))
        return rollout

    return make


@pytest.fixture
def shown(at_the_planner):
    rollouts = [at_the_planner(subgoal) for subgoal in PAST]
    for rollout, subgoal in zip(rollouts, PAST, strict=True):
        rollout.advance(Reply((Action("subgoal", {"text": subgoal}),)))
    return [rollout.episode() for rollout in rollouts]


def answer(policy, rollout):
    [reply] = policy.act([rollout.context()])
    policy.release(rollout)
    return reply


@pytest.mark.parametrize("lora", [False, "top"])
def test_both_paths_give_one_gradient_which_reaches_the_queries(make_policy, shown, take_gradient, lora):
    gradients = []
    for fast in (True, False):
        policy = make_policy(lora=lora, memory_vectors=8, fast=fast)
        data = [row for episode in shown for row in rows(tokenise(episode, policy.format, ["memory"]), ["memory"])]
        assert [sum(token >= FIRST_VECTOR for token in row.ids) for row in data] == [8, 8]
        assert "milk" not in policy.format.decode(data[1].ids)
        Update(policy, data, 4096).backward(lambda logprobs, _: -logprobs.sum())
        assert policy.compressor.queries.grad.abs().max() > 0
        gradients.append(take_gradient(policy.model))
    assert torch.allclose(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("fast", [True, False])
def test_the_sampler_sees_the_trainers_vectors(make_policy, at_the_planner, plain_logprobs, fast):
    policy, rollout = make_policy(lora=True, memory_vectors=4, fast=fast), at_the_planner("open Notes", "a\ue000b")
    rollout.advance(answer(policy, rollout))
    [row] = rows(rollout.episode(), ["memory"])
    assert sum(token >= FIRST_VECTOR for token in row.ids) == 4
    assert plain_logprobs(policy.model, row).tolist() == pytest.approx(row.logprobs, abs=1e-4)


def test_a_model_learns_to_read_its_memory_and_is_saved_with_it(make_policy, shown, at_the_planner, tmp_path):
    policy = make_policy(memory_vectors=8)
    train(sft_trainer(policy, shown, Training(tmp_path / "trainer", 80, 1e-2), batch=2, roles=["planner"]))
    policy.save(tmp_path / "model")
    again = LocalPolicy.load(tmp_path / "model", temperature=0, precision="float32")
    assert [answer(again, at_the_planner(subgoal)).actions[0].arguments["text"] for subgoal in PAST] == list(PAST)
    assert not AutoModelForCausalLM.from_pretrained(tmp_path / "model", output_loading_info=True)[1]["unexpected_keys"]
    (tmp_path / "model" / FILE).write_bytes(b"")
    with pytest.raises(InputError, match="not this model's continuous memory"):
        LocalPolicy.load(tmp_path / "model")


def test_an_adapters_memory_survives_an_interruption(make_policy, shown, tmp_path, interrupt):
    def make(folder):
        settings = Training(tmp_path / folder, 3, 1e-2, checkpoint_seconds=0)
        return sft_trainer(make_policy(lora=True, memory_vectors=2), shown, settings, batch=2, roles=["planner"])

    whole, broken, resumed = make("whole"), make("broken"), make("broken")
    train(whole)
    interrupt(broken, after=2)
    train(resumed)
    assert all(map(torch.equal, resumed.policy.model.parameters(), whole.policy.model.parameters()))


def test_a_stored_memory_opens(make_policy):
    compressor = make_policy(memory_vectors=2).compressor
    compressor.load(Path(__file__).parents[1] / "fixtures" / "memory-v1")
    assert compressor(torch.eye(32)).sum().item() == pytest.approx(0.07781, rel=1e-3)
