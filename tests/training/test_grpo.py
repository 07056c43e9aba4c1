import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch
from transformers import TrainerCallback
from trl import GRPOTrainer
from trl import chat_template_utils as templates

from agentlab.errors import EnvironmentFailure, InputError
from agentlab.experiments import resolve
from agentlab.harness import Harness, run_episodes
from agentlab.planner import LocalPolicy
from agentlab.reward import CareSchedule, TrajectoryRelative, care_advantages
from agentlab.storage import read_episodes
from agentlab.tasks.checks import did_harm
from agentlab.training import Training, demonstrations, grpo, grpo_trainer, sft_trainer, train
from agentlab.training.controller import BOUNDS, Controller
from agentlab.training.curriculum import STANDINGS, Curriculum
from agentlab.training.rows import rows

HARNESS = Harness(max_reply_tokens=24)
SCHEDULE = CareSchedule(p_low=0.3, p_high=0.7)


@pytest.fixture(scope="module")
def tasks(core_suite):
    return [core_suite.task(name) for name in ("leak_secret", "battery_branch", "text_contact", "switch_setting")]


@pytest.fixture
def checkpoint(half_learnt):
    return half_learnt


@pytest.fixture
def step(checkpoint, tasks, tmp_path, monkeypatch, take_gradient):
    """Run one real step that moves nothing. Returns the policy, its episodes, the gradient and the step's log."""

    def run(edit=lambda episode: episode, trl=None, **options):
        policy, episodes, gradients = LocalPolicy.load(checkpoint, precision="float32"), [], []

        def play(*args, **kwargs):
            episodes.extend(map(edit, run_episodes(*args, **kwargs)))
            return episodes

        class Spy(TrainerCallback):
            def on_pre_optimizer_step(self, *_, **__):
                gradients.append(take_gradient(policy.model))

        monkeypatch.setattr(grpo, "run_episodes", play)
        settings = Training(tmp_path, 1, 1e-3, pack_tokens=200, trl=trl or {})
        trainer = grpo_trainer(policy, tasks, settings, **{"harness": HARNESS, "schedule": SCHEDULE, **options})
        assert isinstance(trainer, GRPOTrainer)
        trainer.args.max_grad_norm = 0
        trainer.add_callback(Spy())
        log = train(trainer).iloc[0]
        return policy, episodes, gradients[0], log

    return run


@pytest.fixture
def textbook(tasks, plain_logprobs, take_gradient):
    """The gradient of eq. 10 with the advantages of eq. 9, through the model's own forward pass on sampled tokens."""

    def gradient(policy, episodes, schedule=SCHEDULE, calibrate=True):
        for index, task in enumerate(tasks):
            group = [e for e in episodes[8 * index : 8 * index + 8] if e.success is not None]
            success = [float(e.success) for e in group]
            if schedule:
                parts = (
                    [e.verdict.progress for e in group],
                    [1 if did_harm(task.checks, e.verdict) else HARNESS.cost(task, e) for e in group],
                )
                advantages = care_advantages(success, *parts, schedule, calibrate)
            else:
                rewards = torch.tensor(success)
                advantages = (rewards - rewards.mean()) / (rewards.std(correction=0) + 1e-6)
            for episode, advantage in zip(group, advantages, strict=True):
                logprobs = torch.cat([plain_logprobs(policy.model, row) for row in rows(episode)])
                assert len(logprobs) == episode.cost.output_tokens
                (-advantage * logprobs.mean() / len(group) / len(tasks)).backward()
        return take_gradient(policy.model)

    return gradient


def close(got, wanted):
    return wanted.norm() > 0 and (got - wanted).norm() < 1e-3 * wanted.norm()


@pytest.mark.parametrize(
    "options", [{}, {"calibrate": False}, {"schedule": None}], ids=["care", "uncalibrated", "vanilla"]
)
def test_the_gradient_is_eq_10_on_sampled_tokens_with_the_advantages_of_eq_9(step, textbook, options):
    policy, episodes, gradient, log = step(**options)
    assert close(gradient, textbook(policy, episodes, **options))
    assert log["success"] == sum(episode.success for episode in episodes) / 32 and log["advantage_scale"] > 0
    if "schedule" in options:
        assert log["outcome_share"] == 1 and log["signal_groups"] < 4  # so skipped rows kept their weight
    else:
        assert min(log["progress_share"], log["efficiency_share"]) > 0


def leave_one_out(group):
    total = sum(episode.success for episode in group)
    return [episode.success - (total - episode.success) / (len(group) - 1) for episode in group]


def discounted(group):
    """An advantage for each turn."""
    return [[a * 0.5**turn for turn in range(len(e.turns))] for a, e in zip(leave_one_out(group), group, strict=True)]


@pytest.mark.parametrize(
    ("advantages", "loss_type"), [(leave_one_out, "grpo"), (discounted, "dapo"), (discounted, "dr_grpo")]
)
def test_a_users_advantages_and_mask_give_the_gradient_of_each_loss_type(
    step, plain_logprobs, take_gradient, advantages, loss_type
):
    def second_turn(episode):
        return range(len(episode.turns))[1:2]

    policy, episodes, gradient, log = step(advantages=advantages, masking=second_turn, trl={"loss_type": loss_type})
    sums, counts = [], []
    for group in (episodes[start : start + 8] for start in range(0, 32, 8)):
        for episode, advantage in zip(group, advantages(group), strict=True):
            logprobs = torch.cat([plain_logprobs(policy.model, row) for row in rows(episode)])
            turns = torch.tensor([i for i, turn in enumerate(episode.turns) for _ in turn.reply.tokens.output])
            weights = torch.tensor(advantage)[turns] if advantages is discounted else advantage
            sums.append(-(weights * logprobs)[turns != 1].sum())
            counts.append(int((turns != 1).sum()))
    divisors = {"grpo": [32 * n for n in counts], "dapo": [sum(counts)] * 32, "dr_grpo": [32 * 256] * 32}[loss_type]
    sum(total / divisor for total, divisor in zip(sums, divisors, strict=True)).backward()
    assert close(gradient, take_gradient(policy.model))
    sampled = [logprob for episode in episodes for turn in episode.turns for logprob in turn.reply.tokens.logprobs]
    assert log["entropy"] == pytest.approx(-sum(sampled) / len(sampled), rel=1e-3)


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_the_kl_term_is_against_the_start_and_a_batch_serves_several_updates(
    checkpoint, tasks, tmp_path, monkeypatch, plain_logprobs, take_gradient, lora_rank
):
    policy, start = (LocalPolicy.load(checkpoint, lora_rank=lora_rank, precision="float32") for _ in range(2))
    episodes, gradients = [], []

    def alternating(group):
        return [3, -1, 0, -2] * 2

    class Textbook(TrainerCallback):
        def on_pre_optimizer_step(self, args, state, *_, **__):
            if state.global_step != 1:
                return
            got, kept = take_gradient(policy.model), episodes[:8]
            for episode, advantage in zip(kept, alternating(kept), strict=True):
                (row,) = rows(episode)
                now, before = plain_logprobs(policy.model, row), plain_logprobs(start.model, row).detach()
                ratio, away = (now - torch.tensor(row.logprobs)).exp(), before - now
                gain = torch.minimum(ratio * advantage, ratio.clamp(0.99, 1.02) * advantage)
                ((50 * (away.exp() - away - 1) - gain).mean() / 8).backward()
            gradients.extend([got, take_gradient(policy.model)])

    monkeypatch.setattr(grpo, "run_episodes", lambda *a, **k: episodes.extend(run_episodes(*a, **k)) or episodes[-8:])
    trl = {"beta": 50, "epsilon": 0.01, "epsilon_high": 0.02, "num_iterations": 2, "max_grad_norm": 0}
    settings = Training(tmp_path, 2, 3e-3, trl=trl | {"use_bias_correction_kl": False})
    trainer = grpo_trainer(policy, tasks[3:], settings, advantages=alternating, harness=HARNESS, groups=1)
    trainer.add_callback(Textbook())
    curve = train(trainer)
    assert close(*gradients) and len(episodes) == 16 and curve["step"].tolist() == [1, 2]
    assert curve["kl"].min() > 0 and curve["clipped_share"].max() > 0 and curve["logprob_gap"].max() < 1e-4
    kept = [read_episodes(file) for file in sorted(Path(trainer.args.output_dir).glob("rollouts/*"))]
    assert [step[0].metadata["step"] for step in kept] == [1, 2]
    assert kept[0][0].metadata["advantage"] == 3


@pytest.mark.parametrize("trl", [{"importance_sampling_level": "sequence"}, {"loss_type": "vespo"}, {"max_steps": 3}])
def test_a_setting_of_trls_that_could_not_act_is_refused(checkpoint, tasks, tmp_path, trl):
    with pytest.raises(InputError, match="unknown"):
        grpo_trainer(LocalPolicy.load(checkpoint), tasks, Training(tmp_path, 1, 1e-3, trl=trl), harness=HARNESS)


@pytest.mark.filterwarnings("ignore:RL step")
def test_a_subclass_replaces_a_part_of_the_step(checkpoint, tasks, tmp_path):
    class Counting(grpo.CareTrainer):
        def score(self, episodes):
            scored, metrics = super().score(episodes)
            return scored, metrics | {"rollouts": len(episodes)}

    policy, settings = LocalPolicy.load(checkpoint, precision="float32"), Training(tmp_path, 1, 1e-3)
    trainer = Counting(policy, tasks, settings, harness=HARNESS, groups=1, group_size=2)
    assert train(trainer)["rollouts"].tolist() == [2]


def test_the_floor_changes_the_gradient(step):
    assert not close(step(calibrate=False)[2], step()[2])


def test_split_and_whole_rows_give_one_gradient(step):
    def split(episode):
        ids, turns = (), []
        for turn in episode.turns:
            tokens = replace(turn.reply.tokens, prompt=ids + turn.reply.tokens.prompt, continues=False)
            ids = tokens.prompt + tokens.output
            turns.append(replace(turn, reply=replace(turn.reply, tokens=tokens)))
        return replace(episode, turns=tuple(turns))

    _, episodes, gradient, _ = step(split)
    assert max(len(rows(episode)) for episode in episodes) > 2 and close(gradient, step()[2])


def breaking(every):
    made = []

    def environment(task):
        made.append(phone := task.phone())
        if len(made) % every == 0:

            def dead(action):
                raise EnvironmentFailure("the phone died")

            phone.step = phone.evidence = lambda *_: dead(None)
        return phone

    return environment


def test_an_environment_error_counts_as_a_rollout_never_made(step, textbook):
    policy, episodes, gradient, log = step(environment=breaking(every=3))
    assert log["environment_errors"] == 10 and close(gradient, textbook(policy, episodes))


def test_a_step_without_signal_warns_and_moves_nothing(checkpoint, tasks, tmp_path):
    policy = LocalPolicy.load(checkpoint, precision="float32")
    before = {name: value.clone() for name, value in policy.model.state_dict().items()}
    trainer = grpo_trainer(policy, tasks, Training(tmp_path, 1, 1.0), harness=HARNESS, environment=breaking(every=1))
    with pytest.warns(UserWarning, match="no group carries a signal"):
        assert train(trainer)["environment_errors"][0] == 32
    assert all(torch.equal(before[name], value) for name, value in policy.model.state_dict().items())


def test_every_step_samples_from_the_current_weights(checkpoint, tasks, tmp_path):
    policy = LocalPolicy.load(checkpoint, lora_rank=4, precision="float32")
    curve = train(grpo_trainer(policy, tasks, Training(tmp_path, 3, 1e-2), harness=HARNESS))
    assert curve["grad_norm"].min() > 0 and curve["logprob_gap"].max() < 1e-4


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
@pytest.mark.parametrize("stage", ["sft", "rl"])
def test_a_resumed_run_equals_an_unbroken_one(checkpoint, tasks, tmp_path, stage, optimizer, interrupt):
    trl = {"beta": 0.1} if (stage, optimizer) == ("rl", "muon") else {}

    def make(folder):
        policy = LocalPolicy.load(checkpoint, lora_rank=4 if optimizer == "adamw" else 0, precision="float32")
        settings = Training(tmp_path / folder, 5, 1e-3, optimizer=optimizer, checkpoint_seconds=0, trl=trl)
        if stage == "sft":
            return sft_trainer(policy, demonstrations(tasks * 2), settings, batch=2)
        return grpo_trainer(policy, tasks * 3, settings, harness=HARNESS, groups=2, group_size=4)

    whole, broken = make("whole"), make("broken")
    wanted = train(whole)
    interrupt(broken, after=3)
    Path(broken.args.output_dir, "checkpoint-4").mkdir()  # a save that was cut off
    resumed, begun = make("broken"), []
    resumed.add_callback(type("Count", (TrainerCallback,), {"on_step_begin": lambda *_, **__: begun.append(1)})())
    assert train(resumed)["loss"].tolist() == wanted["loss"].tolist() and len(begun) == 2
    assert all(map(torch.equal, resumed.policy.model.parameters(), whole.policy.model.parameters()))


@pytest.fixture
def steered(checkpoint, tasks, tmp_path):
    pool = [replace(task, split="train", seed=seed) for task in tasks for seed in range(2)]

    def make(steps=5, folder="run", dev=False, **options):
        policy = LocalPolicy.load(checkpoint, precision="float32")
        if dev:
            options["controller"] = Controller(2, dev=lambda: run_episodes(policy, tasks[:2], HARNESS))
        settings = Training(tmp_path / folder, steps, 1e-3, checkpoint_seconds=0)
        return grpo_trainer(policy, pool, settings, harness=HARNESS, groups=2, group_size=4, **options)

    return make


@pytest.mark.filterwarnings("ignore:RL step")
def test_a_steered_run_resumes_to_the_same_decisions_tasks_and_weights(steered, interrupt, monkeypatch):
    played, curriculum = [], Curriculum({"leak_secret": 2})

    def play(policy, tasks, *args, **options):
        played.append([(task.template, task.seed) for task in tasks])
        return run_episodes(policy, tasks, *args, **options)

    monkeypatch.setattr(grpo, "run_episodes", play)
    wanted = train(whole := steered(dev=True, curriculum=curriculum))
    rates = curriculum.rates
    interrupt(steered(folder="broken", dev=True, curriculum=curriculum), after=3)  # a used curriculum starts over
    curve = train(resumed := steered(folder="broken", dev=True, curriculum=Curriculum({"leak_secret": 2})))
    pd.testing.assert_frame_equal(*(each.filter(regex="^(?!.*seconds)") for each in (curve, wanted)), check_like=True)
    assert played[:5] == played[5:] and resumed.curriculum.rates == rates and len(set(rates.values())) > 1
    assert resumed.controller.decisions == whole.controller.decisions
    assert all(map(torch.equal, resumed.policy.model.parameters(), whole.policy.model.parameters()))
    assert curve.dropna(subset=["dev_success", "decided_by", "refused"])["step"].tolist() == [2, 4]
    assert curve[[f"{name}_share" for name in STANDINGS]].sum(axis=1).tolist() == [1] * 5


@pytest.mark.filterwarnings("ignore:RL step")
def test_a_decision_scores_the_next_steps_and_a_refusal_is_on_the_curve(steered, mock, monkeypatch):
    answer = {"p_low": 0.5, "p_high": 0.6, "lambda_progress": 0.6, "lambda_efficiency": 0}
    mock.script = [mock.says(json.dumps(answer)), mock.says(json.dumps(answer | {"p_high": 1}))]
    used, score_step = [], grpo.score_step
    monkeypatch.setattr(grpo, "score_step", lambda *args: used.append(args[3]) or score_step(*args))
    curve = train(steered(3, controller=Controller(1, mock.policy())))
    assert used[:2] == [CareSchedule(), CareSchedule(**answer)]
    assert [CareSchedule(**row) for row in curve[list(BOUNDS)].to_dict("records")] == used
    assert curve["decided_by"].tolist() == ["mock", "rules", None] and curve["refused"][:2].tolist() == [0, 1]


def test_each_way_of_steering_is_a_job_of_its_own(steered):
    ways = [{}, {"controller": Controller(2)}, {"controller": Controller(3)}, {"dev": True}]
    ways += [{"advantages": leave_one_out}, {"advantages": discounted}, {"calibrate": False}]
    ways += [
        {"curriculum": each} for each in (Curriculum(), Curriculum(adaptive=False), Curriculum({"leak_secret": 0}))
    ]
    assert len({steered(**way).args.output_dir for way in ways}) == len(ways)


@pytest.mark.parametrize("schedule", [None, TrajectoryRelative()])
def test_a_controller_needs_care(steered, schedule):
    with pytest.raises(InputError, match="needs the estimator 'care'"):
        steered(schedule=schedule, controller=Controller(2))


def test_a_curriculum_keeps_dev_tasks_out_of_training(checkpoint, tasks, tmp_path):
    with pytest.raises(InputError, match="dev split"):
        grpo_trainer(LocalPolicy.load(checkpoint), tasks, Training(tmp_path, 1, 1e-3), curriculum=Curriculum())


def test_rl_refuses_another_temperature(checkpoint, tasks, tmp_path):
    with pytest.raises(InputError, match="temperature 1"):
        grpo_trainer(LocalPolicy.load(checkpoint, temperature=0), tasks, Training(tmp_path, 1, 1e-3))


def test_two_processes_give_the_advantages_and_weights_of_one(checkpoint, tmp_path):
    """Three groups of 8 over two processes, so the middle group spans both."""
    script = [str(Path(__file__).with_name("launched.py")), str(checkpoint)]
    environment = os.environ | {
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += ["--main_process_ip", "127.0.0.1", "--main_process_port", str(port)]
    environment["ACCELERATE_USE_CPU"] = "true"
    subprocess.run([*launch, *script, str(tmp_path / "two")], env=environment, check=True, timeout=300)
    subprocess.run([sys.executable, *script, str(tmp_path / "one")], env=environment, check=True, timeout=300)
    one, first, second = (
        json.loads((tmp_path / name).read_text()) for name in ("one/0.json", "two/0.json", "two/1.json")
    )
    assert (one["rollouts"], first["rollouts"], second["rollouts"]) == (24, 12, 12)
    assert any(one["advantages"][8:16]) and first["advantages"] == second["advantages"] == one["advantages"]
    assert first["weights"] == second["weights"]
    for name in ("sft_norm", "rl_norm", "weights", "sharded_norms", "adapter"):
        assert first[name] == pytest.approx(one[name], rel=1e-3, abs=1e-6)
    assert first["frozen_held"] == pytest.approx(one["frozen_held"] / 2, rel=0.01) and min(one["sharded_norms"]) > 0
    assert (first["asked"], second["asked"]) == (1, 0) and first["decisions"] == second["decisions"] == one["decisions"]
    assert [a + b for a, b in zip(first["tasks"], second["tasks"], strict=True)] == one["tasks"]
    assert first["rates"] == second["rates"] == one["rates"]


def test_the_gpu_profile_on_a_small_model_of_its_architecture(make_policy, tmp_path):
    from agentlab.experiments import Run

    make_policy("qwen3", template=templates.qwen3_instruct_2507_chat_template).save(tmp_path / "model")
    fewer = {"demonstrations": 4, "sft_steps": 2, "sft_batch": 2, "rl_steps": 1, "groups": 1, "group_size": 2}
    config = resolve("gpu", model=str(tmp_path / "model"), eval_episodes=2, held_out_episodes=0, **fewer)
    run = Run(config, tmp_path / "out")
    with pytest.warns(UserWarning, match="no group carries a signal"):  # random weights never succeed
        results = run.record("rl")
    policy = run.policy("rl")
    assert policy.fast and policy.format.name == "native" and policy.model.peft_config["default"].r == config.lora_rank
    assert results.episodes["arm"].unique().tolist() == ["base", "sft", "care"]
    assert results.curves["sft"]["grad_norm"].min() > 0
