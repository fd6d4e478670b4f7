"""Boosted trees: the long memory. The loop refits them; labels adjust their leaves meanwhile."""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import require, require_within
from driftline.models.blend.growing import Plan, Trees, boost
from driftline.models.blend.inputs import LAST, MISSING, NOTES, RATES, roles_of, usable_inputs
from driftline.models.blend.member import Index, Member, Steps, widened
from driftline.models.blend.memory import Memory
from driftline.models.scores import softmax

T = dict(
    rounds=50,
    more=8,
    depth=5,
    rate=0.25,
    ridge=3.0,
    inputs=10,
    share=0.3,
    pace=0.004,
    rrounds=80,
    rdepth=6,
    rrate=0.15,
    rridge=5.0,
    rpace=0.002,
)
UNSEEN = -5.0  # the score of a class that came after the fit


class Use(NamedTuple):
    first: int
    from_last: bool  # whether the trees predict the change since the last label
    pace: float  # of the adjustments


class Booster(Member):
    """Votes twice: as fitted, and as adjusted."""

    votes = 2
    saved = resizable = ("trees", "adjustments")
    from_last = False

    def __init__(self, first: int, seed: int) -> None:
        super().__init__(first, seed)
        self.trees = Trees.blank(0, 0, 0, 0)
        self.adjustments = self.trees.leaves.copy()

    def grow(self, layout: Layout) -> None:
        self.layout = layout
        trees, shape = self.trees, (*self.trees.columns.shape, layout.outputs)
        self.trees = trees._replace(
            base=widened(trees.base, shape[2:], UNSEEN if self.fitted else 0),
            leaves=widened(trees.leaves, shape),
            gains=widened(trees.gains, (NOTES + layout.width,)),
        )
        self.adjustments = widened(self.adjustments, shape)

    @property
    def fitted(self) -> bool:
        return len(self.trees.columns) > 0

    def fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> None:
        roles, classes = roles_of(self.layout), self.layout.classes
        usable = usable_inputs(x[:: -(-len(x) // 2_048)], roles)
        if classes:
            targets = np.arange(max(classes, 2))[:, None] == y
            rounds = T["rounds"] + int(T["more"] * math.log2(max(classes, 2) / 2))
            plan = Plan(rounds, T["depth"], T["rate"], T["ridge"], T["inputs"], T["share"])
        else:
            plan = Plan(T["rrounds"], T["rdepth"], T["rrate"], T["rridge"], T["inputs"], T["share"])
            if self.from_last:
                known = x[:, LAST] != MISSING
                y = np.where(known, y - x[:, LAST], 0)
            else:
                usable[:RATES] = False
            targets = y[None]
        usable[0] |= not usable.any()
        inputs = np.flatnonzero(usable).astype(np.int32)
        plan = plan._replace(inputs=plan.inputs + len(inputs) // 16)
        trees = boost(x.take(inputs, 1), roles.categorical[inputs], targets, weights, plan, seed)
        gains = np.zeros(len(usable))
        gains[inputs] = trees.gains
        outputs = self.layout.outputs
        leaves = np.ascontiguousarray(trees.leaves[..., :outputs])
        self.trees = Trees(trees.base[:outputs], inputs[trees.columns], trees.bounds, leaves, gains)
        self.adjustments = np.zeros_like(leaves)

    def run(self, steps: Steps, memory: Memory) -> None:
        pace = T["pace"] if steps.classify else T["rpace"]
        _run(self.trees, self.adjustments, Use(self.first, self.from_last, pace), steps)

    def check(self) -> None:
        base, columns, bounds, leaves, gains = self.trees
        count, width = columns.shape
        require(width.bit_count() == 1 and bounds.shape == (count, width, 2), "a tree is amiss")
        shape = (count, width, self.layout.outputs)
        require(leaves.shape == self.adjustments.shape == shape, "the leaves are amiss")
        require((len(base), len(gains)) == (shape[2], NOTES + self.layout.width), "trees are amiss")
        require_within(columns, 0, len(gains), "a split's column")
        require_within(gains, 0, np.inf, "a column's gain")


class ChangeBooster(Booster):
    """For quantities: predicts the change since the last label, from earlier labels too."""

    from_last = True


@kernel
def _run(trees: Trees, adjustments: np.ndarray, use: Use, steps: Steps) -> None:
    base, columns, bounds, leaves, _ = trees
    x, memo = steps.x, steps.memo
    count, width, outputs = leaves.shape
    nodes = np.empty(count, np.uint32)
    fitted, adjusted = np.empty(outputs), np.empty(outputs)
    for i in range(Index(len(x))):
        for tree in range(Index(count)):
            nodes[tree] = 1
        # Level by level across the trees, so that their loads overlap.
        for _ in range(int(math.log2(width))):
            for tree in range(Index(count)):
                node = nodes[tree]
                value = x[i, np.uint32(columns[tree, node])]
                right = (value > bounds[tree, node, 0]) & (value <= bounds[tree, node, 1])
                nodes[tree] = 2 * node + right
        for tree in range(Index(count)):
            nodes[tree] -= width
        last = x[i, LAST] if use.from_last and x[i, LAST] != MISSING else 0.0
        for k in range(Index(outputs)):
            score = shift = np.float32(0)
            for tree in range(Index(count)):
                score += leaves[tree, nodes[tree], k]
                shift += adjustments[tree, nodes[tree], k]
            fitted[k] = base[k] + last + score
            adjusted[k] = fitted[k] + shift
        if steps.classify:
            softmax(adjusted)
        label, slot = steps.labels[i], steps.slots[i]
        if np.isnan(label):
            if steps.classify:
                softmax(fitted)
            for k in range(outputs):
                memo[slot, use.first, k] = (
                    math.log(fitted[k] + 1e-5) if steps.classify else fitted[k]
                )
                memo[slot, use.first + 1, k] = (
                    math.log(adjusted[k] + 1e-5) if steps.classify else adjusted[k]
                )
            continue
        for k in range(Index(outputs)):
            error = ((k == label) if steps.classify else label) - adjusted[k]
            if abs(error) > 0.01 or not steps.classify:
                for tree in range(Index(count)):
                    adjustments[tree, nodes[tree], k] += np.float32(use.pace * error)
