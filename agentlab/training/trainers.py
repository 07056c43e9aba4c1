"""TRL's trainers on agentlab's rollouts and update. Every use of TRL's private methods is in this file.

How they depart from stock TRL: a step's rows go through `Update`, which runs its own backward passes on the unwrapped
model, so gradients are summed over processes here and not by DDP. GRPO's rollouts come from the episode loop and its
advantages from `score_step`; the clipped surrogate is TRL's. Each batch of rollouts serves one update.
"""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from accelerate.utils import broadcast_object_list, gather_object
from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from agentlab.episode import Environment, Episode, Policy
from agentlab.harness import Cast, Harness, run_episodes
from agentlab.harness.loop import episode_seeds
from agentlab.planner.local import LocalPolicy
from agentlab.reward import CareSchedule, Judge
from agentlab.tasks import Task
from agentlab.training.controller import Controller
from agentlab.training.curriculum import Curriculum
from agentlab.training.experience import Experience
from agentlab.training.groups import Outcome, StepScore, in_groups, score_step
from agentlab.training.rows import Row, rows, tokenise, within_window
from agentlab.training.update import Update


class _OnPolicyModel:
    """What the two trainers share."""

    policy: LocalPolicy
    accelerator: Any

    def _send_telemetry(self) -> None:
        """Training contacts nobody."""

    def create_model_card(self, *args: Any, **options: Any) -> None:
        """Checkpoints serve only to resume."""

    def _sum_gradients(self) -> None:
        if self.accelerator.num_processes == 1 or not self.accelerator.sync_gradients:
            return
        trained = [parameter for parameter in self.policy.model.parameters() if parameter.requires_grad]
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in trained])
        total = self.accelerator.reduce(flat, "sum")
        for parameter, grad in zip(trained, total.split([p.numel() for p in trained]), strict=True):
            parameter.grad = grad.view_as(parameter)


class MaskedSFTTrainer(_OnPolicyModel, SFTTrainer):
    def __init__(
        self, policy: LocalPolicy, data: Sequence[Row], args: SFTConfig, pack_tokens: int, **options: Any
    ) -> None:
        self.policy, self.pack_tokens = policy, pack_tokens
        data = within_window(data, policy.window)
        dataset = Dataset.from_dict({"input_ids": [row.ids for row in data], "labels": [row.labels for row in data]})
        _one_gpu(args)
        super().__init__(policy.model, args, train_dataset=dataset, processing_class=policy.tokenizer, **options)
        self.model_accepts_loss_kwargs = True  # so that the trainer counts the labels of the whole step

    def training_step(self, model: Any, inputs: dict[str, Tensor], num_items_in_batch: Tensor) -> Tensor:
        """Eq. 4. Z is `num_items_in_batch`: the unmasked tokens of all accumulated batches, in all processes."""
        self.policy.model.train()
        lines = zip(inputs["input_ids"].tolist(), inputs["labels"].tolist(), strict=True)
        batch = [Row.from_labels(ids, labels) for ids, labels in lines]
        batch = [Row(row.ids[: row.trained[-1] + 1], row.trained) for row in batch]  # without the padding
        tokens = int(num_items_in_batch)
        loss = Update(self.policy, batch, self.pack_tokens).backward(lambda logprobs, _: -logprobs.sum() / tokens)
        self._sum_gradients()
        self._metrics["train"]["tokens"].append(tokens)
        return loss * self.accelerator.num_processes  # the trainer logs the mean over processes


class CareTrainer(_OnPolicyModel, GRPOTrainer):
    """One group for each task, in order or as a `curriculum` picks them.

    Without a schedule it is vanilla GRPO, unless it has `experience`.
    """

    def __init__(
        self,
        policy: LocalPolicy,
        tasks: Sequence[Task],
        args: GRPOConfig,
        pack_tokens: int,
        *,
        harness: Harness,
        schedule: CareSchedule | None,
        calibrate: bool,
        batch: int,
        environment: Callable[[Task], Environment],
        experience: Experience | None = None,
        frozen: Mapping[str, Policy] | None = None,
        judge: Judge | None = None,
        controller: Controller | None = None,
        curriculum: Curriculum | None = None,
        **options: Any,
    ) -> None:
        self.policy, self.tasks, self.pack_tokens, self.harness = policy, tasks, pack_tokens, harness
        self.schedule, self.calibrate, self.batch, self.environment = schedule, calibrate, batch, environment
        self.experience, self.frozen, self.judge = experience, frozen or {}, judge
        self.controller, self.curriculum = controller, curriculum
        dataset = Dataset.from_dict({"prompt": [task.goal for task in tasks], "task": range(len(tasks))})
        _one_gpu(args)
        super().__init__(policy.model, _verifier, args, dataset, processing_class=policy.tokenizer, **options)
        self._logprobs = torch.zeros(0)
        self._gap = 0.0  # the step's largest difference between the trainer's and the sampler's log-probability

    def training_step(self, model: Any, inputs: list[dict[str, Any]], num_items_in_batch: Any = None) -> Tensor:
        """`inputs` is this process's share of the step's rollouts. A group may span processes."""
        self._consult()
        began = time.perf_counter()
        mine = slice(self.accelerator.process_index * len(inputs), (self.accelerator.process_index + 1) * len(inputs))
        # Every process has seen every outcome, so their curricula pick alike.
        picked = (
            self.curriculum.pick(self.args.generation_batch_size // self.num_generations) if self.curriculum else []
        )
        tasks = [task for task in picked for _ in range(self.num_generations)][mine]
        tasks = tasks or [self.tasks[item["task"]] for item in inputs]
        seeds = episode_seeds(("rl", self.args.seed, self.state.global_step), self.args.generation_batch_size)[mine]
        players = Cast(self.frozen, self.policy) if self.frozen else self.policy
        played = run_episodes(players, tasks, self.harness, seed=seeds, batch=self.batch, environment=self.environment)
        outcomes = self._outcomes(tasks, played)
        score, episodes = self._score(outcomes, played, mine)
        if self.controller:
            score.metrics.update(self.controller.observe(score.metrics))
        if self.curriculum:
            passed = in_groups([outcome.passed for outcome in outcomes], self.num_generations)
            score.metrics.update(self.curriculum.observe(picked, passed))
        rolled_out = time.perf_counter()
        self.policy.model.train()

        batch: list[Row] = []
        per_token: list[tuple[float, float, float, bool]] = []
        for episode, advantage, weight in zip(episodes, score.advantages[mine], score.weights[mine], strict=True):
            # A zero advantage has no gradient, and its weight is not handed to the others.
            own = [row for row in rows(episode, self.frozen) if row.trained] if advantage else []
            count = sum(len(row.trained) for row in own)
            fresh = "replayed" not in episode.metadata
            per_token += [(advantage, weight / count, logprob, fresh) for row in own for logprob in row.logprobs]
            batch += own
        loss, tokens, self._gap = torch.zeros((), device=self.args.device), 0, 0.0
        if score.metrics["signal_groups"]:
            loss, tokens = self._update(batch, torch.tensor(per_token, device=self.args.device).view(-1, 4))
        else:
            warnings.warn(
                f"RL step {self.state.global_step + 1}: no group carries a signal, since the rollouts of each task all "
                "got one reward, so nothing was learnt. If this goes on, change the SFT length or use larger groups",
                stacklevel=1,
            )
        timing = {"rollout_seconds": rolled_out - began, "update_seconds": time.perf_counter() - rolled_out}
        for name, value in {**score.metrics, **timing, "update_tokens": tokens, "logprob_gap": self._gap}.items():
            self._metrics["train"][name].append(value)
        return loss * self.accelerator.num_processes

    def _consult(self) -> None:
        """Only the first process plays the dev tasks and asks, since two answers might differ."""
        if not self.controller:
            return
        if self.controller.due:
            first = self.accelerator.is_main_process
            decision = self.controller.propose(self.state.global_step, self.args.seed) if first else None
            self.controller.adopt(broadcast_object_list([decision])[0])
        self.schedule = self.controller.schedule

    def _outcomes(self, tasks: list[Task], episodes: list[Episode]) -> list[Outcome]:
        """Those of every process's rollouts."""
        own = [Outcome.of(t, e, self.harness, self.frozen) for t, e in zip(tasks, episodes, strict=True)]
        if self.judge:
            own = [o._replace(judgement=j) for o, j in zip(own, self.judge(tasks, episodes), strict=True)]
        return gather_object(own)

    def _score(self, outcomes: list[Outcome], episodes: list[Episode], mine: slice) -> tuple[StepScore, list[Episode]]:
        """The score of every process's rollouts, and this process's episodes to train on."""
        if not self.experience:
            return score_step(outcomes, self.num_generations, self.schedule, self.calibrate), episodes
        score, trained = self.experience.score(outcomes, gather_object(episodes), self.num_generations)
        for episode in trained[mine] if self.policy.compressor else ():
            if "replayed" in episode.metadata:  # perhaps from a checkpoint, so its recalled texts must be met again
                tokenise(episode, self.policy.format, self.frozen)
        return score, trained[mine]

    def _update(self, batch: list[Row], per_token: Tensor) -> tuple[Tensor, int]:
        update = Update(self.policy, batch, self.pack_tokens)
        passes = max(gather_object([update.passes]))
        loss = update.backward(lambda logprobs, tokens: self._surrogate(logprobs, *per_token[tokens].unbind(1)))
        for _ in range(passes - update.passes):  # TRL's loss gathers metrics, so every process calls it equally often
            self._surrogate(*per_token.new_zeros(5, 2))
        self._sum_gradients()
        return loss, update.tokens_run

    def _surrogate(
        self, logprobs: Tensor, advantages: Tensor, weights: Tensor, sampled: Tensor, fresh: Tensor
    ) -> Tensor:
        """TRL's loss on one row of trained tokens.

        It divides the masked sum by max(1, sum of the mask). The weights of eq. 10 add up to 1 at most, so given as the
        mask they yield the weighted sum.
        """
        self._logprobs = logprobs[None]
        self._gap = max(self._gap, float(((logprobs.detach() - sampled) * fresh).abs().max()))
        ids = torch.zeros_like(self._logprobs, dtype=torch.long)
        inputs = {
            "prompt_ids": ids[:, :0],
            "prompt_mask": weights[None, :0],
            "completion_ids": ids,
            "completion_mask": weights[None],
            "advantages": advantages[None],
            "old_per_token_logps": sampled[None],
        }
        loss = self._compute_loss(self.policy.model, inputs)
        self._metrics["train"].clear()  # TRL's token means would be skewed by the weights
        return loss

    def _get_per_token_logps_and_entropies(self, *args: Any, **options: Any) -> tuple[Tensor, Tensor, None]:
        logprobs, self._logprobs = self._logprobs, torch.zeros(0)
        return logprobs, torch.zeros_like(logprobs), None


def _one_gpu(args: Any) -> None:
    """With several GPUs in sight the trainer would use DataParallel. They are used through `accelerate launch`."""
    args._n_gpu = min(args.n_gpu, 1)


def _verifier(**_: Any) -> list[float]:
    """TRL wants a reward function at construction."""
    raise RuntimeError("rewards come from the episodes' verdicts")
