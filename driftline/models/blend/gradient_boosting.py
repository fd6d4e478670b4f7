"""Gradient boosting at a cost that barely grows with classes or columns.

A round grows one tree, on the gradient of one class and a draw of the inputs that have helped so
far; its leaves then take a Newton step for every class. Numbers are fitted under Huber's loss.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import State, new_record, require, require_within
from driftline.models.base import saved_array
from driftline.models.blend.buffer import MISSING
from driftline.models.blend.member import Index
from driftline.models.blend.tree_growing import DERIVATIVES, SPLIT, TreeWorkspace, grow_tree

# Tuned on the streams of docs/benchmarks.md.
BINS, FINE_BINS = 64, 256
MIN_ROWS = 400.0  # on which a tree's splits are chosen
HESSIAN_SHARE = 0.5  # in a row's chance, next to 1 for its gradient
INPUTS_PER_EXTRA = 16  # a tree gets one more input for so many
GAIN_SHARE, EVEN_SHARE = 0.85, 0.15  # of an input's chance: by its recent gain, and for all alike
MAX_CHANCE, GAIN_DECAY = 0.85, 0.7
CLASS_PRIOR = 0.1  # rows of each class, for the scores before any tree
MAX_STEP = 1.5  # of a leaf, in log-probability
MAX_ERROR = 20  # thresholds of the loss, up to which an error counts in the mean error


class BoostingParams(NamedTuple):
    rounds: int
    depth: int
    rate: float
    ridge: float  # added to the hessian of every leaf
    bins: int = BINS  # or FINE_BINS
    edge_sample: int = 512  # rows from which the bins' edges are taken
    row_share: float = 0.3  # on which a tree's splits are chosen
    inputs: int = 10  # of a tree, on average
    huber_share: float = 0.7  # the loss's threshold, over the mean error


class CompleteTrees(NamedTuple):
    """Node n has the children 2n and 2n + 1, from the root 1."""

    base: np.ndarray  # [outputs]
    inputs: np.ndarray  # [trees, leaves] uint32
    bounds: np.ndarray  # [trees, leaves, 2] float32: above the first, up to the second, goes right
    leaves: np.ndarray  # [trees, leaves, outputs] float32
    gains: np.ndarray  # [inputs] the loss removed by the splits on each

    def check(self, inputs: int, outputs: int) -> None:
        count, width = self.inputs.shape
        shapes = self.base.shape, self.bounds.shape, self.leaves.shape, len(self.gains)
        expected = (outputs,), (count, width, 2), (count, width, outputs), inputs
        require(width.bit_count() == 1 and shapes == expected, "the trees have the wrong shape")
        require_within(self.inputs, 0, inputs, "a split's input")
        require_within(self.gains, 0, np.inf, "an input's gain")


def saved_trees(trees: CompleteTrees) -> State:
    return {
        "base_scores": trees.base,
        "split_inputs": trees.inputs,
        "split_bounds": trees.bounds,
        "leaf_values": trees.leaves[..., : len(trees.base)],
        "input_gains": trees.gains,
    }


def loaded_trees(saved: State) -> CompleteTrees:
    return CompleteTrees(
        base=saved_array(saved, "base_scores", np.float64),
        inputs=saved_array(saved, "split_inputs", np.uint32, 2),
        bounds=saved_array(saved, "split_bounds", np.float32, 3),
        leaves=saved_array(saved, "leaf_values", np.float32, 3),
        gains=saved_array(saved, "input_gains", np.float64),
    )


class BoostingState(NamedTuple):
    targets: np.ndarray  # [outputs, rows] float32: one-hot, or the standardised number
    answers: np.ndarray  # likewise, what the trees so far say
    weights: np.ndarray  # [rows] float32
    scratch: np.ndarray  # [rows] float32
    leaf_sums: np.ndarray  # [leaves] records
    hessians: np.ndarray  # [outputs] built up since a tree was last grown for each class


def boost(
    x: np.ndarray,
    categorical: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    params: BoostingParams,
    rng: np.random.Generator,
) -> CompleteTrees:
    """Fit `targets`, [outputs, rows], of which a single output is a number."""
    edges, width = _edges(x, categorical, params), 1 << params.depth
    work = _workspace(x, edges, categorical, width)
    base, unit, state = _start(targets, weights, width)
    splits = np.zeros((params.rounds, width), SPLIT)
    leaves = np.zeros((params.rounds, width, len(targets)), np.float32)
    rows, inputs = np.empty(len(x) + 1, np.uint32), np.empty(len(edges), np.uint32)
    huber = 1.0
    for tree, draws in enumerate(rng.random((params.rounds, len(edges) + 1))):
        row_count = _sample_rows(state, work.derivatives, params, huber, draws[-1], rows)
        input_count = _sample_inputs(work.recent_gains, params, draws, inputs)
        grow_tree(work, rows[:row_count], inputs[:input_count], params.ridge, splits[tree])
        if len(targets) > 1:
            _step_classes(state, work.nodes, params, leaves[tree])
        else:
            huber = _step_number(state, work.nodes, params, huber, leaves[tree])
    bounds = np.stack([edges[splits["input"], splits[end]] for end in ("low", "high")], axis=-1)
    return CompleteTrees(
        base, splits["input"].copy(), bounds, leaves * np.float32(unit), work.gains
    )


def _start(
    targets: np.ndarray, weights: np.ndarray, width: int
) -> tuple[np.ndarray, float, BoostingState]:
    """The scores before any tree, the unit of the leaves, and the state."""
    if len(targets) > 1:
        counts = (targets * weights).sum(axis=1) + CLASS_PRIOR
        answers = counts / counts.sum()
        base, unit = np.log(answers), 1.0
    else:
        base, answers = np.median(targets, axis=1), np.zeros(1)
        distances = np.abs(targets - base)
        unit = float(np.quantile(distances, 0.75) or distances.mean() or 1)
        targets = np.clip((targets - base) / unit, -1e6, 1e6)
    state = BoostingState(
        targets=targets.astype(np.float32, order="C"),
        answers=np.repeat(answers.astype(np.float32)[:, None], len(weights), axis=1),
        weights=weights.astype(np.float32),
        scratch=np.empty(len(weights), np.float32),
        leaf_sums=np.tile(new_record(gradient=0.0, hessian=0.0, factor=0.0), width),
        hessians=np.zeros(len(targets)),
    )
    return base, unit, state


def _edges(x: np.ndarray, categorical: np.ndarray, params: BoostingParams) -> np.ndarray:
    """[inputs, bins + 1]: bin b holds the values above edge b, up to the next.

    Missing values have the first bin, and the earliest codes one each.
    """
    ordered, bins = np.sort(x[:: len(x) // params.edge_sample | 1].T, axis=1), params.bins
    edges = np.empty((len(ordered), bins + 1), np.float32)
    edges[:, 0], edges[:, 1], edges[:, -1] = -np.inf, MISSING, np.inf
    edges[:, 2:-1] = ordered[:, np.arange(1, bins - 1) * ordered.shape[1] // (bins - 1)]
    edges[categorical, 2:-1] = np.arange(bins - 2)
    return edges


def _workspace(
    x: np.ndarray, edges: np.ndarray, categorical: np.ndarray, width: int
) -> TreeWorkspace:
    rows, inputs = x.shape
    bins = np.empty((inputs, rows), np.uint8)
    _bin(x, edges, bins)
    return TreeWorkspace(
        bins,
        categorical,
        derivatives=np.empty(rows, DERIVATIVES),
        nodes=np.empty(rows, np.uint8),
        counted=np.empty(rows + 1, np.uint32),
        histograms=np.empty((inputs, width, edges.shape[1] - 1), DERIVATIVES),
        states=np.empty(2 * width, np.uint8),
        recent_gains=np.zeros(inputs),
        gains=np.zeros(inputs),
    )


@kernel(nogil=True, lean=True)
def _bin(x: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    # Only a search of a fixed length is unrolled, and that makes it several times as fast.
    if edges.shape[1] == FINE_BINS + 1:
        _search(x, edges, bins, FINE_BINS)
    else:
        _search(x, edges, bins, BINS)


@kernel(inner=True)
def _search(x: np.ndarray, edges: np.ndarray, bins: np.ndarray, count: int) -> None:
    for i in range(len(x)):
        for j in range(x.shape[1]):
            low, stride = 0, count // 2
            while stride:
                low += stride * (x[i, j] > edges[j, Index(low + stride)])
                stride >>= 1
            bins[j, i] = low


@kernel(nogil=True, lean=True)
def _sample_rows(
    state: BoostingState,
    derivatives: np.ndarray,
    params: BoostingParams,
    huber: float,
    mark: float,
    rows: np.ndarray,
) -> int:
    """Draw rows systematically by the size of one class's gradient, and weigh them up to match."""
    targets, answers, weights, sizes, _, hessians = state
    chosen, total = 0, 1e-30
    for k in range(len(hessians)):
        chosen = k if hessians[k] > hessians[chosen] else chosen
    hessians[chosen] = 0
    for i in range(len(weights)):
        answer = answers[chosen, i]
        gradient, hessian = np.float64(targets[chosen, i] - answer), answer * (1.0 - answer)
        if len(hessians) == 1:
            hessian = huber / max(abs(gradient), huber)
            gradient *= hessian
        derivatives[i].gradient, derivatives[i].hessian = (
            gradient * weights[i],
            hessian * weights[i],
        )
        sizes[i] = (abs(gradient) + HESSIAN_SHARE * hessian) * weights[i]
        total += sizes[i]
    density, count = max(params.row_share * len(weights), MIN_ROWS) / total, 0
    for i in range(len(weights)):
        rows[Index(count)] = i
        mark += min(sizes[i] * density, 1.0)
        count = int(mark)
    for r in range(count):
        row, factor = derivatives[rows[r]], max(1 / (sizes[rows[r]] * density), 1.0)
        row.gradient, row.hessian = row.gradient * factor, row.hessian * factor
    return count


@kernel(lean=True)
def _sample_inputs(
    gains: np.ndarray, params: BoostingParams, draws: np.ndarray, inputs: np.ndarray
) -> int:
    """All inputs at first; then mostly those with recent gains, which fade as they are drawn."""
    total, count, wanted = 0.0, 0, params.inputs + len(gains) // INPUTS_PER_EXTRA
    for j in range(len(gains)):
        total += math.sqrt(gains[j])
    for j in range(len(gains)):
        share = GAIN_SHARE * math.sqrt(gains[j]) / total + EVEN_SHARE / len(gains)
        if not total or draws[j] < min(share * wanted, MAX_CHANCE):
            inputs[count] = j
            gains[j] *= GAIN_DECAY
            count += 1
    return count


@kernel(nogil=True, lean=True)
def _step_classes(
    state: BoostingState, nodes: np.ndarray, params: BoostingParams, leaves: np.ndarray
) -> None:
    targets, answers, weights, totals, sums, hessians = state
    rate = params.rate * (1 - 1 / len(targets))  # all classes move at once, which lengthens a step
    for i in range(len(nodes)):
        totals[i] = 0
    for k in range(len(targets)):
        for leaf in range(len(leaves)):
            sums[leaf].gradient = sums[leaf].hessian = 0
        for i in range(len(nodes)):
            answer, total = answers[k, i], sums[nodes[i]]
            total.gradient += weights[i] * (targets[k, i] - answer)
            total.hessian += weights[i] * (answer - answer * answer)
        for leaf in range(len(leaves)):
            step = rate * sums[leaf].gradient / (sums[leaf].hessian + params.ridge)
            leaves[leaf, k] = step = min(max(step, -MAX_STEP), MAX_STEP)
            hessians[k] += sums[leaf].hessian
            sums[leaf].factor = math.exp(step)
        # Scaling the probabilities spares an exponential for every row.
        for i in range(len(nodes)):
            answers[k, i] = answers[k, i] * sums[nodes[i]].factor + 1e-12
            totals[i] += answers[k, i]
    for k in range(len(targets)):
        for i in range(len(nodes)):
            answers[k, i] /= totals[i]


@kernel(nogil=True, lean=True)
def _step_number(
    state: BoostingState,
    nodes: np.ndarray,
    params: BoostingParams,
    huber: float,
    leaves: np.ndarray,
) -> float:
    """Returns the next round's threshold of the loss, which follows the errors down."""
    targets, answers, weights, _, sums, _ = state
    for leaf in range(len(leaves)):
        sums[leaf].gradient = sums[leaf].hessian = 0
    total_error = 0.0
    for i in range(len(nodes)):
        error, total = np.float64(targets[0, i] - answers[0, i]), sums[nodes[i]]
        weight = weights[i] * huber / max(abs(error), huber)
        total.gradient += weight * error
        total.hessian += weight
        total_error += weights[i] * min(abs(error), MAX_ERROR * huber)
    for leaf in range(len(leaves)):
        leaves[leaf, 0] = params.rate * sums[leaf].gradient / (sums[leaf].hessian + params.ridge)
    for i in range(len(nodes)):
        answers[0, i] += leaves[nodes[i], 0]
    return max(params.huber_share * total_error / len(nodes), 1e-6)
