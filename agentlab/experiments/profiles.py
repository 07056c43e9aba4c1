"""The defaults that each profile gives, as changes to those of `Config`."""

from typing import Any

TINY = "tiny"  # as a model's name: random weights and a tokenizer made for the suite

_FROM_SCRATCH = {
    "model": TINY,
    "list_tools": False,  # it has no language to read them with
    "renamed_share": 0.0,
    "general_share": 0.0,
    "wordiness": 0.5,
    "lora_rank": 0,
    "group_size": 8,
    "precision": "float32",
    "pack_tokens": 4096,
    "batch_episodes": 128,
    "sft_learning_rate": 4e-3,
    "rl_learning_rate": 3e-4,
}
PROFILES: dict[str, dict[str, Any]] = {
    "smoke": {
        **_FROM_SCRATCH,
        "demonstrations": 200,
        "sft_steps": 60,
        "sft_batch": 8,
        "rl_steps": 2,
        "groups": 3,
        "eval_episodes": 20,
        "held_out_episodes": 4,
        "control_episodes": 4,
        "dev_episodes": 10,
        "new_tasks": 6,
        "new_rollouts": 2,
        "round_sft_steps": 2,
        "edits": 1,
        "instruction_steps": 2,
    },
    "tiny": {
        **_FROM_SCRATCH,
        "demonstrations": 12_000,
        "sft_steps": 750,
        "sft_batch": 16,
        "interleave": True,
        "rl_steps": 50,
        "groups": 10,
        "eval_episodes": 200,
        "dev_episodes": 200,
        "new_tasks": 300,
        "round_sft_steps": 150,
        "instruction_steps": 300,
    },
    "laptop": {},
    "broad": {
        "suite": "full",
        "demonstrations": 5200,
        "lora_rank": 32,
        "renamed_share": 0.4,
        "sft_steps": 480,
        "sft_batch": 4,  # each template has a tool list of its own, and so fills a batch
        "sft_accumulation": 3,
        "more_sft_rate": 0.1,
    },
    "gpu": {
        "model": "Qwen/Qwen3-4B-Instruct-2507",
        "call_format": "native",
        "frozen_layers": 0.0,
        "gradient_checkpointing": True,
        "pack_tokens": 4096,
        "max_reply_tokens": 128,
        "max_episode_tokens": 1024,
        "batch_episodes": 64,
        "demonstrations": 800,
        "sft_steps": 50,
        "sft_batch": 16,
        "sft_learning_rate": 2e-4,
        "rl_steps": 100,
        "groups": 16,
        "group_size": 8,
        "rl_learning_rate": 2e-5,
        "eval_episodes": 1000,
        "held_out_episodes": 200,
        "control_episodes": 200,
        "dev_episodes": 500,
        "new_tasks": 500,
    },
}

# SmolLM2's weights are several times as large as those of most models, so it needs larger steps.
LARGE_WEIGHTS = {"sft_learning_rate": 1.5e-3, "rl_learning_rate": 1.8e-4}
# Screens, and the tools of `full`, take too many tokens for the main job's model and a list on a CPU.
_WITHOUT_LIST = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "list_tools": False,
    "wordiness": 0.5,
    "optimizer": "adamw",
    "sft_batch": 4,
    "sft_learning_rate": 2.5e-3,
    "rl_steps": 20,
    "groups": 5,
    "group_size": 8,
    "rl_learning_rate": 2.5e-4,
    "pack_tokens": 1024,
}

# Templates of `core` that take few moves on the screen. The last carries a fact from one app to another.
SHORT = ("ask_number", "switch_setting", "set_alarm", "alarm_for_event")
_SHORT_TASKS = {
    "max_turns": 14,
    "max_reply_tokens": 64,
    "max_episode_tokens": 512,
    "mistake_rate": 0.0,
    "interleave": False,
    "held_out_episodes": 0,
    "earlier_stages": ("sft",),
}
# What each profile changes for work on the screen, where every turn holds a screen's text.
ON_SCREEN: dict[str, dict[str, Any]] = {
    "smoke": {**_SHORT_TASKS, "demonstrations": 24, "sft_steps": 4, "eval_episodes": 6, "rl_steps": 1, "groups": 2},
    "tiny": {
        **_SHORT_TASKS,
        "model": "tiny-48x3",
        "thin": True,
        "demonstrations": 1000,
        "sft_steps": 280,
        "rl_steps": 20,
        "groups": 6,
        "group_size": 6,
        "eval_episodes": 120,
    },
    "laptop": {**_SHORT_TASKS, **_WITHOUT_LIST, "demonstrations": 120, "sft_steps": 50, "eval_episodes": 30},
    "broad": {**_SHORT_TASKS, **_WITHOUT_LIST, "suite": "core", "sft_accumulation": 1, "eval_episodes": 120},
    "gpu": {"max_turns": 100, "max_reply_tokens": 256, "max_episode_tokens": 4096, "sft_steps": 600},
}
# What each profile changes for the suite `full`, which has five times the templates of `core`.
_FULL_SIZES = {"eval_episodes": 188, "held_out_episodes": 62, "dev_episodes": 376, "control_episodes": 94}
ON_FULL: dict[str, dict[str, Any]] = {
    "smoke": {"demonstrations": 100, "sft_steps": 4, "eval_episodes": 94, "held_out_episodes": 31},
    "tiny": _FULL_SIZES,
    "laptop": {**_FULL_SIZES, **_WITHOUT_LIST, "demonstrations": 2000, "sft_steps": 500},
    "broad": _FULL_SIZES,
    "gpu": {
        "demonstrations": 4000,
        "sft_steps": 250,
        "eval_episodes": 940,
        "held_out_episodes": 310,
        "dev_episodes": 940,
        "control_episodes": 188,
    },
}
