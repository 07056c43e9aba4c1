"""One whole GRPO step of agentlab against TRL's own multi-turn loop, plain and with continuous batching.

All run the same tokens. With `--gguf`, llama.cpp's server samples episodes of the same lengths too.

Each side runs in a process of its own, one after the other, so that each has its own peak memory. The clock runs from
the start of the step to the end of the optimiser's update. On a GPU both sides take the `gpu` profile's checkpointing
and size of a pass. benchmarks/README.md has the method and the figures.
"""

import argparse
import gc
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import redirect_stdout
from functools import partial
from typing import Any
from unittest.mock import patch

LORA_RANK, LEARNING_RATE = 16, 1e-4
CONTINUOUS = {"page_size": 64, "num_blocks": 512, "max_batch_tokens": 256}  # small pages share more of the prompt


def ours(model: str, groups: int, folder: str) -> dict[str, Any]:
    import grpo_workload as work
    import torch

    from agentlab.experiments.config import resolve
    from agentlab.planner import LocalPolicy
    from agentlab.training import Training, grpo_trainer

    network, tokenizer, _ = _load(model)
    scripts = work.scripts(tokenizer, groups)
    left: dict[Any, Any] = {}
    lengths: dict[Any, int] = {}
    prompts: list[int] = []

    class Forced(LocalPolicy):
        def act(self, contexts):
            for context in contexts:
                if context.handle not in left:
                    left[context.handle] = iter([token for turn in scripts[len(left)] for token in turn])
            return super().act(contexts)

        def choose(self, requests, logits):
            prompts.extend(len(request.ids) for request in requests if request.handle not in lengths)
            super().choose(requests, logits)
            for request, logprobs in zip(requests, torch.log_softmax(logits.float(), -1), strict=True):
                request.ids[-1] = request.output[-1] = token = next(left[request.handle])
                request.logprobs[-1], lengths[request.handle] = float(logprobs[token]), len(request.ids)

    # Scripted tokens are easy to guess, so guessing would flatter this side.
    policy = Forced(network, tokenizer, call_format="native", speculate=False)
    profile = resolve("gpu" if network.device.type == "cuda" else "laptop")
    passes = {"pack_tokens": profile.pack_tokens, "gradient_checkpointing": profile.gradient_checkpointing}
    trainer = grpo_trainer(
        policy,
        work.tasks(groups),
        Training(folder, 1, LEARNING_RATE, **passes),
        harness=work.HARNESS,
        groups=groups,
        group_size=work.GROUP,
        environment=work.SameToolsPhone.of,
    )
    began, ended, log = timed(trainer)
    useful = _flops(network, min(prompts), list(lengths.values()), groups, log["output_tokens"] * len(scripts))
    return {
        "share_of_matmul_limit": useful / (ended - began) / _matmul_limit(network),
        "seconds": ended - began,
        "rollout_seconds": log["rollout_seconds"],
        "sampled_tokens": round(log["output_tokens"] * len(scripts)),
        "episode_tokens": sum(lengths.values()),
        "success": log["success"],
        "gradient_norm": log["grad_norm"],
        "tokens_run": {"rollout": policy.sampler.tokens_run, "update": round(log["update_tokens"])},
    }


def stock(model: str, groups: int, folder: str, continuous: bool = False) -> dict[str, Any]:
    import grpo_workload as work
    import torch
    from datasets import Dataset
    from transformers import LogitsProcessorList
    from transformers.generation.continuous_batching.requests import RequestState
    from trl import GRPOConfig, GRPOTrainer

    network, tokenizer, dtype = _load(model)
    scripts = work.scripts(tokenizer, groups)
    generate, turns, run = network.generate, iter(range(len(scripts[0]))), []
    lengths = []  # of all episodes together, after each turn

    def forced_generate(input_ids, **options):
        turn = next(turns)

        def force(ids, logits):
            done = ids.shape[1] - input_ids.shape[1]
            tokens = torch.tensor([[script[turn][min(done, len(script[turn]) - 1)]] for script in scripts])
            return torch.full_like(logits, -torch.inf).scatter_(1, tokens.to(logits.device), 0.0)

        output = generate(input_ids=input_ids, logits_processor=LogitsProcessorList([force]), **options)
        lengths.append(int(options["attention_mask"].sum()) + sum(len(script[turn]) for script in scripts))
        run.append(output.numel() - len(output))
        return output

    def forced_batch(prompts, **options):
        turn, update = next(turns), RequestState.update_and_check_completion

        def force(request, token, logprob):
            script = scripts[int(request.request_id.removeprefix("req_"))][turn]
            return update(request, script[min(request.generated_len(), len(script) - 1)], logprob)

        lengths.append(sum(map(len, prompts)) + sum(len(script[turn]) for script in scripts))
        with patch.object(RequestState, "update_and_check_completion", force):
            return generate_batch(prompts, **options)

    generate_batch = network.generate_batch
    network.generate, network.generate_batch = forced_generate, forced_batch
    system = {"role": "system", "content": work.HARNESS.instructions}
    prompts = [[system, {"role": "user", "content": task.goal}] for task in work.tasks(groups)]
    gpu = network.device.type == "cuda"
    rows = work.GROUP if gpu else 1  # one long row already fills a CPU, so more would add memory and no speed
    args = GRPOConfig(
        folder,
        max_steps=1,
        learning_rate=LEARNING_RATE,
        num_generations=work.GROUP,
        per_device_train_batch_size=rows,
        gradient_accumulation_steps=len(scripts) // rows,
        max_completion_length=1024,
        max_tool_calling_iterations=len(scripts[0]) - 1,
        loss_type="grpo",
        shuffle_dataset=False,
        activation_checkpointing=gpu,
        pad_to_multiple_of=None,
        bf16=dtype == torch.bfloat16,
        use_cpu=not gpu,
        logging_steps=1,
        save_strategy="no",
        disable_tqdm=True,
        use_transformers_continuous_batching=continuous,
        transformers_continuous_batching_config=CONTINUOUS,
    )
    dataset = Dataset.from_dict({"prompt": prompts, "task": range(groups)})
    trainer = GRPOTrainer(network, None, args, dataset, processing_class=tokenizer, environment_factory=work.StockPhone)
    began, ended, log = timed(trainer)
    return {
        "seconds": ended - began,
        "rollout_seconds": work.StockPhone.rewarded_at - began,
        "sampled_tokens": round(log["completions/mean_length"] * len(scripts)),
        "episode_tokens": lengths[-1],
        "success": log["reward"],
        # TRL divides advantages by the sample deviation, and eq. 9 by the population's.
        "gradient_norm": log["grad_norm"] * math.sqrt(work.GROUP / (work.GROUP - 1)),
        "tokens_run": {"rollout": sum(run) or None, "update": lengths[-1]},
    }


def _flops(network: Any, prompt: int, lengths: list[int], groups: int, sampled: float) -> float:
    """The least that the products take, with each prompt read once in the rollouts and once in the update.

    Going backward costs one forward pass through frozen weights, and two through attention. The adapter is left out.
    """
    config, head = network.config, network.get_output_embeddings().weight.numel()
    body = sum(each.numel() for name, each in network.named_parameters() if ".base_layer." in name)
    tokens = groups * prompt + sum(length - prompt for length in lengths)
    pairs = (groups * prompt**2 + sum(length**2 - prompt**2 for length in lengths)) / 2
    attention = 4 * pairs * config.num_hidden_layers * config.num_attention_heads * config.head_dim
    return 3 * 2 * (body * tokens + head * sampled) + 4 * attention


def _matmul_limit(network: Any) -> float:
    """Operations a second in a large square product, at the best of five."""
    import torch

    square = torch.randn(2048, 2048, dtype=network.dtype, device=network.device)
    times = timeit.repeat(lambda: (square @ square)[0, 0].item(), number=1, repeat=5)
    return 2 * len(square) ** 3 / min(times)


def _load(name: str) -> tuple[Any, Any, Any]:
    from random_models import SHAPES, random_model

    from agentlab.planner.models import load_model, pick_device, pick_precision, with_lora

    device = pick_device()
    dtype = pick_precision("auto", device)
    network, tokenizer = (random_model if name in SHAPES else load_model)(name, dtype, device)
    return with_lora(network, LORA_RANK, seed=0), tokenizer, dtype


def timed(trainer: Any) -> tuple[float, float, dict[str, Any]]:
    import torch
    from transformers import TrainerCallback

    times = []

    class Clock(TrainerCallback):
        def on_step_begin(self, *_, **__):
            if trainer.args.device.type == "cuda":
                torch.cuda.synchronize()
            times.append(time.perf_counter())

        on_step_end = on_step_begin

    trainer.add_callback(Clock())
    trainer.train()
    return times[0], times[1], trainer.state.log_history[0]


def one_side(name: str, model: str, groups: int, gpu: bool) -> dict[str, Any]:
    """Peak memory is the process's on a CPU, and that of torch's tensors on a GPU."""
    import torch

    side = {"ours": ours, "stock": stock, "continuous": partial(stock, continuous=True)}[name]
    with tempfile.TemporaryDirectory() as folder:
        if gpu:
            # A first step loads and compiles kernels. It is smaller, so that what each new shape costs is still timed.
            side(model, 1, folder)
            gc.collect()
            torch.cuda.reset_peak_memory_stats()
        found = side(model, groups, folder)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated() if gpu else resident
    return found | {"update_seconds": found["seconds"] - found["rollout_seconds"], "peak_memory_gb": peak / 1e9}


def both_sides(model: str, groups: int, gpu: bool, continuous: bool = False) -> dict[str, Any]:
    """The ratios are to the faster of TRL's configurations."""
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "TRL_EXPERIMENTAL_SILENCE": "1"}
    sides = {}
    for name in ("ours", "stock", *["continuous"] * continuous):
        print(f"Timing {name}", file=sys.stderr)
        command = [sys.executable, __file__, "--side", name, "--model", model, "--groups", str(groups)]
        command += ["--gpu"] if gpu else []
        done = subprocess.run(command, env=os.environ | quiet, stdout=subprocess.PIPE, check=True)
        sides[name] = json.loads(done.stdout)
    own, *theirs = sides.values()
    best = min(theirs, key=lambda side: side["seconds"])
    parts = {"speedup": "seconds", "rollout_speedup": "rollout_seconds", "update_speedup": "update_seconds"}
    ratios = {name: best[key] / own[key] for name, key in parts.items()}
    ratios["memory_ratio"] = own["peak_memory_gb"] / best["peak_memory_gb"]
    same = all(own[key] == side[key] for side in theirs for key in ("sampled_tokens", "episode_tokens", "success"))
    return {**ratios, "same_work": same, **sides}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a shape: random-4b")
    parser.add_argument("--groups", type=int, default=1, help="of 8 rollouts; on a CPU each adds minutes to TRL's side")
    parser.add_argument("--gpu", action="store_true", help="run on CUDA")
    parser.add_argument("--gguf", help="the model as a GGUF file, for `llama-server` on the PATH")
    parser.add_argument("--side", choices=("ours", "stock", "continuous"), help="time one side alone")
    args = parser.parse_args()
    os.environ["ACCELERATE_USE_CPU"] = str(not args.gpu)
    if args.side:
        with redirect_stdout(sys.stderr):
            found = one_side(args.side, args.model, args.groups, args.gpu)
        print(json.dumps(found))
        return
    found = both_sides(args.model, args.groups, args.gpu, continuous=True)
    if args.gguf:
        from llama_cpp_rollouts import rollouts

        found["llama_cpp"] = served = rollouts(args.model, args.gguf, args.groups)
        found["rollout_speedup_over_llama_cpp"] = served["rollout_seconds"] / found["ours"]["rollout_seconds"]
        found["same_work"] &= all(served[key] == found["ours"][key] for key in ("sampled_tokens", "episode_tokens"))
    if args.json:
        print(json.dumps(found))
    else:
        for name, value in found.items():
            print(f"{name}: {value:.2f}" if isinstance(value, float) else f"{name}: {value}")
    sys.exit(0 if found["same_work"] else "the two sides did not do the same work")


if __name__ == "__main__":
    main()
