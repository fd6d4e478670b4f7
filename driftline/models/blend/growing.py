"""Gradient boosting on binned inputs, at a cost that barely grows with classes or columns.

A round grows one tree, on the gradient of one class and a draw of the inputs that have helped so
far; its leaves then take a Newton step for every class. Regression uses Huber's loss.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.random import random_state, uniform
from driftline.models.blend.inputs import MISSING
from driftline.models.blend.member import Index

BINS = 64
EDGE_SAMPLE = 1_024  # rows from which the bins' edges are taken


class Plan(NamedTuple):
    rounds: int
    depth: int
    rate: float
    ridge: float  # added to the curvature of every leaf
    inputs: int  # offered to a tree, on average
    share: float  # of the rows, on which a tree's splits are chosen


class Trees(NamedTuple):
    """Complete trees: node n has the children 2n and 2n + 1, from the root 1."""

    base: np.ndarray  # [outputs]
    columns: np.ndarray  # [trees, leaves] int32
    bounds: np.ndarray  # [trees, leaves, 2] float32: above the first, up to the second, goes right
    leaves: np.ndarray  # [trees, leaves, outputs] float32
    gains: np.ndarray  # [inputs] the loss removed by the splits on each

    @classmethod
    def blank(cls, rounds: int, depth: int, outputs: int, inputs: int) -> "Trees":
        shape = (rounds, 1 << depth)
        return cls(
            np.zeros(outputs),
            np.zeros(shape, np.int32),
            np.zeros((*shape, 2), np.float32),
            np.zeros((*shape, outputs), np.float32),
            np.zeros(inputs),
        )


class Sample(NamedTuple):
    bins: np.ndarray  # [inputs, rows] uint8
    categorical: np.ndarray  # [inputs]
    targets: np.ndarray  # [outputs, rows] float32: one-hot, or the standardised number
    weights: np.ndarray  # [rows] float32


class Work(NamedTuple):
    answers: np.ndarray  # like `targets`: what the trees so far say
    slopes: np.ndarray  # [rows, 2] float32: the gradient and curvature that the tree is grown on
    nodes: np.ndarray  # [rows] uint8
    sums: np.ndarray  # [offered inputs, nodes, BINS, 2] float32
    merit: np.ndarray  # [inputs] gain in recent rounds


def boost(
    x: np.ndarray,
    categorical: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    plan: Plan,
    seed: int,
) -> Trees:
    """Fit `targets`, [outputs, rows], of which a single output is a number."""
    classify = len(targets) > 1
    edges = _edges(x, categorical)
    if classify:
        base = np.log((targets * weights).sum(axis=1) + 0.1)
        start, unit = np.exp(base) / np.exp(base).sum(), 1.0
    else:
        base, start = np.median(targets, axis=1), np.zeros(1)
        unit = float(np.abs(targets - base).mean()) or 1.0
        targets = (targets - base) / unit
    single = np.float32
    sample = Sample(_binned(x, edges), categorical, targets.astype(single), weights.astype(single))
    work = Work(
        np.repeat(start.astype(single)[:, None], len(x), axis=1),
        np.empty((len(x), 2), single),
        np.empty(len(x), np.uint8),
        np.empty((len(edges), 1 << plan.depth, BINS, 2), single),
        np.zeros(len(edges)),
    )
    trees = Trees.blank(plan.rounds, plan.depth, len(targets), len(edges))
    _rounds(trees, sample, work, plan, random_state(seed))
    # The kernels split on bins: bin b holds the values above edge b, up to edge b + 1.
    bounds = edges[trees.columns[..., None], trees.bounds.astype(np.int64)]
    return trees._replace(base=base, bounds=bounds, leaves=trees.leaves * single(unit))


def _edges(x: np.ndarray, categorical: np.ndarray) -> np.ndarray:
    """[inputs, BINS + 1]. Missing values have the first bin, and the earliest codes one each."""
    ordered = np.sort(x[:: -(-len(x) // EDGE_SAMPLE)].T, axis=1)
    ranks = np.arange(1, BINS - 1) * len(ordered.T) // (BINS - 1)
    edges = np.empty((len(ordered), BINS + 1), np.float32)
    edges[:, 0], edges[:, 1], edges[:, -1] = -np.inf, MISSING, np.inf
    edges[:, 2:-1] = ordered[:, ranks]
    edges[categorical, 2:-1] = np.arange(BINS - 2)
    return edges


@kernel(nogil=True)
def _binned(x: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.empty((x.shape[1], len(x)), np.uint8)
    for i in range(Index(len(x))):
        for j in range(Index(x.shape[1])):
            low = Index(0)
            for shift in range(5, -1, -1):
                low += Index(x[i, j] > edges[j, low + Index(1 << shift)]) << Index(shift)
            bins[j, i] = low
    return bins


@kernel(nogil=True)
def _rounds(trees: Trees, sample: Sample, work: Work, plan: Plan, random: np.ndarray) -> None:
    outputs, count = sample.targets.shape
    offered = np.empty(len(work.merit), np.uint32)
    picked = np.empty(count, np.uint32)
    due = np.zeros(outputs)  # each class's turn comes as often as its share of the loss
    huber = 1.0
    for tree in range(plan.rounds):
        lead = 0
        for k in range(outputs):
            lead = k if due[k] > due[lead] else lead
        due[lead] = 0
        size = _pick_rows(sample, work, lead, huber, plan.share, random, picked)
        inputs = _offer_inputs(work.merit, plan.inputs, random, offered)
        _grow(trees, tree, sample, work, plan, picked[:size], offered[:inputs])
        if outputs > 1:
            _step_classes(trees.leaves[tree], sample, work, plan, due)
        else:
            huber = _step_number(trees.leaves[tree], sample, work, plan, huber)


@kernel
def _pick_rows(
    sample: Sample,
    work: Work,
    lead: int,
    huber: float,
    share: float,
    random: np.ndarray,
    picked: np.ndarray,
) -> int:
    """Draw rows in proportion to their gradient, and weigh them up to match."""
    targets, weights, answers, slopes = sample.targets, sample.weights, work.answers, work.slopes
    count, total = Index(len(weights)), 1e-30
    for i in range(count):
        answer = answers[lead, i]
        error = targets[lead, i] - answer
        if len(targets) > 1:
            slope, curve = error, answer * (1 - answer)
        else:
            curve = huber / max(abs(error), huber)
            slope = error * curve
        slopes[i, 0], slopes[i, 1] = slope * weights[i], curve * weights[i]
        total += abs(slopes[i, 0]) + 0.5 * slopes[i, 1]
    density = max(share * count, 400) / total
    size, mark = Index(0), uniform(random)
    for i in range(count):
        chance = min((abs(slopes[i, 0]) + 0.5 * slopes[i, 1]) * density, 1.0)
        before = int(mark)
        mark += chance
        picked[size] = i
        size += Index(int(mark) - before)
        boost = 1 / max(chance, 1e-9)
        slopes[i, 0] *= boost
        slopes[i, 1] *= boost
    return int(size)


@kernel
def _offer_inputs(merit: np.ndarray, wanted: int, random: np.ndarray, offered: np.ndarray) -> int:
    total = 0.0
    for j in range(len(merit)):
        total += math.sqrt(merit[j])
    size = 0
    for j in range(len(merit)):
        chance = wanted * (0.85 * math.sqrt(merit[j]) / total + 0.15 / len(merit)) if total else 1
        if uniform(random) < min(chance, 0.85) or not total:
            offered[size] = j
            size += 1
    return size


@kernel
def _grow(
    trees: Trees,
    tree: int,
    sample: Sample,
    work: Work,
    plan: Plan,
    picked: np.ndarray,
    offered: np.ndarray,
) -> None:
    """Choose the splits level by level, and leave each row's leaf in `work.nodes`."""
    bins, nodes, merit = sample.bins, work.nodes, work.merit
    columns, bounds = trees.columns[tree], trees.bounds[tree]
    width = len(columns)
    counted = np.zeros(2 * width, np.uint8)  # the lighter child; its sibling is what remains
    open_ = np.zeros(2 * width, np.uint8)
    tests = np.zeros((width, 3), np.uint32)
    counted[1] = open_[1] = 1
    for i in range(len(nodes)):
        nodes[i] = 1
    for j in offered:
        merit[j] *= 0.7
    for level in range(plan.depth):
        _sum_level(bins, work, level, counted, picked, offered)
        for node in range(1 << level, 2 << level):
            gain, column, low, high, right_lighter = 0.0, 0, BINS, BINS, False
            for at in range(len(offered) if open_[node] else 0):
                j = offered[at]
                split = _best_split(work.sums, at, node, sample.categorical[j], plan.ridge)
                merit[j] += 0.02 * split[0]
                if split[0] > gain:
                    column = j
                    gain, low, high, right_lighter = split
            columns[node], bounds[node, 0], bounds[node, 1] = column, low, high
            tests[node, 0], tests[node, 1], tests[node, 2] = column, low, high - low
            if gain > 0:
                merit[column] += gain
                trees.gains[column] += gain
                open_[2 * node] = open_[2 * node + 1] = counted[2 * node + right_lighter] = 1
        for i in range(Index(len(nodes))):
            at = nodes[i]
            right = Index(bins[tests[at, 0], i]) - Index(tests[at, 1]) < Index(tests[at, 2])
            nodes[i] = 2 * at + right
    for i in range(len(nodes)):
        nodes[i] -= width


@kernel
def _sum_level(
    bins: np.ndarray,
    work: Work,
    level: int,
    counted: np.ndarray,
    picked: np.ndarray,
    offered: np.ndarray,
) -> None:
    nodes, slopes = work.nodes, work.slopes
    sums = work.sums.reshape((len(work.sums), -1))
    rows, size = np.empty(len(picked) + 1, np.uint32), Index(0)
    for i in picked:
        rows[size] = i
        size += Index(counted[nodes[i]])
    span = Index(2 * BINS)
    first = Index(1 << level)
    for at in range(Index(len(offered))):
        j = offered[at]
        for cell in range(first * span, Index(2) * first * span):
            sums[at, cell] = 0
        for r in range(size):
            i = rows[r]
            cell = Index(nodes[i]) * span + Index(2) * Index(bins[j, i])
            sums[at, cell] += slopes[i, 0]
            sums[at, cell + Index(1)] += slopes[i, 1]
        for node in range(1 << level, 2 << level):
            if counted[node] and level:
                own, other, parent = (
                    Index(node) * span,
                    Index(node ^ 1) * span,
                    Index(node >> 1) * span,
                )
                for b in range(span):
                    sums[at, other + b] = sums[at, parent + b] - sums[at, own + b]


@kernel(inline=True)
def _best_split(
    sums: np.ndarray, at: int, node: int, categorical: bool, ridge: float
) -> tuple[float, int, int, bool]:
    """The gain, the bins from `low` to before `high` that go right, and whether they weigh less."""
    slope = curve = np.float32(0)
    for b in range(Index(BINS)):
        slope += sums[at, node, b, 0]
        curve += sums[at, node, b, 1]
    pad = np.float32(ridge)
    least = np.float32(0.25 * ridge)
    whole = slope * slope / (curve + pad)
    best, chosen, lighter = whole + np.float32(1e-3), -1, False
    part_slope = part_curve = np.float32(0)
    for b in range(BINS - 1 if curve > 2 * least else 0):
        if categorical:
            part_slope = part_curve = np.float32(0)
        part_slope += sums[at, node, Index(b), 0]
        part_curve += sums[at, node, Index(b), 1]
        rest_slope, rest_curve = slope - part_slope, curve - part_curve
        part, rest = part_curve + pad, rest_curve + pad
        above = part_slope * part_slope * rest + rest_slope * rest_slope * part
        if (above > best * part * rest) & (part_curve > least) & (rest_curve > least):
            best, chosen, lighter = above / (part * rest), b, part_curve < rest_curve
    if chosen < 0:
        return 0.0, BINS, BINS, False
    return np.float64(best - whole), chosen if categorical else 0, chosen + 1, lighter


@kernel
def _step_classes(
    leaves: np.ndarray, sample: Sample, work: Work, plan: Plan, due: np.ndarray
) -> None:
    targets, weights, answers, nodes = sample.targets, sample.weights, work.answers, work.nodes
    count = Index(len(nodes))
    sums = np.empty((len(leaves), 2), np.float32)
    factors = np.empty(len(leaves), np.float32)
    totals = np.zeros(len(nodes), np.float32)
    # Every class moves at once, which would double the step between two of them.
    rate = plan.rate * (len(targets) - 1) / len(targets)
    for k in range(Index(len(targets))):
        for leaf in range(len(leaves)):
            sums[leaf, 0] = sums[leaf, 1] = 0
        if len(targets) == 2 and k == 1:
            for leaf in range(len(leaves)):
                leaves[leaf, 1], factors[leaf] = -leaves[leaf, 0], 1 / factors[leaf]
        else:
            for i in range(count):
                answer = answers[k, i]
                sums[nodes[i], 0] += weights[i] * (targets[k, i] - answer)
                sums[nodes[i], 1] += weights[i] * (answer - answer * answer)
            curve = 0.0
            for leaf in range(len(leaves)):
                step = rate * sums[leaf, 0] / (sums[leaf, 1] + plan.ridge)
                leaves[leaf, k] = min(max(step, -1.5), 1.5)
                factors[leaf] = math.exp(leaves[leaf, k])
                curve += sums[leaf, 1]
            due[k] += curve
        for i in range(count):
            answers[k, i] = answers[k, i] * factors[nodes[i]] + np.float32(1e-12)
            totals[i] += answers[k, i]
    for k in range(Index(len(targets))):
        for i in range(count):
            answers[k, i] /= totals[i]


@kernel
def _step_number(leaves: np.ndarray, sample: Sample, work: Work, plan: Plan, huber: float) -> float:
    """Returns the next round's threshold of the loss, which follows the errors down."""
    targets, weights, answers, nodes = sample.targets, sample.weights, work.answers, work.nodes
    sums = np.zeros((len(leaves), 2))
    missed = 0.0
    for i in range(Index(len(nodes))):
        error = targets[0, i] - answers[0, i]
        weight = weights[i] * huber / max(abs(error), huber)
        sums[nodes[i], 0] += weight * error
        sums[nodes[i], 1] += weight
        missed += abs(error)
    for leaf in range(len(leaves)):
        leaves[leaf, 0] = plan.rate * sums[leaf, 0] / (sums[leaf, 1] + plan.ridge)
    for i in range(Index(len(nodes))):
        answers[0, i] += leaves[nodes[i], 0]
    return max(0.7 * missed / len(nodes), 1e-6)
