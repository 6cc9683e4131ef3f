"""torch_cluster's functions on graphs. They search no points, so plain torch serves."""

import torch
from torch import Tensor


def _node_count(row: Tensor, col: Tensor, num_nodes: int | None) -> int:
    if num_nodes is not None:
        return num_nodes
    return int(torch.cat([row, col]).max()) + 1 if row.numel() else 0


def graclus_cluster(
    row: Tensor, col: Tensor, weight: Tensor | None = None, num_nodes: int | None = None
) -> Tensor:
    """(N): pairs nodes along the heaviest free edges (E). A pair gets its lower number."""
    count = _node_count(row, col, num_nodes)
    order = torch.randperm(row.numel(), device=row.device)
    if weight is not None:
        order = order[weight[order].argsort(stable=True)]
    ends = torch.stack([row[order], col[order]]).long()
    ends = ends[:, ends[0] != ends[1]]
    clusters = torch.arange(count, device=row.device)
    while ends.numel() > 0:
        # An edge that ranks highest at both of its ends is taken, and its nodes leave the graph.
        ranks = torch.arange(ends.shape[1], device=row.device)
        best = torch.full_like(clusters, -1).scatter_reduce(
            0, ends.flatten(), ranks.repeat(2), "amax"
        )
        pairs = ends[:, (best[ends] == ranks).all(0)]
        clusters[pairs.amax(0)] = pairs.amin(0)
        best[pairs.flatten()] = -1
        ends = ends[:, (best[ends] >= 0).all(0)]
    return clusters


def random_walk(
    row: Tensor,
    col: Tensor,
    start: Tensor,
    walk_length: int,
    p: float = 1.0,
    q: float = 1.0,
    coalesced: bool = True,
    num_nodes: int | None = None,
    return_edge_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """node2vec's walks (S, walk_length + 1) from `start` (S), along edges from `row` to `col`.

    A step back weighs 1 / p, and one away from the last node's neighbours 1 / q. A node without
    edges is stayed at, by edge -1. With `coalesced`, edges are sorted first, and numbered so.
    """
    row, col, start = row.long(), col.long(), start.long()
    count = _node_count(torch.cat([row, start]), col, num_nodes)
    keys, order = (row * count + col).sort()
    col = torch.cat([col[order] if coalesced else col, col.new_zeros(1)])
    keys = torch.cat([keys, keys.new_full([1], count * count)])
    degrees = torch.bincount(row, minlength=count)
    firsts = degrees.cumsum(0) - degrees
    nodes = start.repeat(walk_length + 1, 1)
    edges = start.new_full([walk_length, start.numel()], -1)
    for step in range(walk_length):
        nodes[step + 1] = nodes[step]
        walks = degrees[nodes[step]].nonzero()[:, 0]
        while walks.numel() > 0:  # a step is drawn evenly, and kept by its weight
            here = nodes[step][walks]
            edge = firsts[here] + torch.randint_like(here, 1 << 62) % degrees[here]
            nodes[step + 1][walks], edges[step][walks] = col[edge], edge
            if step == 0:
                break
            last = nodes[step - 1][walks]
            key = col[edge] * count + last
            weights = torch.where(keys[torch.searchsorted(keys, key)] == key, 1.0, 1 / q)
            weights = weights.masked_fill(col[edge] == last, 1 / p)
            walks = walks[torch.rand_like(weights) * max(1.0, max(1 / p, 1 / q)) >= weights]
    if return_edge_indices:
        return nodes.t().contiguous(), edges.t().contiguous()
    return nodes.t().contiguous()


def neighbor_sampler(start: Tensor, rowptr: Tensor, size: float) -> Tensor:
    """Some edges of each node in `start`: `size` of them, or that share if it is at most 1."""
    degrees = rowptr[start + 1] - rowptr[start]
    owners = torch.repeat_interleave(degrees)
    places = (
        torch.arange(owners.numel(), device=start.device) - (degrees.cumsum(0) - degrees)[owners]
    )
    order = torch.randperm(owners.numel(), device=start.device)
    order = order[owners[order].argsort(stable=True)]
    wanted = (degrees * size).ceil() if size <= 1 else torch.full_like(degrees, int(size))
    return (rowptr[start][owners] + places)[order][places < wanted[owners]]
