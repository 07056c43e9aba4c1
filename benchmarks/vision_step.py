"""One GRPO step on screenshots, in agentlab and on TRL's own vision path, with the same images and tokens.

Each side meets its screenshots for the first time within the step. benchmarks/README.md has the method and the figures.
"""

import argparse
import io
import json
import math
import os
import sys
import tempfile
from contextlib import redirect_stdout
from typing import Any

from grpo_step import LEARNING_RATE, LORA_RANK, timed

GROUP = 8


def workload(model: str, groups: int) -> tuple[Any, list[Any], list[list[int]]]:
    """A policy, a question on another screen for each group, and each rollout's ids. Every second one is a hit."""
    from agentlab.planner import VisionPolicy
    from agentlab.tasks import grounding, load_suite

    policy = VisionPolicy.load(model, lora_rank=LORA_RANK, call_format="mobile_use_compact", speculate=False)
    steps, scripts = [grounding.step_of(task) for task in load_suite("grounding").tasks("train", groups)], []
    for step in steps:
        (x, y), image = step.turns[0].observations[0].touched, step.images[0]
        for member in range(GROUP):
            down = 99 - member if member % 2 else 100 * y // image.height
            text = f" > click {100 * x // image.width + member // 2 - 2:02} | {down:02}{policy.format.end}"
            scripts.append(policy.format.encode(text))
    return policy, steps, scripts


def ours(model: str, groups: int, folder: str) -> dict[str, Any]:
    from agentlab.tasks import grounding
    from agentlab.training import Training, grpo_trainer

    policy, steps, scripts = workload(model, groups)
    choose, act, left, lengths = policy.choose, policy.act, {}, {}

    def forced_act(contexts):
        for context in contexts:
            if context.handle not in left:
                left[context.handle] = iter(scripts[len(left)])
        return act(contexts)

    def forced(requests, logits):
        choose(requests, logits)
        for request, logprobs in zip(requests, logits.float().log_softmax(-1), strict=True):
            request.ids[-1] = request.output[-1] = token = next(left[request.handle])
            request.logprobs[-1], lengths[request.handle] = float(logprobs[token]), len(request.ids)

    policy.act, policy.choose, before = forced_act, forced, policy.sight.encoded
    options = {"schedule": None, "groups": groups, "group_size": GROUP}
    tasks = list(map(grounding.as_task, steps))
    began, ended, log = timed(grpo_trainer(policy, tasks, Training(folder, 1, LEARNING_RATE), **options))
    found = {"seconds": ended - began, "images_encoded": policy.sight.encoded - before, "tokens": sum(lengths.values())}
    return found | {"success": log["success"], "gradient_norm": log["grad_norm"]}


def stock(model: str, groups: int, folder: str) -> dict[str, Any]:
    import PIL.Image
    import torch
    from datasets import Dataset
    from transformers import LogitsProcessorList
    from trl import GRPOConfig, GRPOTrainer

    from agentlab.harness.threads import contexts

    policy, steps, scripts = workload(model, groups)
    network, processor, encoded, tokens = policy.model, policy.processor, [], []
    network.get_encoder(modality="image").register_forward_hook(lambda _, __, output: encoded.append(len(output[0])))
    generate = network.generate

    def forced_generate(input_ids, **options):
        def force(ids, logits):
            chosen = torch.tensor([[script[ids.shape[1] - input_ids.shape[1]]] for script in scripts])
            return torch.full_like(logits, -torch.inf).scatter_(1, chosen, 0.0)

        tokens.append(int(options["attention_mask"].sum()) + sum(map(len, scripts)))
        return generate(input_ids=input_ids, logits_processor=LogitsProcessorList([force]), **options)

    network.generate = forced_generate
    chats = [policy.format.screens.chat(next(contexts(step))) for step in steps]
    dataset = Dataset.from_dict(
        {
            "prompt": [[{"role": message.role, "content": message.parts[0]} for message in chat] for chat in chats],
            "image": [PIL.Image.open(io.BytesIO(step.images[0].png)) for step in steps],
        }
    )
    args = GRPOConfig(
        folder,
        max_steps=1,
        learning_rate=LEARNING_RATE,
        num_generations=GROUP,
        per_device_train_batch_size=GROUP,
        gradient_accumulation_steps=groups,
        loss_type="grpo",
        shuffle_dataset=False,
        activation_checkpointing=False,
        pad_to_multiple_of=None,
        bf16=policy.dtype == torch.bfloat16,
        use_cpu=True,
        logging_steps=1,
        save_strategy="no",
        disable_tqdm=True,
    )

    def reward(completions, **_):
        return [float(place % 2 == 0) for place in range(len(completions))]

    began, ended, log = timed(GRPOTrainer(network, reward, args, dataset, processing_class=processor))
    found = {"seconds": ended - began, "images_encoded": sum(encoded), "tokens": sum(tokens), "success": log["reward"]}
    return found | {"gradient_norm": log["grad_norm"] * math.sqrt(GROUP / (GROUP - 1))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--groups", type=int, default=2, help="of 8 rollouts")
    args = parser.parse_args()
    os.environ |= {"ACCELERATE_USE_CPU": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        sides = {side.__name__: side(args.model, args.groups, folder) for side in (ours, stock)}
    same = all(sides["ours"][key] == sides["stock"][key] for key in ("tokens", "success"))
    found = {"speedup": sides["stock"]["seconds"] / sides["ours"]["seconds"], "same_work": same, **sides}
    print(json.dumps(found, indent=None if args.json else 2))
    sys.exit(0 if same else "the two sides did not do the same work")


if __name__ == "__main__":
    main()
