"""GRPO on whole episodes. A step collects groups of rollouts, scores them, turns them into rows, and updates.

How it departs from TRL's own: the rollouts come from the episode loop, and their advantages from a function of each
group (advantages.py). An episode may take several rows. The loss of each token is TRL's, by default
averaged over each episode's sampled tokens and then over its group (eq. 10).

Each step logs these columns:

- `success`, `output_tokens` and `reasoning_tokens`: means over the judged rollouts. The others are counted in
  `environment_errors`. With a judge, `success` stays the verifier's, beside `judge_grade` and `unscored`.
- `progress_share`, `outcome_share` and `efficiency_share`: the share of the groups in each of CARE's regimes.
- `advantage_scale`, the root mean square of the advantages, and `signal_groups`, the groups where one is not zero.
- `entropy`: the mean of minus the log-probability of the sampled tokens.
- `clipped_share`: the share of the loss's weight that the clip holds. With `beta`, `kl` is the divergence from the
  policy as RL found it.
- `logprob_gap`: the largest difference between a token's log-probability in the sampler and in the trainer,
  where both have the same weights.
- With collectors, `lag`: the mean of the steps by which a reply's weights are behind. `lowest_ratio` and
  `highest_ratio` are the ends of a token's probability now over that with which it was sampled. The loss weighs each
  token by this ratio, within the clip.
- `rollout_seconds`, `update_seconds` and `update_tokens`: where the time went.
"""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from accelerate.utils import broadcast_object_list, gather_object
from datasets import Dataset
from torch import Tensor
from trl import GRPOConfig, GRPOTrainer, SFTConfig

from agentlab.digest import digest
from agentlab.episode import Environment, Episode, Policy, Turn
from agentlab.errors import InputError, unknown
from agentlab.harness import Cast, Harness, run_episodes
from agentlab.harness.loop import episode_seeds
from agentlab.harness.threads import contexts
from agentlab.planner.formats import Transcript
from agentlab.planner.local import LocalPolicy
from agentlab.reward import CareSchedule, Judge, TrajectoryRelative
from agentlab.storage import write_episodes
from agentlab.tasks import Task
from agentlab.training.advantages import (
    CARE,
    Advantages,
    Experience,
    Scored,
    care,
    in_groups,
    rewarded,
    score_step,
    vanilla,
)
from agentlab.training.collectors import Collectors, Fleet, Setup, started
from agentlab.training.controller import Controller
from agentlab.training.curriculum import Curriculum
from agentlab.training.masking import Mask, masked_by
from agentlab.training.preflight import check_frozen, check_setup
from agentlab.training.rows import Row, rows
from agentlab.training.trainer import PolicyTrainer, Training, passed_on, trl_arguments
from agentlab.training.update import Update
from agentlab.training.vllm import VLLM, check_vllm, sampling_in

# Of the settings that are GRPO's own, those that act on our rollouts, with agentlab's defaults.
GRPO: dict[str, Any] = {"beta": 0.0, "loss_type": "grpo", "epsilon": 0.2, "epsilon_high": 0.28, "num_iterations": 1}
ALSO_GRPO = ("delta", "use_bias_correction_kl", "sapo_temperature_pos", "sapo_temperature_neg")
ROLLOUTS = "rollouts"  # a folder beside the checkpoints
# TRL's loss types, by what each divides the tokens' losses by. The others need a whole episode in one row.
AVERAGED_BY = {
    "grpo": "episode",
    "sapo": "episode",
    "bnpo": "token",
    "dapo": "token",
    "cispo": "token",
    "dr_grpo": "budget",
}


class _Tokens(NamedTuple):
    advantage: Tensor
    weight: Tensor
    sampled: Tensor  # its log-probability then
    fresh: Tensor  # 0 where earlier weights sampled it
    reference: Tensor  # its log-probability before RL, for the KL term


class CareTrainer(PolicyTrainer, GRPOTrainer):
    """A trainer for GRPO with the estimator `advantages`, a function from a group's episodes to their advantages.

    Without one it is CARE, or the estimator that `schedule` names: None is vanilla GRPO. `masking` is a function from
    an episode to the turns that are left out of the loss.

    Each step takes the next `groups` tasks, and the list starts over when it ends. `frozen` gives roles of the team to
    policies that are not trained, and `policy` plays the rest. A `judge` gives the reward in place of the verifier.
    A `controller` changes the schedule as training goes on. A `curriculum` picks each step's tasks from `tasks`.
    `collectors` play the episodes in processes of their own, while the trainer updates.

    A step is the methods `collect`, `score`, `rows` and `update`. A subclass may replace any of them.
    """

    stage, shown = "RL", ("success", "output_tokens", "entropy")

    def __init__(
        self,
        policy: LocalPolicy,
        tasks: Sequence[Task],
        training: Training,
        *,
        advantages: Advantages | None = None,
        masking: Mask | None = None,
        harness: Harness | None = None,
        schedule: CareSchedule | TrajectoryRelative | None = CARE,
        calibrate: bool = True,
        groups: int = 4,
        group_size: int = 8,
        batch: int = 64,
        environment: Callable[[Task], Environment] | None = None,
        frozen: Mapping[str, Policy] | None = None,
        judge: Judge | None = None,
        controller: Controller | None = None,
        curriculum: Curriculum | None = None,
        collectors: Collectors | None = None,
    ) -> None:
        harness, frozen = harness or Harness(), frozen or {}
        check_frozen(policy, frozen, harness)
        if policy.temperature != 1:
            raise InputError(f"RL samples at temperature 1, but the policy has {policy.temperature}")
        if len(tasks) < groups:
            raise InputError(f"a step of {groups} groups needs {groups} tasks, but there are {len(tasks)}")
        if isinstance(schedule, TrajectoryRelative):
            advantages, schedule = advantages or Experience(schedule), None
        advantages = advantages or (partial(care, calibrate=calibrate) if schedule else vanilla)
        begin: list[Callable[[], None]] = []
        if controller:
            if not schedule:
                raise InputError(
                    "a controller sets CARE's parameters, so it needs the estimator 'care': a CareSchedule"
                )
            begin.append(partial(controller.begin, schedule))
        if curriculum:
            curriculum.check(tasks)
            begin.append(partial(curriculum.begin, tasks, training.seed))
        if collectors and (policy.shards or training.trl.get("use_vllm")):
            raise InputError("collectors sample with whole copies of the model, so they go with neither shard nor vLLM")
        if training.trl.get("use_vllm"):
            check_vllm(policy)
        check_setup(policy.format, tasks, harness, policy.window, frozen)
        self.harness, self.batch, self.environment, self.frozen = harness, batch, environment, frozen
        self.advantages, self.schedule, self.masking, self.judge = advantages, schedule, masking, judge
        self.controller, self.curriculum, self.collectors = controller, curriculum, collectors
        self.fleet: Fleet | None = None
        self._pool = tasks
        self.tasks = list(islice(cycle(tasks), training.steps * groups))  # TRL would drop the last few of each pass
        dataset = Dataset.from_dict({"prompt": [task.goal for task in self.tasks]})
        args = _config(policy, training, self._job(tasks), groups, group_size)
        beta, args.beta = args.beta, 0.0  # TRL would load a second model as the reference
        stateful = (advantages if hasattr(advantages, "save") else None, controller, curriculum)
        super().__init__(policy, training, args, stateful, begin, reward_funcs=_verifier, train_dataset=dataset)
        self.beta = args.beta = beta
        self.max_completion_length = 1  # Dr. GRPO's constant is in the tokens' weights
        self._logprobs = torch.zeros(0)
        self._measured: dict[str, float] = {}

    def train(self, *args: Any, **options: Any) -> Any:
        """The KL term's reference is the policy as it is now, before any checkpoint is loaded."""
        self.beta = self.beta or self.args.beta
        self._reference = [each.detach().clone() for each in self._trained()] if self.beta else []
        self._picked: dict[int, list[Task]] = {}  # by step, the tasks that are ordered and not yet trained on
        if not self.collectors:
            return super().train(*args, **options)
        setup = Setup(self.policy, self._pool, self.harness, self.batch, self.environment, self.frozen)
        with started(self.collectors, setup) as self.fleet:
            return super().train(*args, **options)

    def training_step(self, model: Any, inputs: list[dict[str, Any]], num_items_in_batch: Any = None) -> Tensor:
        step, again = divmod(self.state.global_step, self.num_iterations)
        began, metrics = time.perf_counter(), dict[str, float]()
        if not again:
            self._consult(step)
            self.policy.version = step
            self._order(step)
            episodes = gather_object(own := self.collect(*self._share(step)))
            scored, metrics = self.score(episodes)
            metrics |= self._steer(metrics, self._picked.pop(step), episodes)
            metrics["rollout_seconds"] = time.perf_counter() - began
            if self.collectors:
                lags = [self._lag(turn) for e in episodes for turn in e.turns if turn.role not in self.frozen]
                metrics["lag"] = fmean(lags or [0])
            self._keep(step, scored, metrics)
            first = self.accelerator.process_index * len(own)
            began, self._batch = time.perf_counter(), self.rows(scored[first : first + len(own)])
        self.policy.model.train()
        self._measured = {
            "update_tokens": 0,
            "logprob_gap": 0.0,
            "clipped_share": 0.0,
            **({"kl": 0.0} if self.beta else {}),
            **({"lowest_ratio": 1.0, "highest_ratio": 1.0} if self.collectors else {}),
        }
        loss = self.update(*self._batch)
        if again:
            del self._measured["logprob_gap"]  # by now the weights have moved on from the sampler's
        for name, value in {**metrics, "update_seconds": time.perf_counter() - began, **self._measured}.items():
            self._metrics["train"][name].append(value)  # TRL private
        return loss * self.accelerator.num_processes

    def collect(self, tasks: Sequence[Task], seeds: Sequence[int]) -> list[Episode]:
        """Play each task once, unless collectors have, and give each episode its reward."""
        players = Cast(self.frozen, self.policy) if self.frozen else self.policy
        options: dict[str, Any] = {"seed": seeds, "batch": self.batch, "environment": self.environment}
        with sampling_in(self.vllm_generation, self.policy) if self.use_vllm else self.policy.together():
            played = self.fleet.take() if self.fleet else run_episodes(players, tasks, self.harness, **options)
        said = self.judge(tasks, played) if self.judge else [None] * len(played)
        return [rewarded(e, t, self.harness, self.frozen, j) for e, t, j in zip(played, tasks, said, strict=True)]

    def score(self, episodes: Sequence[Episode]) -> tuple[list[Scored], dict[str, float]]:
        """The advantages of every process's rollouts, and the step's statistics."""
        return score_step(episodes, self.num_generations, self.advantages, self.schedule)

    def rows(self, scored: Sequence[Scored]) -> tuple[list[Row], Tensor]:
        """The rows to train on, and for each of their trained tokens a line with the fields of `_Tokens`."""
        by_episode = [self._rows_of(each) for each in scored]
        counts = [sum(len(row.trained) for row in own) for own in by_episode]
        tokens, episodes = sum(gather_object(counts)), sum(gather_object([bool(each.weight) for each in scored]))
        batch, lines = [], []
        for each, own, count in zip(scored, by_episode, counts, strict=True):
            # A zero advantage has no gradient but the KL term's, and its weight is not handed to the others.
            if count and (self.beta or any(each.advantages)):
                weight = {
                    "episode": each.weight / count,
                    "token": 1 / tokens,
                    "budget": 1 / (episodes * self.harness.max_episode_tokens),
                }[AVERAGED_BY[self.loss_type]]
                fresh = [not self._lag(turn) for turn in each.episode.turns]
                pairs = (pair for row in own for pair in zip(row.turns, row.logprobs, strict=True))
                lines += [(each.advantages[turn], weight, logprob, fresh[turn], 0.0) for turn, logprob in pairs]
                batch += own
        per_token = torch.tensor(lines, device=self.args.device).view(-1, len(_Tokens._fields))
        if self.beta:
            per_token[:, -1] = self._reference_logprobs(batch)
        return batch, per_token

    def update(self, batch: list[Row], per_token: Tensor) -> Tensor:
        """Add the gradient of TRL's loss. The trainer then takes the optimizer's step."""
        update = Update(self.policy, batch, self.pack_tokens)
        if not (passes := max(gather_object([update.passes]))):
            return torch.zeros((), device=self.args.device)
        # TRL's loss gathers metrics, so every process calls it equally often.
        idle = partial(self._surrogate, per_token.new_zeros(2), _Tokens(*per_token.new_zeros(len(_Tokens._fields), 2)))
        with self.policy.together(idle):
            loss = update.backward(lambda logprobs, at: self._surrogate(logprobs, _Tokens(*per_token[at].unbind(1))))
        for _ in range(0 if self.policy.shards else passes - update.passes):
            idle()
        self._sum_gradients()
        self._measured["update_tokens"] = update.tokens_run
        return loss

    def _job(self, tasks: Sequence[Task]) -> tuple[object, ...]:
        """All that tells this job from another, whose checkpoints it must not resume from."""
        team, controller, curriculum = self.harness.team, self.controller, self.curriculum
        models = {**self.frozen, "judge": self.judge, "precedents": team and team.precedents}
        return (
            self.harness,
            self.schedule,
            digest([self.advantages, getattr(self.advantages, "estimator", None), self.masking]),
            [(task.template, task.seed, task.goal) for task in tasks],
            {role: _identity(model) for role, model in models.items() if model},
            controller and (controller.every, controller.bounds, _identity(controller.policy), bool(controller.dev)),
            curriculum and (curriculum.weights, curriculum.beliefs, curriculum.adaptive),
            *([self.collectors.ahead] if self.collectors and self.collectors.ahead else []),
        )

    @property
    def _groups(self) -> int:
        return self.args.generation_batch_size // self.num_generations

    def _share(self, step: int) -> tuple[list[Task], list[int]]:
        """This process's rollouts of a step: their tasks and seeds. A group may span processes."""
        size = self.args.per_device_train_batch_size
        mine = slice(self.accelerator.process_index * size, (self.accelerator.process_index + 1) * size)
        tasks = [task for task in self._picked[step] for _ in range(self.num_generations)]
        return tasks[mine], episode_seeds(("rl", self.args.seed, step), len(tasks))[mine]

    def _order(self, step: int) -> None:
        """Pick the tasks up to the furthest step that may be played now. After the last, only the weights are sent."""
        for later in range(step + len(self._picked), step + 1 + (self.collectors.ahead if self.collectors else 0)):
            picked = self.tasks[later * self._groups : (later + 1) * self._groups]
            # Every process has seen every outcome, so their curricula pick alike.
            self._picked[later] = self.curriculum.pick(self._groups) if picked and self.curriculum else picked
            if self.fleet:
                self.fleet.order(*self._share(later))

    def _lag(self, turn: Turn) -> int:
        return self.policy.version - turn.reply.tokens.version if turn.reply.tokens else 0

    def _consult(self, step: int) -> None:
        """Only the first process plays the dev tasks and asks, since two answers might differ."""
        if not self.controller:
            return
        if self.controller.due:
            with self.policy.together():
                decision = self.controller.propose(step, self.args.seed) if self.accelerator.is_main_process else None
            self.controller.adopt(broadcast_object_list([decision])[0])
        self.schedule = self.controller.schedule

    def _steer(self, metrics: dict[str, float], picked: list[Task], episodes: list[Episode]) -> dict[str, float]:
        passed = in_groups([episode.success for episode in episodes], self.num_generations)
        controlled = self.controller.observe(metrics) if self.controller else {}
        return controlled | (self.curriculum.observe(picked, passed) if self.curriculum else {})

    def _keep(self, step: int, scored: list[Scored], metrics: dict[str, float]) -> None:
        """The rollouts that the step pushed towards most and least, where reward hacking shows first, and one other."""
        if not metrics["signal_groups"]:
            warnings.warn(
                f"RL step {step + 1}: no group carries a signal, since the rollouts of each task all got one reward, "
                "so nothing was learnt. If this goes on, change the SFT length or use larger groups",
                stacklevel=1,
            )
        means = [fmean(each.advantages or [0]) for each in scored]
        places = dict.fromkeys([means.index(max(means)), means.index(min(means)), step % len(scored)])
        kept = [_for_reading(scored[i].episode, step=step + 1, advantage=means[i]) for i in places]
        if self.accelerator.is_main_process:
            write_episodes(Path(self.args.output_dir, ROLLOUTS, f"{step + 1:06}.jsonl"), kept)

    def _rows_of(self, scored: Scored) -> list[Row]:
        if not scored.weight:
            return []
        if (self.policy.compressor or self.policy.format.sees) and (
            self.fleet or "replayed" in scored.episode.metadata
        ):
            for context in contexts(scored.episode):  # its recalled texts and images must be met again
                Transcript(self.policy.format).open(context)
        episode = masked_by(self.masking, scored.episode) if self.masking else scored.episode
        return [row for row in rows(episode, self.frozen) if row.trained]

    def _reference_logprobs(self, batch: list[Row]) -> Tensor:
        """Only the trained weights differ from the reference's, so they change places with it for one pass."""

        def swap() -> None:
            for place, parameter in enumerate(self._trained()):
                parameter.data, self._reference[place] = self._reference[place], parameter.data

        swap()
        try:
            return Update(self.policy, batch, self.pack_tokens).logprobs()
        finally:
            swap()

    def _surrogate(self, logprobs: Tensor, tokens: _Tokens) -> Tensor:
        """TRL's loss on one row of trained tokens.

        It divides the masked sum by max(1, sum of the mask), or by a count that is given as 1 here. The weights add up
        to 1 at most, so given as the mask they yield the weighted sum.
        """
        self._logprobs, ids = logprobs[None], torch.zeros_like(logprobs[None], dtype=torch.long)
        self._measure(logprobs.detach(), tokens)
        inputs = {
            "prompt_ids": ids[:, :0],
            "prompt_mask": tokens.weight[None, :0],
            "completion_ids": ids,
            "completion_mask": tokens.weight[None],
            "advantages": tokens.advantage[None],
            "old_per_token_logps": tokens.sampled[None],
            "ref_per_token_logps": tokens.reference[None],
            "num_items_in_batch": logprobs.new_tensor(self.accelerator.num_processes),
        }
        # TRL private: its loss, the keys of `inputs`, and its metrics, which are dropped since the weights skew them.
        logged, self._metrics["train"] = self._metrics["train"], defaultdict(list)
        loss = self._compute_loss(self.policy.model, inputs)
        self._metrics["train"] = logged
        return loss

    def _measure(self, logprobs: Tensor, tokens: _Tokens) -> None:
        measured, moved = self._measured, logprobs - tokens.sampled
        measured["logprob_gap"] = max(measured["logprob_gap"], float((moved * tokens.fresh).abs().max()))
        ratio, up = moved.exp(), tokens.advantage > 0
        clipped = torch.where(
            up, ratio > 1 + self.epsilon_high, (ratio < 1 - self.epsilon_low) & (tokens.advantage < 0)
        )
        measured["clipped_share"] += float(tokens.weight @ clipped.float())
        if self.collectors:
            measured["lowest_ratio"] = min(measured["lowest_ratio"], float(ratio.min()))
            measured["highest_ratio"] = max(measured["highest_ratio"], float(ratio.max()))
        if self.beta:
            away = tokens.reference - logprobs
            measured["kl"] += float(tokens.weight @ (away.exp() - away - 1))

    def _get_per_token_logps_and_entropies(self, *args: Any, **options: Any) -> tuple[Tensor, Tensor, None]:
        """TRL private. Its loss asks here for a forward pass, which `Update` has already made."""
        logprobs, self._logprobs = self._logprobs, torch.zeros(0)
        return logprobs, torch.zeros_like(logprobs), None


grpo_trainer = CareTrainer


def _config(policy: LocalPolicy, training: Training, job: object, groups: int, group_size: int) -> GRPOConfig:
    grpo = GRPO | passed_on(training, *GRPO, *ALSO_GRPO, *VLLM)
    if grpo["loss_type"] not in AVERAGED_BY:
        raise unknown("loss_type for episodes of several rows", grpo["loss_type"], AVERAGED_BY)
    arguments = trl_arguments(policy, training, (job, groups, group_size), grpo["num_iterations"])
    processes = SFTConfig(**arguments).world_size
    if groups * group_size % processes:
        raise InputError(f"{groups} groups of {group_size} cannot be shared equally between {processes} processes")
    return GRPOConfig(
        **arguments | grpo,
        per_device_train_batch_size=groups * group_size // processes,
        num_generations=group_size,
        shuffle_dataset=False,
        disable_dropout=True,
        vllm_importance_sampling_correction=False,  # the ratio to the sampled probabilities is that correction
        router_aux_loss_coef=0.0,
    )


def _identity(part: Any) -> tuple[str, ...]:
    model = getattr(getattr(part, "policy", part), "model", None)
    return getattr(part, "name", ""), getattr(model, "name_or_path", "")


def _for_reading(episode: Episode, **notes: Any) -> Episode:
    turns = tuple(replace(turn, reply=replace(turn.reply, tokens=None)) for turn in episode.turns)
    return replace(episode, turns=turns, metadata=episode.metadata | notes)


def _verifier(**_: Any) -> list[float]:
    """TRL wants a reward function at construction."""
    raise RuntimeError("rewards come from the episodes' verdicts")
