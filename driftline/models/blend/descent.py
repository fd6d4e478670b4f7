"""Gradient boosting at a cost that barely grows with classes or columns.

A round grows one tree, on the gradient of one class and a draw of the inputs that have helped so
far; its leaves then take a Newton step for every class. Numbers are fitted under Huber's loss.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.models.blend.inputs import MISSING
from driftline.models.blend.member import Index
from driftline.models.blend.splits import BINS, Ground, grow_tree

EDGE_SAMPLE = 512  # rows from which the bins' edges are taken
OFFERED = 10  # inputs per tree on average, and one more for every 16 that there are
PICKED = 0.3  # share of the rows on which a tree's splits are chosen
LEAST_PICKED = 400


class Plan(NamedTuple):
    rounds: int
    depth: int
    rate: float
    ridge: float  # added to the curvature of every leaf


class Trees(NamedTuple):
    """Complete trees: node n has the children 2n and 2n + 1, from the root 1."""

    base: np.ndarray  # [outputs]
    inputs: np.ndarray  # [trees, leaves] uint32
    bounds: np.ndarray  # [trees, leaves, 2] float32: above the first, up to the second, goes right
    leaves: np.ndarray  # [trees, leaves, outputs] float32
    gains: np.ndarray  # [inputs] the loss removed by the splits on each


class Progress(NamedTuple):
    targets: np.ndarray  # [outputs, rows] float32: one-hot, or the standardised number
    answers: np.ndarray  # likewise, what the trees so far say
    weights: np.ndarray  # [rows] float32
    spare: np.ndarray  # [rows] float32
    sums: np.ndarray  # [leaves, 2]
    due: np.ndarray  # [outputs] the curvature that has built up since each class last led a tree


def boost(
    x: np.ndarray,
    categorical: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    plan: Plan,
    rng: np.random.Generator,
) -> Trees:
    """Fit `targets`, [outputs, rows], of which a single output is a number."""
    edges, width = _edges(x, categorical), 1 << plan.depth
    ground = _ground(x, edges, categorical, width)
    base, unit, progress = _start(targets, weights, width)
    tests = np.zeros((plan.rounds, width, 3), np.uint32)
    leaves = np.zeros((plan.rounds, width, len(targets)), np.float32)
    picked, offered = np.empty(len(x) + 1, np.uint32), np.empty(len(edges), np.uint32)
    huber = 1.0
    for tree, draws in enumerate(rng.random((plan.rounds, len(edges) + 1))):
        rows = _pick_rows(progress, ground.slopes, huber, draws[-1], picked)
        inputs = _offer_inputs(ground.merit, draws, offered)
        grow_tree(ground, picked[:rows], offered[:inputs], plan.ridge, tests[tree])
        if len(targets) > 1:
            _step_classes(progress, ground.nodes, plan, leaves[tree])
        else:
            huber = _step_number(progress, ground.nodes, plan, huber, leaves[tree])
    bounds = edges[tests[..., :1], tests[..., 1:]]
    return Trees(base, tests[..., 0].copy(), bounds, leaves * np.float32(unit), ground.gains)


def _start(
    targets: np.ndarray, weights: np.ndarray, width: int
) -> tuple[np.ndarray, float, Progress]:
    """The scores before any tree, the unit of the leaves, and the state of the descent."""
    if len(targets) > 1:
        counts = (targets * weights).sum(axis=1) + 0.1
        answers = counts / counts.sum()
        base, unit = np.log(answers), 1.0
    else:
        base, answers = np.median(targets, axis=1), np.zeros(1)
        distances = np.abs(targets - base)
        unit = float(np.quantile(distances, 0.75) or distances.mean() or 1)
        targets = np.clip((targets - base) / unit, -1e6, 1e6)
    progress = Progress(
        targets=targets.astype(np.float32, order="C"),
        answers=np.repeat(answers.astype(np.float32)[:, None], len(weights), axis=1),
        weights=weights.astype(np.float32),
        spare=np.empty(len(weights), np.float32),
        sums=np.empty((width, 2)),
        due=np.zeros(len(targets)),
    )
    return base, unit, progress


def _edges(x: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """[inputs, BINS + 1]: bin b holds the values above edge b, up to the next.

    Missing values have the first bin, and the earliest codes one each.
    """
    ordered = np.sort(x[:: len(x) // EDGE_SAMPLE | 1].T, axis=1)
    edges = np.empty((len(ordered), BINS + 1), np.float32)
    edges[:, 0], edges[:, 1], edges[:, -1] = -np.inf, MISSING, np.inf
    edges[:, 2:-1] = ordered[:, np.arange(1, BINS - 1) * ordered.shape[1] // (BINS - 1)]
    edges[categorical, 2:-1] = np.arange(BINS - 2)
    return edges


def _ground(x: np.ndarray, edges: np.ndarray, categorical: np.ndarray, width: int) -> Ground:
    rows, inputs = x.shape
    bins = np.empty((inputs, rows), np.uint8)
    _bin(x, edges, bins)
    return Ground(
        bins,
        categorical,
        slopes=np.empty((rows, 2), np.float32),
        nodes=np.empty(rows, np.uint8),
        counted=np.empty(rows + 1, np.uint32),
        sums=np.empty((inputs, width * 2 * BINS), np.float32),
        states=np.empty(2 * width, np.uint8),
        merit=np.zeros(inputs),
        gains=np.zeros(inputs),
    )


@kernel(nogil=True, lean=True)
def _bin(x: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    for i in range(len(x)):
        for j in range(x.shape[1]):
            low, stride = 0, BINS // 2
            while stride:
                low += stride * (x[i, j] > edges[j, Index(low + stride)])
                stride >>= 1
            bins[j, i] = low


@kernel(lean=True)
def _pick_rows(
    progress: Progress, slopes: np.ndarray, huber: float, mark: float, picked: np.ndarray
) -> int:
    """Draw rows by the size of the leading class's gradient, and weigh them up to match."""
    targets, answers, weights, sizes, _, due = progress
    lead, total = 0, 1e-30
    for k in range(len(due)):
        lead = k if due[k] > due[lead] else lead
    due[lead] = 0
    for i in range(len(weights)):
        answer = answers[lead, i]
        slope, curve = np.float64(targets[lead, i] - answer), answer * (1.0 - answer)
        if len(due) == 1:
            curve = huber / max(abs(slope), huber)
            slope *= curve
        slopes[i, 0], slopes[i, 1] = slope * weights[i], curve * weights[i]
        sizes[i] = (abs(slope) + curve / 2) * weights[i]
        total += sizes[i]
    density, count = max(PICKED * len(weights), float(LEAST_PICKED)) / total, 0
    for i in range(len(weights)):
        picked[Index(count)] = i
        mark += min(sizes[i] * density, 1.0)
        count = int(mark)
    for r in range(count):
        i = picked[r]
        boost = max(1 / (sizes[i] * density), 1.0)
        slopes[i, 0] *= boost
        slopes[i, 1] *= boost
    return count


@kernel(lean=True)
def _offer_inputs(merit: np.ndarray, draws: np.ndarray, offered: np.ndarray) -> int:
    """All inputs at first; then mostly those with merit, which fades as they are offered."""
    total, count = 0.0, 0
    for j in range(len(merit)):
        total += math.sqrt(merit[j])
    for j in range(len(merit)):
        share = 0.85 * math.sqrt(merit[j]) / total + 0.15 / len(merit)
        if not total or draws[j] < min(share * (OFFERED + len(merit) // 16), 0.85):
            offered[count] = j
            merit[j] *= 0.7
            count += 1
    return count


@kernel(lean=True)
def _step_classes(progress: Progress, nodes: np.ndarray, plan: Plan, leaves: np.ndarray) -> None:
    targets, answers, weights, totals, sums, due = progress
    rate = plan.rate * (1 - 1 / len(due))  # all classes move at once, which lengthens the step
    for i in range(len(nodes)):
        totals[i] = 0
    for k in range(len(due)):
        for leaf in range(len(leaves)):
            sums[leaf, 0] = sums[leaf, 1] = 0
        for i in range(len(nodes)):
            answer = answers[k, i]
            sums[nodes[i], 0] += weights[i] * (targets[k, i] - answer)
            sums[nodes[i], 1] += weights[i] * (answer - answer * answer)
        for leaf in range(len(leaves)):
            step = min(max(rate * sums[leaf, 0] / (sums[leaf, 1] + plan.ridge), -1.5), 1.5)
            due[k] += sums[leaf, 1]
            leaves[leaf, k], sums[leaf, 0] = step, math.exp(step)
        # Scaling the probabilities spares an exponential for every row.
        for i in range(len(nodes)):
            answers[k, i] = answers[k, i] * sums[nodes[i], 0] + 1e-12
            totals[i] += answers[k, i]
    for k in range(len(due)):
        for i in range(len(nodes)):
            answers[k, i] /= totals[i]


@kernel(lean=True)
def _step_number(
    progress: Progress, nodes: np.ndarray, plan: Plan, huber: float, leaves: np.ndarray
) -> float:
    """Returns the next round's threshold of the loss, which follows the errors down."""
    targets, answers, weights, _, sums, _ = progress
    for leaf in range(len(leaves)):
        sums[leaf, 0] = sums[leaf, 1] = 0
    missed = 0.0
    for i in range(len(nodes)):
        error = np.float64(targets[0, i] - answers[0, i])
        weight = weights[i] * huber / max(abs(error), huber)
        sums[nodes[i], 0] += weight * error
        sums[nodes[i], 1] += weight
        missed += weights[i] * min(abs(error), 20 * huber)
    for leaf in range(len(leaves)):
        leaves[leaf, 0] = plan.rate * sums[leaf, 0] / (sums[leaf, 1] + plan.ridge)
    for i in range(len(nodes)):
        answers[0, i] += leaves[nodes[i], 0]
    return max(0.7 * missed / len(nodes), 1e-6)
