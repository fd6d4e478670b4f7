"""Boosted trees: the long memory. The loop refits them; labels adjust their leaves meanwhile."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Layout
from driftline.core.state import require, require_within
from driftline.models.blend.descent import Plan, Trees, boost
from driftline.models.blend.inputs import LAST, MISSING, NOTES, RATES, roles_of, usable_inputs
from driftline.models.blend.member import Member, Steps, cast_vote, widened
from driftline.models.blend.memory import Memory
from driftline.models.scores import softmax

NUMBER_PLAN = Plan(rounds=70, depth=6, rate=0.17, ridge=5.0)
CLASS_PACE, NUMBER_PACE = 0.005, 0.002  # of the adjustments
UNSEEN = -5.0  # the score of a class that came after the fit


class Use(NamedTuple):
    first: int
    from_last: bool
    origin: float  # from which the votes and labels count
    pace: float
    largest_error: float  # that an adjustment follows


class Booster(Member):
    """Votes twice: as fitted, and as adjusted."""

    name = "booster"
    start_weights = (0.12, 0.2)
    saved = ("adjustments",)
    from_last: ClassVar[bool] = False  # whether the trees predict the change since the last label

    def reset(self) -> None:
        self.adjustments = np.zeros((0, 1, 0), np.float32)
        inputs, bounds = np.zeros((0, 1), np.uint32), np.zeros((0, 1, 2), np.float32)
        self.trees = Trees(np.zeros(0), inputs, bounds, self.adjustments.copy(), np.zeros(0))

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        trees, shape = self.trees, (*self.trees.inputs.shape, _room_for(layout.outputs))
        self.trees = trees._replace(
            base=widened(trees.base, (layout.outputs,), UNSEEN if shape[0] else 0),
            leaves=widened(trees.leaves, shape),
            gains=widened(trees.gains, (NOTES + layout.width,)),
        )
        self.adjustments = widened(self.adjustments, shape)

    def fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, noise: float) -> None:
        usable = usable_inputs(x[:: len(x) // 1_024 | 1])
        targets, plan = y[None], NUMBER_PLAN
        if self.layout.classes:
            targets = np.arange(max(self.layout.classes, 2))[:, None] == y
            plan = _class_plan(len(targets), len(x), noise)
        elif self.from_last:
            targets = targets - np.where(x[:, LAST] == MISSING, 0, x[:, LAST])
        else:
            usable[:RATES] = False
        inputs = np.flatnonzero(usable if usable.any() else [True]).astype(np.uint32)
        categorical, rng = roles_of(self.layout).categorical, np.random.default_rng(self.seed)
        trees = boost(x.take(inputs, axis=1), categorical[inputs], targets, weights, plan, rng)
        outputs, gains = self.layout.outputs, np.bincount(inputs, trees.gains, len(usable))
        leaves = np.ascontiguousarray(trees.leaves[..., :outputs])
        self.set_trees(
            Trees(trees.base[:outputs], inputs[trees.inputs], trees.bounds, leaves, gains)
        )

    def set_trees(self, trees: Trees) -> None:
        base, inputs, bounds, leaves, gains = trees
        (count, width), outputs = inputs.shape, self.layout.outputs
        require(width.bit_count() == 1 and bounds.shape == (count, width, 2), "a tree is amiss")
        require(leaves.shape == (count, width, outputs), "the leaves are amiss")
        require((len(base), len(gains)) == (outputs, NOTES + self.layout.width), "a fit is amiss")
        require_within(inputs, 0, len(gains), "a split's input")
        require_within(gains, 0, np.inf, "an input's gain")
        self.trees, self.adjustments = trees, np.zeros_like(leaves)
        self.grow(self.layout)

    def run(self, steps: Steps, memory: Memory) -> None:
        self.work_through(steps, memory.origin, 3 * float(memory.label_scale[1]))

    def work_through(self, steps: Steps, origin: float, largest_error: float = 0.0) -> None:
        pace, largest_error = (CLASS_PACE, 1.0) if steps.classify else (NUMBER_PACE, largest_error)
        use = Use(self.first, self.from_last, origin, pace, largest_error)
        _run(self.trees, self.adjustments, use, steps)


class ChangeBooster(Booster):
    """For numbers: predicts the change since the last label, and sees the notes on labels."""

    name = "change"
    from_last = True


def _class_plan(classes: int, rows: int, noise: float) -> Plan:
    """More rounds for more classes, and shorter, stiffer steps the more the labels are noise."""
    rounds = 32 + int(8 * math.log2(classes))
    ridge = 3 + min(30 * noise**2, rows / 200)
    return Plan(rounds, depth=5, rate=0.3 - 0.12 * noise**2, ridge=ridge)


def _room_for(outputs: int) -> int:
    """Many classes get room in steps, so that not every new one copies all the leaves."""
    return outputs if outputs < 64 else (outputs // 64 + 1) * 64


@kernel
def _run(trees: Trees, adjustments: np.ndarray, use: Use, steps: Steps) -> None:
    x, memo, leaves = steps.x, steps.memo, trees.leaves
    count, outputs = len(leaves), len(trees.base)
    nodes, fitted, adjusted = np.empty(count, np.uint32), np.empty(outputs), np.empty(outputs)
    for i in range(len(x)):
        label, slot = steps.labels[i], steps.slots[i]
        # A label that comes right after its own prediction finds the work done.
        if not (i and slot == steps.slots[i - 1] and np.isnan(steps.labels[i - 1])):
            _find_leaves(trees, x, i, nodes)
            last = x[i, LAST] if use.from_last and x[i, LAST] != MISSING else 0.0
            for k in range(outputs):
                score = shift = 0.0
                for tree in range(count):
                    score += leaves[tree, nodes[tree], k]
                    shift += adjustments[tree, nodes[tree], k]
                fitted[k] = trees.base[k] - use.origin + last + score
                adjusted[k] = fitted[k] + shift
            if steps.classify:
                softmax(adjusted)
        if not np.isnan(label):
            for k in range(outputs):
                error = (1.0 * (k == label) if steps.classify else label) - adjusted[k]
                step = use.pace * min(max(error, -use.largest_error), use.largest_error)
                for tree in range(0 if steps.classify and abs(error) < 0.01 else count):
                    adjustments[tree, nodes[tree], k] += step
        elif steps.classify:
            softmax(fitted)
            for vote in range(2):
                cast_vote(memo, slot, use.first + vote, adjusted if vote else fitted, 1e-4)
        else:
            memo[slot, use.first, 0], memo[slot, use.first + 1, 0] = fitted[0], adjusted[0]


@kernel(inner=True)
def _find_leaves(trees: Trees, x: np.ndarray, i: int, nodes: np.ndarray) -> None:
    """Walk all trees a level at a time, so that their loads overlap."""
    inputs, bounds = trees.inputs, trees.bounds
    width, level = inputs.shape[1], 1
    for tree in range(len(nodes)):
        nodes[tree] = 1
    while level < width:
        for tree in range(len(nodes)):
            node = nodes[tree]
            value = x[i, inputs[tree, node]]
            right = (value > bounds[tree, node, 0]) & (value <= bounds[tree, node, 1])
            nodes[tree] = 2 * node + right
        level *= 2
    for tree in range(len(nodes)):
        nodes[tree] -= width
