"""The forward and backward pass that SFT and RL share.

On the fast path the rows become token trees, in which whatever they have in common is computed once, without padding,
and only trained positions are projected to the vocabulary. The plain path pads rows, and batches them by length.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, groupby

import torch
from torch import Tensor

from agentlab.planner.fast import linears
from agentlab.planner.fast.attention import Layout, flat_logits, hooked, masked_attention, run_prefix
from agentlab.planner.local import LocalPolicy
from agentlab.planner.models import computing_in
from agentlab.planner.sampling import common_length
from agentlab.training.rows import Row

CHUNK = 32  # nodes, at least
FEW_KEYS = 1200
# From some trained tokens' log-probabilities, and their indices among all the rows' trained tokens, to their share of
# the loss.
Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass
class Tree:
    """Nodes in depth-first order, below a prefix of `start` tokens that is kept elsewhere."""

    start: int
    ids: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # indices of the rows in this tree
    predictors: list[int] = field(default_factory=list)  # for each of their trained tokens, the node before it
    _path: list[int] = field(default_factory=list)

    def add(self, index: int, row: Row, common: int) -> None:
        """Add a row that has `common` tokens in common with the one added before it."""
        del self._path[max(common - self.start, 0) :]
        for position in range(self.start + len(self._path), row.trained[-1]):
            self.parents.append(self._path[-1] if self._path else -1)
            self._path.append(len(self.ids))
            self.ids.append(row.ids[position])
            self.positions.append(position)
        self.rows.append(index)
        self.predictors += [self._path[position - 1 - self.start] for position in row.trained]


def plant(rows: Sequence[Row], limit: int, prefix: bool = True) -> tuple[list[int], list[Tree]]:
    """The prefix of all rows, and trees of about `limit` nodes below it. One tree alone keeps the prefix in itself."""
    inputs = [row.ids[: row.trained[-1]] for row in rows]  # nothing after the last predictor affects the loss
    order = sorted(range(len(rows)), key=inputs.__getitem__)
    common = [
        common_length(inputs[a], inputs[b]) if k else 0
        for k, (a, b) in enumerate(zip([0, *order], order, strict=False))
    ]
    nodes = sum(len(inputs[i]) - shared for i, shared in zip(order, common, strict=True))
    start = 0 if nodes <= limit or not prefix else min([*common[1:], *(row.trained[0] - 1 for row in rows)])
    trees = [Tree(start)]
    for index, shared in zip(order, common, strict=True):
        if trees[-1].rows and len(trees[-1].ids) + len(inputs[index]) - max(shared, start) > limit:
            trees.append(Tree(start))
        trees[-1].add(index, rows[index], shared)
    return list(inputs[0][:start]), trees


def tree_layout(tree: Tree, prefix: dict[int, tuple[Tensor, Tensor]], device: torch.device) -> Layout:
    """Attention of each node to the prefix and to its own ancestors, at a cost linear in the number of nodes.

    Nodes attend in chunks. In depth-first order, an ancestor outside a chunk is an ancestor of the chunk's first node,
    so a chunk's keys are the prefix, one path, and the chunk itself. Chunks with about as many keys form a batch.
    """
    count, start = len(tree.ids), tree.start
    chunks = -(-count // min(max((start + max(tree.positions)) // 8, CHUNK), 512))
    size = -(-count // chunks)
    ends = list(range(1, count + 1))  # node j is an ancestor of i, or i itself, when j <= i < ends[j]
    for node in reversed(range(count)):
        if (parent := tree.parents[node]) >= 0:
            ends[parent] = max(ends[parent], ends[node])
    seen = []
    for first in range(0, chunks * size, size):
        path, node = [], tree.parents[min(first, count - 1)]
        while node >= 0:
            path.append(node)
            node = tree.parents[node]
        seen.append([*range(-start, 0), *path, *range(min(first, count - 1), min(first + size, count))])
    order = sorted(range(chunks), key=lambda chunk: len(seen[chunk]))
    nodes = torch.arange(chunks * size, device=device).view(chunks, size)[order]
    queries, restore = nodes.clamp(max=count - 1), nodes.flatten().argsort()[:count]
    end = torch.tensor([count] * start + ends + [0], device=device)
    batches = [list(group) for _, group in groupby((seen[chunk] for chunk in order), lambda line: len(line) // size)]
    heights = [len(lines) for lines in batches]
    gathers, visible = [], []
    for lines, asking in zip(batches, queries.split(heights), strict=True):
        keys = torch.tensor([line + [count] * (len(lines[-1]) - len(line)) for line in lines], device=device)
        visible.append((keys[:, None] <= asking[..., None]) & (asking[..., None] < end[keys + start][:, None]))
        gathers.append((keys.clamp(max=count - 1) + start).flatten())  # `count` is padding
    gather, lengths = torch.cat(gathers), [len(part) for part in gathers]
    positions = torch.tensor([*range(start), *tree.positions], device=device)

    @cache
    def masks(window: int | None, dtype: torch.dtype) -> list[Tensor]:
        """Additive, and shared by the layers."""
        found = []
        for sees, asking, keys in zip(visible, queries.split(heights), gathers, strict=True):
            if window:
                sees = sees & (positions[asking + start][..., None] - positions[keys].view(len(asking), 1, -1) < window)
            found.append(torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, -torch.inf)[:, None])
        return found

    def layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        if start:
            key, value = (torch.cat(pair, dim=1) for pair in zip(prefix[layer], (key, value), strict=True))
        parts = (
            query.transpose(0, 1).index_select(0, queries.flatten()).split([height * size for height in heights]),
            *(x.transpose(0, 1).index_select(0, gather).split(lengths) for x in (key, value)),
        )
        mixed = []
        for mask, *inputs in zip(masks(window, value.dtype), *parts, strict=True):
            q, k, v = (x.unflatten(0, (len(mask), -1)).transpose(1, 2) for x in inputs)
            mixed.append(_attention(q, k, v, mask, scale).transpose(1, 2).flatten(0, 1))
        return torch.cat(mixed).index_select(0, restore)

    return layout


def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Torch's fused CPU kernel gains nothing from bfloat16, and plain products do. But they keep every score."""
    if not (query.is_cpu and query.dtype == torch.bfloat16 and key.shape[2] <= FEW_KEYS):
        return masked_attention(query, key, value, mask, scale)
    scores = (query * scale).reshape(*key.shape[:2], -1, query.shape[3]) @ key.mT
    weights = (scores.unflatten(2, (-1, query.shape[2])) + mask[:, :, None]).softmax(-1)
    return (weights.flatten(2, 3) @ value).view(*query.shape[:3], -1)


class Update:
    """Rows arranged in passes of about `pack_tokens` tokens. The gradient does not depend on the arrangement."""

    def __init__(self, policy: LocalPolicy, rows: Sequence[Row], pack_tokens: int) -> None:
        self.policy, self.model, self.rows = policy, policy.model, rows
        self._offsets = [0, *accumulate(len(row.trained) for row in rows)]
        self._prefix: list[int] = []
        self._trees: list[Tree] = []
        self._batches: list[list[int]] = []
        if rows and policy.fast:
            self._prefix, self._trees = plant(rows, pack_tokens, prefix=not policy.shards)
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
        with torch.no_grad(), self.policy.together():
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
            logits = self.model(**self.policy.inputs(ids, mask), use_cache=False).logits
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
