"""Supervised fine-tuning on episodes, with the masked turns left out of the loss (eq. 4)."""

import copy
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from datasets import Dataset
from torch import Tensor
from trl import SFTConfig, SFTTrainer

from agentlab.episode import Episode
from agentlab.errors import InputError, unknown
from agentlab.planner.formats import CallFormat, declared_stops
from agentlab.planner.local import LocalPolicy
from agentlab.planner.native import NativeFormat
from agentlab.training.general import is_general
from agentlab.training.masking import interleaved
from agentlab.training.mixture import mixture
from agentlab.training.preflight import check_round_trip, check_supervision
from agentlab.training.rows import Row, by_image, rows, thinned, tokenise, within_window
from agentlab.training.trainer import PolicyTrainer, Training, passed_on, trl_arguments
from agentlab.training.update import Update


class MaskedSFTTrainer(PolicyTrainer, SFTTrainer):
    """A trainer for eq. 4 on these episodes, leaving out the turns that are `masked`. `batch` counts rows.

    The rows are shuffled, or with `interleave` ordered so that each template comes up at even intervals.
    A vision model's rows about one screenshot stay together, so that a step computes it once.
    With a `renamed_share` or a `general_share` of the batches, they are those of `mixture`.
    `roles` keeps only the turns of these roles of a team. `thin` drops most rows of the commonest replies.
    """

    stage, shown = "SFT", ("loss",)

    def __init__(
        self,
        policy: LocalPolicy,
        episodes: Sequence[Episode],
        training: Training,
        *,
        batch: int = 8,
        accumulation: int = 1,
        interleave: bool = False,
        roles: Collection[str] | None = None,
        thin: bool = False,
        renamed_share: float = 0.0,
        general_share: float = 0.0,
    ) -> None:
        if mixed := bool(episodes and (renamed_share or general_share)):
            if not policy.format.list_tools:
                raise InputError("renamed_share and general_share need a policy with list_tools")
            shares = {"renamed_share": renamed_share, "general_share": general_share}
            episodes = mixture(episodes, training.steps * accumulation, batch, seed=training.seed, **shares)
        data = _rows_to_train(policy, episodes, roles, training.seed if interleave and not mixed else None)
        data = thinned(data, training.seed) if thin else data
        if pictured := policy.format.sees:
            data = by_image(data, training.steps * accumulation * batch, training.seed)
        own = {
            "warmup_steps": training.steps // 20,
            "train_sampling_strategy": "sequential" if interleave or mixed or pictured else "random",
        }
        args = SFTConfig(
            **trl_arguments(policy, training, (batch, accumulation, data)) | own | passed_on(training),
            per_device_train_batch_size=batch,
            gradient_accumulation_steps=accumulation,
            max_length=None,
            pad_to_multiple_of=None,
            dataset_kwargs={"skip_prepare_dataset": True},
        )
        data = within_window(data, policy.window)
        dataset = Dataset.from_dict({"input_ids": [row.ids for row in data], "labels": [row.labels for row in data]})
        super().__init__(policy, training, args, train_dataset=dataset)
        self.model_accepts_loss_kwargs = True  # so that the trainer counts the labels of the whole step

    def training_step(self, model: Any, inputs: dict[str, Tensor], num_items_in_batch: Tensor) -> Tensor:
        """Eq. 4. Z is `num_items_in_batch`: the unmasked tokens of all accumulated batches, in all processes."""
        self.policy.model.train()
        lines = zip(inputs["input_ids"].tolist(), inputs["labels"].tolist(), strict=True)
        batch = [Row.from_labels(ids, labels) for ids, labels in lines]
        batch = [Row(row.ids[: row.trained[-1] + 1], row.trained) for row in batch]  # without the padding
        tokens = int(num_items_in_batch)
        with self.policy.together():
            loss = Update(self.policy, batch, self.pack_tokens).backward(lambda logprobs, _: -logprobs.sum() / tokens)
        self._sum_gradients()
        self._metrics["train"]["tokens"].append(tokens)  # TRL private
        return loss * self.accelerator.num_processes  # the trainer logs the mean over processes


sft_trainer = MaskedSFTTrainer


def _rows_to_train(
    policy: LocalPolicy, episodes: Sequence[Episode], roles: Collection[str] | None, interleave_seed: int | None
) -> list[Row]:
    present = {turn.role for episode in episodes for turn in episode.turns}
    roles = [roles] if isinstance(roles, str) else roles
    for role in set(roles or ()) - present:
        raise unknown("role of these demonstrations", role, sorted(present))
    without = set() if roles is None else present - set(roles)
    episodes = [e for e in episodes if not without or any(turn.role not in without for turn in e.turns)]
    general = partial(_in_own_format, policy, _own_format(policy) if any(map(is_general, episodes)) else None)
    episodes = [general(e) if is_general(e) else tokenise(e, policy.format, without) for e in episodes]
    check_supervision(episodes, without)
    for episode in {e.template: e for e in episodes if not is_general(e)}.values():
        check_round_trip(policy.format, episode)
    episodes = episodes if interleave_seed is None else interleaved(episodes, interleave_seed)
    return [row for episode in episodes for row in rows(episode, without) if row.trained]


def _own_format(policy: LocalPolicy) -> CallFormat | None:
    with suppress(InputError):  # its chat template has no tool calls
        return NativeFormat(copy.copy(policy.tokenizer), True, declared_stops(policy.tokenizer, policy.model))
    return None


def _in_own_format(policy: LocalPolicy, own: CallFormat | None, episode: Episode) -> Episode:
    """General calls are written as the model's makers had them, since that is the skill which it is to keep."""
    with suppress(InputError):  # some templates take only one call a turn
        return tokenise(episode, own or policy.format)
    return tokenise(episode, policy.format)
