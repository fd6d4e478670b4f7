"""Grows one of the booster's trees, level by level, from histograms of the binned inputs."""

from typing import Any, NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.models.blend.member import Index

BINS = 64
SPAN = Index(2 * BINS)  # cells of a node's histogram: each bin's gradient, then its curvature
CLOSED, DERIVED, COUNTED = range(3)  # only the lighter of two siblings has its rows counted


class Ground(NamedTuple):
    """What a tree is grown from, and room to do it. Node n has the children 2n and 2n + 1."""

    bins: np.ndarray  # [inputs, rows] uint8
    categorical: np.ndarray  # [inputs]
    slopes: np.ndarray  # [rows, 2] float32: gradient and curvature
    nodes: np.ndarray  # [rows] uint8: where each row is
    counted: np.ndarray  # [rows + 1] uint32
    sums: np.ndarray  # [leaves * SPAN] float32 per offered input
    states: np.ndarray  # [2 * leaves] uint8
    merit: np.ndarray  # [inputs] gain in recent rounds
    gains: np.ndarray  # [inputs] gain in all


@kernel(nogil=True, lean=True)
def grow_tree(
    ground: Ground, picked: np.ndarray, offered: np.ndarray, ridge: float, tests: np.ndarray
) -> None:
    """Choose splits on the `picked` rows, and leave every row's leaf in `ground.nodes`.

    `tests` gets each node's input, and the bins that go right: the first, and the one after.
    """
    bins, categorical, _, nodes, _, sums, states, merit, gains = ground
    for node in range(len(states)):
        states[node] = COUNTED if node == 1 else CLOSED
    for i in range(len(nodes)):
        nodes[i] = 1
    level: Any = np.int64(1)  # its first node; a literal would compile `_sum_level` twice
    while level < len(tests):
        _sum_level(ground, level, picked, offered)
        for node in range(level, 2 * level):
            best, chosen, low, high, lighter = 0.0, 0, BINS, BINS, 0
            for at in range(len(offered) if states[node] else 0):
                j = offered[at]
                gain, last, side = _best_split(sums, at, node, categorical[j], ridge)
                merit[j] += 0.02 * gain
                if gain > best:
                    best, chosen, high, lighter = gain, j, last + 1, side
                    low = last if categorical[j] else 0
            tests[node, 0], tests[node, 1], tests[node, 2] = chosen, low, high
            if best > 0:
                merit[chosen] += best
                gains[chosen] += best
                states[2 * node + lighter], states[2 * node + 1 - lighter] = COUNTED, DERIVED
        for i in range(len(nodes)):
            at = nodes[i]
            cell = bins[tests[at, 0], i]
            nodes[i] = 2 * at + ((cell >= tests[at, 1]) & (cell < tests[at, 2]))
        level *= 2
    for i in range(len(nodes)):
        nodes[i] -= len(tests)


@kernel(inner=True)
def _sum_level(ground: Ground, level: int, picked: np.ndarray, offered: np.ndarray) -> None:
    bins, _, slopes, nodes, counted, sums, states, _, _ = ground
    size = 0
    for r in range(len(picked)):
        counted[size] = picked[r]
        size += states[nodes[picked[r]]] == COUNTED
    for at in range(len(offered)):
        j = offered[at]
        for cell in range(Index(level) * SPAN, Index(2 * level) * SPAN):
            sums[at, cell] = 0
        for r in range(size):
            i = counted[r]
            cell = nodes[i] * SPAN + Index(2) * bins[j, i]
            sums[at, cell] += slopes[i, 0]
            sums[at, cell + Index(1)] += slopes[i, 1]
        for node in range(level, 2 * level):
            own, twin, parent = Index(node) * SPAN, Index(node ^ 1) * SPAN, Index(node >> 1) * SPAN
            for cell in range(SPAN if states[node] == DERIVED else Index(0)):
                sums[at, own + cell] = sums[at, parent + cell] - sums[at, twin + cell]


@kernel(inner=True)
def _best_split(
    sums: np.ndarray, at: int, node: int, categorical: bool, ridge: float
) -> tuple[float, int, int]:
    """The gain, the last bin that goes right, and 1 if the right is the lighter side."""
    start = 2 * BINS * node
    slope = curve = 0.0
    for b in range(BINS):
        slope += sums[at, Index(start + 2 * b)]
        curve += sums[at, Index(start + 2 * b + 1)]
    least, whole = ridge / 4, slope * slope / (curve + ridge)
    best, last, lighter = whole + 1e-3, -1, 0
    part_slope = part_curve = 0.0
    for b in range(BINS - 1 if curve > 2 * least else 0):
        if categorical:
            part_slope = part_curve = 0.0
        part_slope += sums[at, Index(start + 2 * b)]
        part_curve += sums[at, Index(start + 2 * b + 1)]
        rest_slope, part, rest = slope - part_slope, part_curve + ridge, curve - part_curve + ridge
        score = part_slope * part_slope * rest + rest_slope * rest_slope * part
        if (score > best * part * rest) & (part > ridge + least) & (rest > ridge + least):
            best, last, lighter = score / (part * rest), b, 1 if part < rest else 0
    return (best - whole if last >= 0 else 0.0), last, lighter
