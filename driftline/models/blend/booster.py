"""Boosted trees: the long memory. The engine refits them; labels adjust their leaves meanwhile."""

import math
from typing import ClassVar

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.jit import kernel
from driftline.core.network import softmax
from driftline.core.rows import Layout
from driftline.features.history import CATEGORY_EFFECTS, HISTORY_WIDTH, LABEL_MEANS, LAST_LABEL
from driftline.models.blend.buffer import MISSING, ReplayBuffer, categorical_inputs, usable_inputs
from driftline.models.blend.gradient_boosting import BoostingParams, CompleteTrees, boost
from driftline.models.blend.member import Member, MemberSteps, follows_its_prediction, write_classes

# Tuned on the streams of docs/benchmarks.md, as are the numbers in `_class_params`.
NUMBER_PARAMS = BoostingParams(rounds=70, depth=6, rate=0.17, ridge=5.0)
CLASS_RATE, NUMBER_RATE = 0.005, 0.002  # of the adjustments
MIN_CLASS_ERROR = 0.01  # of a probability, that an adjustment follows
MAX_NUMBER_ERROR = 3  # likewise, in spreads of the labels
NEW_CLASS_SCORE = -5.0  # for one that came after the fit
CLASS_PRIOR = 1e-4
USABLE_SAMPLE = 1_024  # rows that decide which inputs are used


class Booster(Member):
    """Predicts twice: as fitted, and as adjusted."""

    name = "booster"
    start_weights = (0.12, 0.2)
    saved = ("adjustments",)
    from_last: ClassVar[bool] = False  # whether the trees predict the change since the last label

    def reset(self) -> None:
        self.adjustments = np.zeros((0, 1, 0), np.float32)
        inputs, bounds = np.zeros((0, 1), np.uint32), np.zeros((0, 1, 2), np.float32)
        self.trees = CompleteTrees(
            np.zeros(0), inputs, bounds, self.adjustments.copy(), np.zeros(0)
        )

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        trees, shape = self.trees, (*self.trees.inputs.shape, _room_for(layout.outputs))
        self.trees = trees._replace(
            base=enlarged(trees.base, (layout.outputs,), NEW_CLASS_SCORE if shape[0] else 0),
            leaves=enlarged(trees.leaves, shape),
            gains=enlarged(trees.gains, (HISTORY_WIDTH + layout.width,)),
        )
        self.adjustments = enlarged(self.adjustments, shape)

    def fit(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, noise: float) -> None:
        usable = usable_inputs(x[:: len(x) // USABLE_SAMPLE | 1])
        targets, params = y[None], NUMBER_PARAMS
        if self.layout.classes:
            targets = np.arange(max(self.layout.classes, 2))[:, None] == y
            params = _class_params(len(targets), len(x), noise)
            usable[LABEL_MEANS] &= self.layout.classes <= 2
        elif self.from_last:
            targets = targets - np.where(x[:, LAST_LABEL] == MISSING, 0, x[:, LAST_LABEL])
        else:
            usable[:CATEGORY_EFFECTS] = False
        inputs = np.flatnonzero(usable if usable.any() else [True]).astype(np.uint32)
        categorical, rng = categorical_inputs(self.layout), np.random.default_rng(self.seed)
        trees = boost(x.take(inputs, axis=1), categorical[inputs], targets, weights, params, rng)
        outputs, gains = self.layout.outputs, np.bincount(inputs, trees.gains, len(usable))
        base, leaves = trees.base[:outputs], np.ascontiguousarray(trees.leaves[..., :outputs])
        self.set_trees(CompleteTrees(base, inputs[trees.inputs], trees.bounds, leaves, gains))

    def set_trees(self, trees: CompleteTrees) -> None:
        trees.check(HISTORY_WIDTH + self.layout.width, self.layout.outputs)
        self.trees, self.adjustments = trees, np.zeros_like(trees.leaves)
        self.grow(self.layout)

    def run(self, steps: MemberSteps, buffer: ReplayBuffer) -> None:
        max_error = 1.0 if steps.classify else MAX_NUMBER_ERROR * buffer.label_spread
        self.work_through(steps, buffer.history.origin, max_error)

    def work_through(self, steps: MemberSteps, origin: float, max_error: float = 0.0) -> None:
        _run(self.trees, self.adjustments, steps, self.first, self.from_last, origin, max_error)


class ChangeBooster(Booster):
    """For numbers: predicts the change since the last label, and sees earlier labels."""

    name = "change"
    from_last = True


def _class_params(classes: int, rows: int, noise: float) -> BoostingParams:
    """More rounds for more classes, and shorter, stiffer steps the more the labels are noise."""
    rounds = 32 + int(8 * math.log2(classes))
    ridge = 3 + min(30 * noise**2, rows / 200)
    return BoostingParams(rounds, depth=5, rate=0.3 - 0.12 * noise**2, ridge=ridge)


def _room_for(outputs: int) -> int:
    """Many classes get room in steps, so that not every new one copies all the leaves."""
    return outputs if outputs < 64 else (outputs // 64 + 1) * 64


@kernel
def _run(
    trees: CompleteTrees,
    adjustments: np.ndarray,
    steps: MemberSteps,
    first: int,
    from_last: bool,
    origin: float,
    max_error: float,
) -> None:
    x, leaves, rate = steps.x, trees.leaves, CLASS_RATE if steps.classify else NUMBER_RATE
    count, outputs = len(leaves), len(trees.base)
    nodes, fitted, adjusted = np.empty(count, np.uint32), np.empty(outputs), np.empty(outputs)
    for i in range(len(x)):
        label, slot = steps.labels[i], steps.slots[i]
        if not follows_its_prediction(steps, i):
            find_leaves(trees, x, i, nodes)
            last = x[i, LAST_LABEL] if from_last and x[i, LAST_LABEL] != MISSING else 0.0
            for k in range(outputs):
                score = shift = 0.0
                for tree in range(count):
                    score += leaves[tree, nodes[tree], k]
                    shift += adjustments[tree, nodes[tree], k]
                fitted[k] = trees.base[k] - origin + last + score
                adjusted[k] = fitted[k] + shift
            if steps.classify:
                softmax(adjusted)
        if not np.isnan(label):
            for k in range(outputs):
                error = (1.0 * (k == label) if steps.classify else label) - adjusted[k]
                step = rate * min(max(error, -max_error), max_error)
                for tree in range(0 if steps.classify and abs(error) < MIN_CLASS_ERROR else count):
                    adjustments[tree, nodes[tree], k] += step
        elif steps.classify:
            softmax(fitted)
            for turn in range(2):
                write_classes(steps, i, first + turn, adjusted if turn else fitted, CLASS_PRIOR)
        else:
            steps.predictions[slot, first, 0] = fitted[0]
            steps.predictions[slot, first + 1, 0] = adjusted[0]


@kernel(inner=True)
def find_leaves(trees: CompleteTrees, x: np.ndarray, i: int, nodes: np.ndarray) -> None:
    """Walk all trees a level at a time, so that their loads overlap."""
    inputs, bounds = trees.inputs, trees.bounds
    width, level = inputs.shape[1], 1
    for tree in range(len(nodes)):
        nodes[tree] = 1
    while level < width:
        for tree in range(len(nodes)):
            node = nodes[tree]
            value = x[i, inputs[tree, node]]
            low, high = bounds[tree, node, 0], bounds[tree, node, 1]
            nodes[tree] = 2 * node + ((value > low) & (value <= high))
        level *= 2
    for tree in range(len(nodes)):
        nodes[tree] -= width
