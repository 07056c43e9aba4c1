"""Training rows as token trees, in which whatever rows have in common is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from agentlab.planner.attention import Layout
from agentlab.planner.sampling import common_length
from agentlab.training.rows import Row

CHUNK = 32  # nodes, at least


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
    masks: list[Tensor] = []  # additive, and shared by the layers

    def layout(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        if start:
            key, value = (torch.cat(pair, dim=1) for pair in zip(prefix[layer], (key, value), strict=True))
        if not masks:
            masks.extend(torch.zeros_like(v, dtype=value.dtype).masked_fill_(~v, -torch.inf)[:, None] for v in visible)
        parts = (
            query.transpose(0, 1).index_select(0, queries.flatten()).split([height * size for height in heights]),
            *(x.transpose(0, 1).index_select(0, gather).split(lengths) for x in (key, value)),
        )
        mixed = []
        for mask, *inputs in zip(masks, *parts, strict=True):
            q, k, v = (x.unflatten(0, (len(mask), -1)).transpose(1, 2) for x in inputs)
            found = scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)
            mixed.append(found.transpose(1, 2).flatten(0, 1))
        return torch.cat(mixed).index_select(0, restore)

    return layout
