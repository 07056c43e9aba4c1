"""The forward and backward pass that SFT and RL share."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from agentlab.planner import linears
from agentlab.planner.attention import flat_logits, hooked, run_prefix
from agentlab.planner.hardware import computing_in
from agentlab.planner.local import LocalPolicy
from agentlab.training.rows import Row
from agentlab.training.trees import Tree, plant, tree_layout

# From some trained tokens' log-probabilities, and their indices among all the rows' trained tokens, to their share of
# the loss.
Loss = Callable[[Tensor, Tensor], Tensor]


class Update:
    """Rows arranged in passes of about `pack_tokens` tokens. The gradient does not depend on the arrangement."""

    def __init__(self, policy: LocalPolicy, rows: Sequence[Row], pack_tokens: int) -> None:
        self.policy, self.model, self.rows = policy, policy.model, rows
        self._offsets = [0, *accumulate(len(row.trained) for row in rows)]
        self._prefix: list[int] = []
        self._trees: list[Tree] = []
        self._batches: list[list[int]] = []
        if rows and policy.fast:
            self._prefix, self._trees = plant(rows, pack_tokens)
        else:
            for index in sorted(range(len(rows)), key=lambda i: -len(rows[i].ids)):
                last = self._batches[-1] if self._batches else None
                if last and (len(last) + 1) * len(rows[last[0]].ids) <= pack_tokens:
                    last.append(index)
                else:
                    self._batches.append([index])

    @property
    def passes(self) -> int:
        """How often `backward` calls the loss."""
        return len(self._trees) + len(self._batches)

    @property
    def tokens_run(self) -> int:
        padded = sum(len(batch) * len(self.rows[batch[0]].ids) for batch in self._batches)
        return len(self._prefix) + sum(len(tree.ids) for tree in self._trees) + padded

    def backward(self, loss: Loss) -> Tensor:
        """Add the loss's gradient to the model's, and return the loss."""
        total = torch.zeros((), device=self.model.device)
        if self._trees:
            with hooked(self.model), linears.replaced(linears.for_training(self.model)):
                return total + self._through_trees(loss)
        for batch in self._batches:
            total += self._settle(loss, self._plain_logits(batch), None, batch)
        return total

    def logprobs(self) -> Tensor:
        """Of all the rows' trained tokens, without a gradient."""
        found = torch.zeros(self._offsets[-1], device=self.model.device)
        with torch.no_grad():
            self.backward(lambda logprobs, tokens: found.index_copy_(0, tokens, logprobs).sum())
        return found

    def _through_trees(self, loss: Loss) -> Tensor:
        device = self.model.device
        with computing_in(self.policy.dtype, device):
            states = run_prefix(self.model, self._prefix) if self._prefix else {}
        # The trees add their gradients to these leaves, and the prefix then runs backward once.
        leaves = {i: (_leaf(key), _leaf(value)) for i, (key, value) in states.items()}
        total = torch.zeros((), device=device)
        for tree in self._trees:
            keep, which = torch.tensor(tree.predictors).unique(return_inverse=True)
            with computing_in(self.policy.dtype, device):
                logits = flat_logits(
                    self.model, tree.ids, tree.positions, keep.tolist(), tree_layout(tree, leaves, device)
                )
            total += self._settle(loss, logits, which.to(device), tree.rows)
        pairs = [
            (x, leaf.grad) for i in states for x, leaf in zip(states[i], leaves[i], strict=True) if x.requires_grad
        ]
        if pairs:
            torch.autograd.backward([x for x, _ in pairs], [grad for _, grad in pairs])
        return total

    def _plain_logits(self, batch: list[int]) -> Tensor:
        rows, device = [self.rows[i] for i in batch], self.model.device
        width = len(rows[0].ids)
        ids = torch.tensor([row.ids + (0,) * (width - len(row.ids)) for row in rows], device=device)
        mask = torch.tensor([[i < len(row.ids) for i in range(width)] for row in rows], device=device).long()
        with computing_in(self.policy.dtype, device):
            logits = self.model(input_ids=ids, attention_mask=mask, use_cache=False).logits
        places = torch.tensor([(i, p - 1) for i, row in enumerate(rows) for p in row.trained], device=device)
        return logits[places[:, 0], places[:, 1]]

    def _settle(self, loss: Loss, logits: Tensor, which: Tensor | None, rows: list[int]) -> Tensor:
        """`which` gives the line of `logits` for each trained token of the rows, where that is not one to one."""
        device = logits.device
        targets = torch.tensor([self.rows[i].ids[p] for i in rows for p in self.rows[i].trained], device=device)
        tokens = torch.tensor([t for i in rows for t in range(self._offsets[i], self._offsets[i + 1])], device=device)
        lines = torch.arange(len(targets), device=device) if which is None else which
        share = loss(logits.float().log_softmax(-1)[lines, targets], tokens)
        if torch.is_grad_enabled():
            share.backward()
        return share.detach()


def _leaf(state: Tensor) -> Tensor:
    return state.detach().requires_grad_(state.requires_grad)
