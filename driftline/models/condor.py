"""Condor: Zhao, Cai and Zhou, "Handling concept drift via model reuse", 2020.

A pool of linear models answers by weighted average, and each label shifts weight to those that
were right. At the end of an epoch, or when ADWIN sees the loss rise, a new model joins: ridge
regression on the epoch's rows, shrunk towards the pool's average instead of towards zero.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.dense import EQUALS, IS_MISSING, SCALED, Encoding, encode_row
from driftline.core.jit import kernel
from driftline.core.rows import NUMERIC, Layout
from driftline.core.settings import Count, Positive, Probability
from driftline.core.state import require, require_within
from driftline.detectors.univariate.adwin import WINDOW_SIZE, check_windows, window_add
from driftline.models.linear import ridge
from driftline.models.online.steps import OnlineModel, Steps, step_weight

LEVELS = 32  # the first categories of a column, which get an indicator
SHRINKAGES = (1.0, 10.0, 100.0, 1_000.0)
SCALE_MEMORY = 0.9  # a column that is quiet for one epoch must not get a steep slope
LEAST_SHARE = 0.01  # of a class, before the shares are scaled to add up to 1
MODELS, HELD, DUE = range(3)  # models made so far, rows in this epoch, and how many end it


class Pool(NamedTuple):
    slopes: np.ndarray  # [models, outputs, 1 + dense columns] the intercept first
    shares: np.ndarray  # [models]
    epoch: np.ndarray  # [rows, 2 + width] each row's label, weight and cells
    counts: np.ndarray
    scales: np.ndarray  # [1 + dense columns] of the residual, then of each column
    window: np.ndarray


class Condor(OnlineModel):
    name = "condor"
    adapts = True
    saved = ("pool",)

    models: Count = 25
    epoch: Count = 100
    step: Positive = 0.75
    shrinkage: Positive | None = None  # chosen on the last quarter of each epoch, if not given
    delta: Probability = 0.002

    def reset(self) -> None:
        super().reset()
        self.encoding = Encoding.of([])
        self.pool = Pool(
            slopes=np.zeros((self.models, 1, 1)),
            shares=np.eye(1, self.models)[0],
            epoch=np.zeros((self.epoch, 2)),
            counts=np.array([0, 0, 1]),
            scales=np.zeros(1),
            window=np.zeros(WINDOW_SIZE),
        )

    def grow(self, layout: Layout) -> None:
        columns, outputs = layout.width - self.layout.width, layout.outputs - self.layout.outputs
        super().grow(layout)
        self.encoding = _fixed_encoding(layout)
        dense = 1 + self.encoding.width - len(self.pool.scales)
        self.pool = self.pool._replace(
            slopes=np.pad(self.pool.slopes, [(0, 0), (0, outputs), (0, dense)]),
            epoch=np.pad(self.pool.epoch, [(0, 0), (0, columns)], constant_values=np.nan),
            scales=np.pad(self.pool.scales, (0, dense)),
        )

    def work(self, steps: Steps) -> None:
        start, rules = 0, (self.layout.classes > 0, self.step, self.delta)
        while start < len(steps.slots):
            start = _advance(self.pool, self.encoding, rules, steps, start)
            if self.pool.counts[HELD] == self.pool.counts[DUE]:
                self._add_model()

    def check(self) -> None:
        made, held, due = self.pool.counts
        require(made >= 0 and 0 <= held < due <= self.epoch, "the epoch's counts disagree")
        if self.layout.classes:
            require_within(self.pool.epoch[:held, 0], 0, self.layout.classes, "a label")
        check_windows(self.pool.window)

    def _add_model(self) -> None:
        pool = self.pool
        rows = pool.epoch[: pool.counts[HELD]]
        labels, weights, dense = rows[:, :1], rows[:, 1], self.encoding.apply(rows[:, 2:].copy())
        targets = labels == np.arange(self.layout.classes) if self.layout.classes else labels
        average = np.tensordot(pool.shares, pool.slopes, 1)
        residuals = targets - average[:, 0] - dense @ average[:, 1:].T
        made = pool.counts[MODELS] + 1
        pool.slopes[(made - 1) % self.models] = average + self._correction(
            dense, residuals, weights
        )
        pool.scales[0] = np.median(np.abs(residuals))
        pool.shares[:] = (np.arange(self.models) < made) / min(made, self.models)
        # The first epochs are short, so that there is soon something to answer with.
        pool.counts[:] = made, 0, min(2 ** min(made, 32), self.epoch)

    def _correction(
        self, dense: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Ridge slopes for the residuals, fitted on scaled and filled columns, in raw units."""
        numbers = np.flatnonzero(self.encoding.rule == SCALED)
        gaps = dense[:, numbers + 1]
        means = dense[:, numbers].sum(axis=0) / np.maximum(len(dense) - gaps.sum(axis=0), 1)
        dense[:, numbers] += gaps * means
        scales = self.pool.scales[1:]
        scales[:] = np.maximum(dense.std(axis=0), SCALE_MEMORY * scales)
        scales[self.encoding.rule != SCALED] = 1
        varied = np.flatnonzero(np.ptp(dense, axis=0) > 1e-12 * np.abs(dense[0]) + 1e-100)
        scaled = dense[:, varied] / scales[varied]
        shrinkage = self.shrinkage or _best_shrinkage(scaled, residuals, weights)
        fitted = ridge(scaled, residuals, weights, shrinkage)
        correction = np.zeros(self.pool.slopes.shape[1:])
        correction[:, 0], correction[:, 1 + varied] = fitted[-1], fitted[:-1].T / scales[varied]
        correction[:, 2 + numbers] += correction[:, 1 + numbers] * means
        return correction


def _fixed_encoding(layout: Layout) -> Encoding:
    """Unscaled, and only ever extended, so that models of different ages can be averaged."""
    entries = []
    for column, kind in enumerate(layout.kinds):
        if kind == NUMERIC:
            entries += [(column, SCALED, 0.0, 1.0, 0.0), (column, IS_MISSING, 0.0, 1.0, 1.0)]
        else:
            entries += [(column, EQUALS, float(code), 1.0, 0.0) for code in range(LEVELS)]
    return Encoding.of(entries)


def _best_shrinkage(x: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> float:
    cut = len(x) - len(x) // 4

    def loss(shrinkage: float) -> float:
        fitted = ridge(x[:cut], residuals[:cut], weights[:cut], shrinkage)
        return np.square(x[cut:] @ fitted[:-1] + fitted[-1] - residuals[cut:]).sum()

    return min(SHRINKAGES, key=loss)


@kernel
def _advance(
    pool: Pool, encoding: Encoding, rules: tuple[bool, float, float], steps: Steps, start: int
) -> int:
    """Work until the steps or the epoch end, and return the first step not done."""
    classify, step, delta = rules
    dense, used = np.empty(len(encoding.source)), np.empty(len(encoding.source), np.int64)
    opinions, answer = np.empty(pool.slopes.shape[:2]), np.empty(pool.slopes.shape[1])
    for i in range(start, len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        encode_row(encoding, steps.x[slot], dense)
        _consult(pool, dense, used, opinions, answer)
        if np.isnan(label):
            _serve(answer, classify, steps.answer[slot])
            continue
        total = 0.0
        for model in range(len(opinions)):
            pool.shares[model] *= math.exp(-step * _loss(pool, opinions[model], label, classify))
            total += pool.shares[model]
        for model in range(len(opinions)):
            pool.shares[model] /= total
        kept = pool.epoch[pool.counts[HELD]]
        kept[0], kept[1] = label, step_weight(steps, i)
        for column in range(len(kept) - 2):
            kept[2 + column] = steps.x[slot, column]
        pool.counts[HELD] += 1
        if window_add(pool.window, _loss(pool, answer, label, classify), delta) > 0:
            pool.window.fill(0.0)
            pool.counts[DUE] = pool.counts[HELD]
        if pool.counts[HELD] == pool.counts[DUE]:
            return i + 1
    return len(steps.slots)


@kernel(inner=True)
def _consult(
    pool: Pool, dense: np.ndarray, used: np.ndarray, opinions: np.ndarray, answer: np.ndarray
) -> None:
    count = 0
    for j in range(len(dense)):  # most indicators are zero
        used[count] = j
        count += dense[j] != 0
    answer.fill(0.0)
    for model in range(len(opinions)):
        for k in range(len(answer)):
            opinion = pool.slopes[model, k, 0]
            for j in used[:count]:
                opinion += pool.slopes[model, k, 1 + j] * dense[j]
            opinions[model, k] = opinion
            answer[k] += pool.shares[model] * opinion


@kernel(inner=True)
def _serve(answer: np.ndarray, classify: bool, served: np.ndarray) -> None:
    total = 0.0
    for k in range(len(answer)):
        served[k] = min(max(answer[k], LEAST_SHARE), 1.0) if classify else answer[k]
        total += served[k]
    for k in range(len(answer) if classify else 0):
        served[k] /= total


@kernel(inner=True)
def _loss(pool: Pool, opinion: np.ndarray, label: float, classify: bool) -> float:
    """Squared error, bent to lie from 0 to 1."""
    squares = 0.0
    for k in range(len(opinion)):
        squares += (opinion[k] - (1.0 * (k == label) if classify else label)) ** 2
    usual = 1.0 if classify else 4 * pool.scales[0] ** 2
    return 1 - usual / (squares + usual) if squares > 0 else 0.0
