from dataclasses import replace

import pytest
import torch
from transformers import TrainerCallback
from trl import SFTTrainer
from trl import chat_template_utils as templates

from agentlab.errors import InputError, RunError
from agentlab.harness import Harness
from agentlab.harness.harness import conversation
from agentlab.training import Training, curate, sft_trainer, token_kinds, tokenise, train
from agentlab.training.preflight import check_setup
from agentlab.training.rows import Row, rows, thinned


@pytest.fixture
def episodes(marked_demonstrations):
    return [episode for episode in curate(marked_demonstrations) if any(turn.masked for turn in episode.turns)][:6]


@pytest.mark.parametrize("template", [None, templates.qwen3_instruct_2507_chat_template], ids=["compact", "native"])
def test_labels_in_the_collated_batch(make_policy, episodes, tmp_path, template):
    policy = make_policy(template=template, call_format="native" if template else "compact")
    trainer = sft_trainer(policy, episodes, Training(tmp_path, 1, 1e-3), batch=len(episodes))
    batch, form = next(iter(trainer.get_train_dataloader())), policy.format
    assert isinstance(trainer, SFTTrainer) and not batch["attention_mask"].all()
    assert (batch["labels"][batch["attention_mask"] == 0] == -100).all()
    messages = conversation("Help.", "Do it", [])
    wanted = ["".join(form.write(t.reply, messages, e.tools) for t in e.turns if not t.masked) for e in episodes]
    assert sorted(form.decode(labels[labels != -100].tolist()) for labels in batch["labels"]) == sorted(wanted)
    assert all(text.endswith(form.end) for text in wanted)
    everything = "".join(form.decode(ids.tolist()) for ids in batch["input_ids"])
    assert all(
        str(seen) in everything for e in episodes for turn in e.turns if turn.masked for seen in turn.observations
    )


@pytest.mark.parametrize(("batch", "accumulation"), [(6, 1), (2, 3), (1, 6)])
def test_the_gradient_is_that_of_eq_4(
    make_policy, episodes, plain_logprobs, take_gradient, tmp_path, batch, accumulation
):
    policy, seen = make_policy(lora=True), []
    loss = -torch.cat([plain_logprobs(policy.model, rows(tokenise(e, policy.format))[0]) for e in episodes]).mean()
    loss.backward()
    wanted = take_gradient(policy.model)

    class Spy(TrainerCallback):
        def on_pre_optimizer_step(self, *_, **__):
            seen.append(take_gradient(policy.model))

    trainer = sft_trainer(policy, episodes, Training(tmp_path, 1, 1e-3), batch=batch, accumulation=accumulation)
    trainer.args.max_grad_norm = 0
    trainer.add_callback(Spy())
    curve = train(trainer)
    assert (seen[0] - wanted).norm() < 1e-4 * wanted.norm() and curve["loss"][0] == pytest.approx(loss.item(), rel=1e-4)


def test_the_mask_view_shows_the_labels(make_policy, episodes):
    form = make_policy().format
    kinds = token_kinds(tokenise(episodes[0], form), form)
    for kind in ("trained", "masked"):
        turns = [turn for turn in episodes[0].turns if bool(turn.masked) == (kind == "masked")]
        assert "".join(text for text, k in kinds if k == kind) == "".join(
            form.write(t.reply, (), episodes[0].tools) for t in turns
        )


def test_preflight_explains_a_row_with_nothing_to_supervise(make_policy, episodes, tmp_path):
    empty = replace(episodes[1], turns=tuple(replace(turn, masked="all") for turn in episodes[1].turns))
    with pytest.raises(InputError, match=r"demonstration 1 .* nothing to supervise"):
        sft_trainer(make_policy(), [episodes[0], empty], Training(tmp_path, 1, 1e-3))


@pytest.mark.parametrize("budget", ["max_reply_tokens", "max_episode_tokens", "max_turns"])
def test_preflight_explains_a_budget_below_the_oracles_need(make_policy, core_suite, budget):
    with pytest.raises(InputError, match=rf"{budget} is 4, but the oracle needs \d+ for \w+"):
        check_setup(make_policy().format, core_suite.tasks("train", 20), Harness(**{budget: 4}))


def test_preflight_explains_a_small_window(make_policy, core_suite):
    with pytest.raises(InputError, match="reads 30 tokens"):
        check_setup(make_policy().format, core_suite.tasks("train", 2), Harness(), window=30)


@pytest.mark.parametrize(
    ("old", "new"), [('"arguments": ', '"parameters": '), ("assistant\\n' }}\n{%- endif", "robot\\n' }}\n{%- endif")]
)
def test_preflight_explains_a_template_that_does_not_round_trip(make_policy, core_suite, old, new):
    policy = make_policy(template=templates.qwen2_5_chat_template, call_format="native")
    assert old in policy.tokenizer.chat_template
    policy.tokenizer.chat_template = policy.tokenizer.chat_template.replace(old, new)
    with pytest.raises(InputError, match="does not round-trip"):
        check_setup(policy.format, core_suite.tasks("train", 2), Harness(max_reply_tokens=200))


def test_divergence_stops_the_run(make_policy, episodes, tmp_path):
    with pytest.raises(RunError, match=r"diverged.*learning rate"):
        train(sft_trainer(make_policy(), episodes, Training(tmp_path, 8, 1e30)))


def test_other_settings_or_data_never_resume_from_these(make_policy, episodes, tmp_path):
    def folder(data, rate):
        return sft_trainer(make_policy(), data, Training(tmp_path, 2, rate)).args.output_dir

    assert folder(episodes, 1e-3) == folder(episodes, 1e-3)
    assert len({folder(episodes, 1e-3), folder(episodes, 1e-4), folder(episodes[1:], 1e-3)}) == 3


def test_half_precision_weights_and_unknown_loggers_are_refused(make_policy, episodes, tmp_path):
    policy = make_policy()
    with pytest.raises(InputError, match="report_to: 'nope'"):
        sft_trainer(policy, episodes, Training(tmp_path, 1, 1e-3, report_to=["nope"]))
    policy.model.bfloat16()
    with pytest.raises(InputError, match="lora_rank"):
        sft_trainer(policy, episodes, Training(tmp_path, 1, 1e-3))


def test_report_to_reaches_tensorboard(make_policy, episodes, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    curve = train(sft_trainer(make_policy(), episodes, Training(tmp_path, 2, 1e-3, report_to=["tensorboard"])))
    (events,) = tmp_path.rglob("events.out.tfevents.*")
    logged = EventAccumulator(str(events)).Reload().Scalars("train/loss")
    assert [event.value for event in logged] == pytest.approx(list(curve["loss"]), rel=1e-3)


def test_thinning_keeps_every_rare_reply_and_a_few_of_a_common_one():
    routine = [Row((context, 0), (1,)) for context in range(800)]
    rare = [Row((0, reply), (1,)) for reply in range(1, 30)]
    kept = thinned(routine + rare, seed=0)
    assert kept[-29:] == rare and 70 < len(kept) - 29 < 130
