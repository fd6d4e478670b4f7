"""Grows one of the booster's trees, level by level, from histograms of the binned inputs."""

from typing import Any, NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.models.blend.member import Index

# Tuned on the streams of docs/benchmarks.md.
MIN_GAIN = 1e-3
MIN_HESSIAN = 1 / 4  # on either side of a split, times the ridge
RUNNER_UP_CREDIT = 0.02  # the share of its gain that an input is credited with, chosen or not

CLOSED, DERIVED, COUNTED = range(3)  # only the lighter of two siblings has its rows counted
DERIVATIVES = np.dtype([("gradient", np.float32), ("hessian", np.float32)], align=True)
# Bins from `low` up to but not including `high` go right.
SPLIT = np.dtype([("input", np.uint32), ("low", np.uint32), ("high", np.uint32)], align=True)


class TreeWorkspace(NamedTuple):
    """What a tree is grown from, and room to do it. Node n has the children 2n and 2n + 1."""

    bins: np.ndarray  # [inputs, rows] uint8
    categorical: np.ndarray  # [inputs]
    derivatives: np.ndarray  # [rows] DERIVATIVES
    nodes: np.ndarray  # [rows] uint8: where each row is
    counted: np.ndarray  # [rows + 1] uint32
    histograms: np.ndarray  # [sampled inputs, leaves, bins] DERIVATIVES
    states: np.ndarray  # [2 * leaves] uint8
    recent_gains: np.ndarray  # [inputs]
    gains: np.ndarray  # [inputs] in all rounds


@kernel(nogil=True, lean=True)
def grow_tree(
    work: TreeWorkspace, rows: np.ndarray, inputs: np.ndarray, ridge: float, splits: np.ndarray
) -> None:
    """Choose `splits` on the sampled rows and inputs, and put every row's leaf in `work.nodes`."""
    nodes, states, bins = work.nodes, work.states, work.histograms.shape[2]
    for node in range(len(states)):
        states[node] = COUNTED if node == 1 else CLOSED
    for i in range(len(nodes)):
        nodes[i] = 1
    level: Any = np.int64(1)  # its first node; a literal would compile `_sum_level` twice
    while level < len(splits):
        _sum_level(work, level, rows, inputs)
        for node in range(level, 2 * level):
            best, chosen, low, high, lighter = 0.0, 0, bins, bins, 0
            for at in range(len(inputs) if states[node] else 0):
                j = inputs[at]
                gain, last, side = _best_split(
                    work.histograms[at, node], work.categorical[j], ridge
                )
                work.recent_gains[j] += RUNNER_UP_CREDIT * gain
                if gain > best:
                    best, chosen, high, lighter = gain, j, last + 1, side
                    low = last if work.categorical[j] else 0
            splits[node].input, splits[node].low, splits[node].high = chosen, low, high
            if best > 0:
                work.recent_gains[chosen] += best
                work.gains[chosen] += best
                states[2 * node + lighter], states[2 * node + 1 - lighter] = COUNTED, DERIVED
        for i in range(len(nodes)):
            split = splits[nodes[i]]
            cell = work.bins[split.input, i]
            nodes[i] = 2 * nodes[i] + ((cell >= split.low) & (cell < split.high))
        level *= 2
    for i in range(len(nodes)):
        nodes[i] -= len(splits)


@kernel(inner=True)
def _sum_level(work: TreeWorkspace, level: int, rows: np.ndarray, inputs: np.ndarray) -> None:
    nodes, counted, size = work.nodes, work.counted, 0
    for r in range(len(rows)):
        counted[size] = rows[r]
        size += work.states[nodes[rows[r]]] == COUNTED
    for at in range(len(inputs)):
        sums, bins = work.histograms[at], work.bins[inputs[at]]
        for node in range(Index(level), Index(2 * level)):
            for b in range(sums.shape[1]):
                sums[node, b].gradient = sums[node, b].hessian = 0
        for r in range(size):
            i = counted[r]
            cell, row = sums[nodes[i], bins[i]], work.derivatives[i]
            cell.gradient, cell.hessian = cell.gradient + row.gradient, cell.hessian + row.hessian
        for node in range(level, 2 * level):
            own, sibling, parent = sums[node], sums[node ^ 1], sums[node >> 1]
            for b in range(len(own) if work.states[node] == DERIVED else 0):
                own[b].gradient = parent[b].gradient - sibling[b].gradient
                own[b].hessian = parent[b].hessian - sibling[b].hessian


@kernel(inner=True)
def _best_split(histogram: np.ndarray, categorical: bool, ridge: float) -> tuple[float, int, int]:
    """The gain, the last bin that goes right, and 1 if the right is the lighter side."""
    gradient = hessian = 0.0
    for b in range(len(histogram)):
        gradient += histogram[b].gradient
        hessian += histogram[b].hessian
    least, unsplit = MIN_HESSIAN * ridge, gradient * gradient / (hessian + ridge)
    best, last, lighter = unsplit + MIN_GAIN, -1, 0
    right_gradient = right_hessian = 0.0
    for b in range(len(histogram) - 1 if hessian > 2 * least else 0):
        if categorical:
            right_gradient = right_hessian = 0.0
        right_gradient += histogram[b].gradient
        right_hessian += histogram[b].hessian
        left_gradient = gradient - right_gradient
        right, left = right_hessian + ridge, hessian - right_hessian + ridge
        score = right_gradient * right_gradient * left + left_gradient * left_gradient * right
        if (score > best * right * left) & (right > ridge + least) & (left > ridge + least):
            best, last, lighter = score / (right * left), b, 1 if right < left else 0
    return (best - unsplit if last >= 0 else 0.0), last, lighter
