"""Training rows as token trees, in which whatever rows have in common is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from agentlab.planner.attention import Layout
from agentlab.planner.sampling import common_length
from agentlab.training.rows import Row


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


def plant(rows: Sequence[Row], limit: int) -> tuple[list[int], list[Tree]]:
    """The prefix of all rows, and trees of about `limit` nodes below it. One tree alone keeps the prefix in itself."""
    inputs = [row.ids[: row.trained[-1]] for row in rows]  # nothing after the last predictor affects the loss
    order = sorted(range(len(rows)), key=inputs.__getitem__)
    common = [
        common_length(inputs[a], inputs[b]) if k else 0
        for k, (a, b) in enumerate(zip([0, *order], order, strict=False))
    ]
    nodes = sum(len(inputs[i]) - shared for i, shared in zip(order, common, strict=True))
    start = 0 if nodes <= limit else min([*common[1:], *(row.trained[0] - 1 for row in rows)])
    trees = [Tree(start)]
    for index, shared in zip(order, common, strict=True):
        if trees[-1].rows and len(trees[-1].ids) + len(inputs[index]) - max(shared, start) > limit:
            trees.append(Tree(start))
        trees[-1].add(index, rows[index], shared)
    return list(inputs[0][:start]), trees


def tree_layout(tree: Tree, prefix: dict[int, tuple[Tensor, Tensor]], device: torch.device) -> Layout:
    """Attention of each node to the prefix and to its own ancestors, at a cost linear in the number of nodes.

    Nodes attend in chunks. In depth-first order, an ancestor outside a chunk is an ancestor of the chunk's first node,
    so a chunk's keys are the prefix, one path, and the chunk itself.
    """
    count, start = len(tree.ids), tree.start
    chunks = -(-count // min(max(max(tree.positions) // 3, 48), 512))
    size = -(-count // chunks)
    ends = list(range(1, count + 1))  # node j is an ancestor of i, or i itself, when j <= i < ends[j]
    for node in reversed(range(count)):
        if (parent := tree.parents[node]) >= 0:
            ends[parent] = max(ends[parent], ends[node])
    queries = torch.arange(chunks * size, device=device).clamp_(max=count - 1).view(chunks, size)
    seen = []
    for first in queries[:, 0].tolist():
        path, node = [], tree.parents[first]
        while node >= 0:
            path.append(node)
            node = tree.parents[node]
        seen.append([*range(-start, 0), *path, *range(first, min(first + size, count))])
    width = max(map(len, seen))
    keys = torch.tensor([line + [count] * (width - len(line)) for line in seen], device=device)  # `count` is padding
    end = torch.tensor([count] * start + ends + [0], device=device)[keys + start]
    visible = (keys[:, None] <= queries[..., None]) & (queries[..., None] < end[:, None])
    gather = (keys.clamp(max=count - 1) + start).flatten()
    masks: dict[int, Tensor] = {}

    def layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if start:
            key, value = (torch.cat(pair, dim=1) for pair in zip(prefix[layer], (key, value), strict=True))
        key, value = (x.index_select(1, gather).unflatten(1, (chunks, width)).transpose(0, 1) for x in (key, value))
        query = query.transpose(0, 1).index_select(0, queries.flatten()).unflatten(0, (chunks, size)).transpose(1, 2)
        if not masks:  # one additive mask, which the layers share
            masks[0] = torch.zeros_like(visible, dtype=value.dtype).masked_fill_(~visible, -torch.inf)[:, None]
        mixed = scaled_dot_product_attention(query, key, value, masks[0], scale=scale, enable_gqa=True)
        return mixed.transpose(1, 2).flatten(0, 1)[:count]

    return layout
