"""Vision models in the trainers, held against each model's own processor and forward pass."""

import io
import warnings
from dataclasses import replace

import PIL.Image
import pytest
import torch
from vision_models import MAKERS, picture, vision_model

from agentlab.cli import main
from agentlab.episode import Action
from agentlab.errors import InputError
from agentlab.harness import Harness, run_episodes
from agentlab.harness.threads import contexts
from agentlab.planner import VisionPolicy, export_model, load_policy, models
from agentlab.planner.formats import FIRST_VECTOR, message_images
from agentlab.storage import read_episodes, write_episodes
from agentlab.tasks import gui_oracle
from agentlab.tasks.grounding import as_task, planning_steps
from agentlab.tasks.grounding.instructions import tap_step
from agentlab.training import Training, grpo_trainer, sft_trainer, tokenise, train
from agentlab.training.rows import by_image, rows
from agentlab.training.tiny_vision import tiny_vision_policy
from agentlab.training.update import Update
from agentlab.viz.game import Game

SHORT = Harness(max_reply_tokens=24)
ON_SCREEN = Harness.for_screens(screenshots="plain")
STEPS = [
    tap_step("label", "Tap Save.", [picture(0)], (20, 30), (10, 20, 40, 50)),
    tap_step("label", "Tap Cancel.", [picture(0)], (70, 150), (60, 120, 90, 180)),
    tap_step("semantics", "What was tapped?", [picture(1), picture(2, (200, 100))], (50, 50), (0, 0, 99, 99)),
]


def seeing(kind="idefics3", lora=True, **options):
    model, processor = vision_model(kind)
    if lora:
        model = models.with_lora(model, 2, 0)
        for name, weight in model.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(weight, std=0.1)
    with warnings.catch_warnings(action="ignore"):  # of the plain path
        return VisionPolicy(model, processor, **{"call_format": "mobile_use_compact", "precision": "float32"} | options)


def gradients(policy):
    found = {name: each.grad.clone() for name, each in policy.model.named_parameters() if each.grad is not None}
    policy.model.zero_grad()
    return found


def own_logprobs(policy, context, output):
    """Through the model's processor and its pixels, with none of our ids for images."""
    *_, user = policy.format.screens.prompt(context).given["messages"]
    system = policy.format.screens.chat(context)[0].parts[0]
    parts = [part if "text" in part else {"type": "image"} for part in user["content"]]
    chat = [{"role": "system", "content": [{"type": "text", "text": system}]}, {"role": "user", "content": parts}]
    shown = message_images(policy.format.screens.chat(context)[1])
    inputs = policy.processor(
        text=[policy.processor.apply_chat_template(chat, add_generation_prompt=True)],
        images=[[PIL.Image.open(io.BytesIO(image.png)) for image in shown]],
        return_tensors="pt",
    )
    written = torch.tensor([output])
    more = {"input_ids": written, "attention_mask": torch.ones_like(written)}
    for name in (name for name in inputs if name in more or name.endswith("token_type_ids")):
        inputs[name] = torch.cat([inputs[name], more.get(name, torch.zeros_like(written))], dim=1)
    logits = policy.model(**inputs).logits[0, -len(output) - 1 : -1]
    return logits.log_softmax(-1).gather(1, written.T)[:, 0]


@pytest.mark.parametrize("lora", [True, False], ids=["frozen tower", "every weight"])
@pytest.mark.parametrize("kind", MAKERS)
def test_the_gradient_is_that_of_the_models_own_forward_pass(kind, lora):
    policy = seeing(kind, lora)
    assert policy.fast == (kind in ("idefics3", "llava"))
    tokenised = [tokenise(step, policy.format) for step in STEPS]
    own = [own_logprobs(policy, next(contexts(each)), each.turns[0].reply.tokens.output) for each in tokenised]
    (loss := -torch.cat(own).sum()).backward()
    wanted = gradients(policy)
    assert any("vis" in name for name in wanted) != lora
    for pack_tokens in (64, 4096):
        update = Update(policy, [row for each in tokenised for row in rows(each)], pack_tokens)
        assert update.backward(lambda logprobs, _: -logprobs.sum()).item() == pytest.approx(loss.item(), rel=1e-4)
        got, scale = gradients(policy), max(each.abs().max() for each in wanted.values())
        assert got.keys() == wanted.keys() and all(
            (got[name] - wanted[name]).abs().max() < 2e-3 * scale for name in got
        )


@pytest.mark.parametrize("kind", MAKERS)
def test_a_batch_samples_from_the_models_own_distribution_and_encodes_each_image_once(kind):
    policy = seeing(kind)
    before = policy.sight.encoded
    episodes = run_episodes(policy, [as_task(step) for step in STEPS] * 3, replace(SHORT, max_reply_tokens=5))
    assert policy.sight.encoded - before == 3
    for episode in episodes:
        tokens = episode.turns[0].reply.tokens
        if policy.sight.token_id not in tokens.output:
            with torch.no_grad():
                wanted = own_logprobs(policy, next(contexts(episode)), tokens.output)
            assert torch.allclose(torch.tensor(tokens.logprobs), wanted, atol=2e-3)


def by_seed(group):
    return [episode.seed % 3 - 1 for episode in group]


@pytest.mark.parametrize("kind", ["idefics3", "qwen2_5_vl"])
def test_sft_and_rl_train_the_adapter_and_never_encode_an_image_again(kind, tmp_path):
    policy = seeing(kind)
    before, start = policy.sight.encoded, [each.clone() for each in policy.model.parameters()]
    curve = train(sft_trainer(policy, STEPS, Training(tmp_path, 6, 1e-2), batch=3))
    assert curve["loss"].iloc[-1] < curve["loss"].iloc[0]
    options = {"advantages": by_seed, "harness": SHORT, "groups": 3, "group_size": 4}
    curve = train(grpo_trainer(policy, list(map(as_task, STEPS)), Training(tmp_path, 2, 1e-3), **options))
    assert curve["logprob_gap"].max() < 1e-3 and curve["grad_norm"].min() > 0
    assert policy.sight.encoded - before == 3
    now = policy.model.named_parameters()
    assert all(torch.equal(old, new) != ("lora" in name) for old, (name, new) in zip(start, now, strict=True))


def test_online_rl_trains_on_whole_episodes_with_past_screenshots(core_suite, tmp_path):
    harness = replace(ON_SCREEN, past_screenshots=1, max_reply_tokens=48, max_turns=3)
    options = {"advantages": by_seed, "harness": harness, "groups": 1, "group_size": 3}
    trainer = grpo_trainer(
        seeing(), [core_suite.task("switch_setting", 0, "train")], Training(tmp_path, 1, 1e-3), **options
    )
    [step] = train(trainer).itertuples()
    assert step.logprob_gap < 1e-3 and step.grad_norm > 0


@pytest.mark.parametrize("call_format", ["mobile_use_compact", "mobile_use_grid"])
@pytest.mark.parametrize("past", [0, 2])
def test_a_stored_episode_gives_the_contexts_that_were_played(core_suite, tmp_path, call_format, past):
    policy, oracle, asked = seeing(call_format=call_format), gui_oracle(), []
    play = oracle.act
    oracle.act = lambda given: asked.extend(given) or play(given)
    played = run_episodes(oracle, [core_suite.task("set_alarm", 0, "train")], replace(ON_SCREEN, past_screenshots=past))
    write_episodes(tmp_path / "episodes.jsonl", played)
    [stored] = read_episodes(tmp_path / "episodes.jsonl")
    assert [each.messages for each in contexts(stored)] == [each.messages for each in asked]
    found = rows(tokenised := tokenise(stored, policy.format))
    images = [sum(token >= FIRST_VECTOR for token in row.ids) // 4 for row in found]
    assert images[:4] == ([1, 2, 3, 3] if past else [1, 1, 1, 1])
    written = [policy.format.decode(turn.reply.tokens.output) for turn in tokenised.turns]
    assert not any("element" in policy.format.decode(row.ids).partition("Request")[2] for row in found)
    assert "click" in written[2] and "type" in written[2]


def test_what_was_written_for_a_demonstration_plays_it_again(core_suite):
    policy = seeing()
    tasks = [core_suite.task(name, 1, "train") for name in ("set_alarm", "delete_alarm", "ask_number")]
    for task, shown in zip(tasks, run_episodes(gui_oracle(), tasks, ON_SCREEN), strict=True):
        turns = tokenise(shown, policy.format).turns
        script = iter([token for turn in turns for token in turn.reply.tokens.output])

        def choose(requests, logits, script=script):
            requests[0].ids.append(token := next(script))
            requests[0].output.append(token)

        policy.choose = choose
        [again] = run_episodes(policy, [task], ON_SCREEN)
        assert again.success
        assert [turn.reply.tokens.prompt for turn in again.turns] == [turn.reply.tokens.prompt for turn in turns]


def test_masked_turns_and_earlier_steps_stay_out_of_the_loss(core_suite):
    policy = seeing()
    [episode] = run_episodes(gui_oracle(), [core_suite.task("switch_setting", 0, "train")], ON_SCREEN)
    whole = rows(tokenise(episode, policy.format))
    first, *rest = episode.turns
    assert rows(tokenise(replace(episode, turns=(replace(first, masked="wrong"), *rest)), policy.format)) == whole[1:]
    assert [row for step in planning_steps([episode]) for row in rows(tokenise(step, policy.format))] == whole
    answered = run_episodes(policy, [as_task(step) for step in planning_steps([episode])], SHORT)
    for [row], wanted in zip(map(rows, answered), whole, strict=True):
        assert row.ids[: row.trained[0]] == wanted.ids[: wanted.trained[0]]


def test_rl_on_a_late_step_counts_and_trains_only_its_own_turn(core_suite, tmp_path):
    step = planning_steps(run_episodes(gui_oracle(), [core_suite.task("set_alarm", 0, "train")], ON_SCREEN))[-1]
    options = {"advantages": by_seed, "masking": lambda episode: [], "groups": 1, "group_size": 3}
    harness = replace(SHORT, max_turns=1)
    [row] = train(
        grpo_trainer(seeing(), [as_task(step)], Training(tmp_path, 1, 1e-3), harness=harness, **options)
    ).itertuples()
    assert row.output_tokens <= 24 and row.grad_norm > 0


def test_episodes_without_screenshots_are_refused(core_suite, tmp_path):
    tasks = [core_suite.task("set_alarm", 0, "train")]
    with pytest.raises(InputError, match="set_alarm has no screenshots"):
        sft_trainer(seeing(), run_episodes(gui_oracle(), tasks, Harness.for_screens()), Training(tmp_path, 1, 1e-3))


def test_rows_about_one_screenshot_stay_together():
    policy = seeing()
    steps = [tap_step("label", f"Tap {n}.", [picture(n % 5)], (1, 1), (0, 0, 9, 9)) for n in range(20)]
    data = [row for step in steps for row in rows(tokenise(step, policy.format))]
    order = by_image(data, 40, seed=0)
    assert set(order[:20]) == set(order[20:]) == set(data) and order[:20] != order[20:]
    assert all(len({max(row.ids) for row in order[start : start + 4]}) == 1 for start in range(0, 40, 4))


def test_a_folder_keeps_encoded_images_for_the_same_tower_only(tmp_path):
    def encodings(policy):
        before = policy.sight.encoded
        return policy.sight.vectors(policy.sight.meet(picture(0).png)), policy.sight.encoded - before

    (first, made), (second, again) = (encodings(seeing(image_cache=tmp_path)) for _ in range(2))
    assert (made, again) == (1, 0) and torch.equal(first, second)
    assert encodings(seeing(image_cache=tmp_path, tile_size=16))[1] == 1
    for file in tmp_path.rglob("*.safetensors"):
        file.write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        encodings(seeing(image_cache=tmp_path))


def test_the_tiny_model_learns_to_tell_screenshots_apart_and_loads_again(tmp_path):
    steps = [
        tap_step("label", "Tap it.", [picture(n)], (50, 30 + 120 * n), (0, 120 * n, 99, 60 + 120 * n)) for n in (0, 1)
    ]
    policy = tiny_vision_policy(steps)
    train(sft_trainer(policy, steps, Training(tmp_path, 60, 4e-3, optimizer="muon"), batch=2))
    policy.save(tmp_path / "model")
    loaded = load_policy(str(tmp_path / "model"), temperature=0)
    assert all(episode.success for episode in run_episodes(loaded, list(map(as_task, steps)), SHORT))


def test_an_adapter_and_its_export_keep_their_way_of_seeing(tmp_path):
    for part in vision_model("idefics3"):
        part.save_pretrained(tmp_path / "base")
    options = {"call_format": "mobile_use_compact", "tile_size": 16, "precision": "float32"}
    policy = VisionPolicy.load(tmp_path / "base", lora_rank=2, **options)
    train(sft_trainer(policy, STEPS, Training(tmp_path, 2, 1e-2), batch=3))
    policy.save(tmp_path / "adapter")
    loaded = load_policy(str(export_model(tmp_path / "adapter", tmp_path / "whole")), precision="float32")
    one, two = (run_episodes(each, [as_task(STEPS[0])], SHORT)[0].turns[0].reply.tokens for each in (policy, loaded))
    with pytest.raises(InputError, match="with every weight frozen"):
        sft_trainer(loaded, STEPS, Training(tmp_path, 1, 1e-2))
    assert (one.prompt, one.output) == (two.prompt, two.output) and one.logprobs == pytest.approx(
        two.logprobs, abs=1e-4
    )


def test_a_compact_call_names_a_hundredth_of_the_screen():
    screens = seeing().format.screens
    context = next(contexts(STEPS[0]))
    assert screens.written(
        replace(STEPS[0].turns[0].reply, actions=(Action("click", {"x": 99, "y": 14}),)), context
    ) == ("> click 99 | 07")
    assert screens.parse("> click 99 | 07", (100, 200), context.tools).actions == (Action("click", {"x": 99, "y": 15}),)
    for text in ("> click 100 | 07", "> click -1 | 07", "> click left | 07"):
        assert screens.parse(text, (100, 200), context.tools).problem == "a coordinate runs from 00 to 99"


def test_a_checkpoint_plays_in_the_playground_and_in_eval(core_suite, tmp_path, capsys):
    policy = tiny_vision_policy(STEPS)
    policy.save(tmp_path)
    game = Game(core_suite.task("set_alarm"))
    game.act(policy)
    episode = game.episode()
    assert episode.interface == "gui" and max(episode.turns[0].reply.tokens.prompt) >= FIRST_VECTOR
    game.undo()
    assert not game.on_screen
    for where in (["--suite", "grounding"], ["--interface", "gui", "--past-screenshots", "1"]):
        flags = ["--episodes", "1", "--max-reply-tokens", "4", "--out", str(out := tmp_path / where[1])]
        assert main(["eval", "--policy", str(tmp_path), *where, *flags]) == 0
        [episode] = read_episodes(out / "episodes.jsonl")
        images = sum(token >= FIRST_VECTOR for token in episode.turns[-1].reply.tokens.prompt) // 16
        assert images == 1 + episode.past_screenshots == len(episode.turns)
