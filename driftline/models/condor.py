"""Condor: Zhao, Cai and Zhou, "Handling concept drift via model reuse", 2020.

A pool of linear models answers by weighted average, and each label shifts weight to those that
were right. At the end of an epoch, or when ADWIN sees the loss rise, a new model joins: ridge
regression on the epoch's rows, shrunk towards the pool's average instead of towards zero.
"""

import math
from typing import NamedTuple

import numpy as np

from driftline.core.arrays import enlarged
from driftline.core.dense import EQUALS, IS_MISSING, SCALED, Encoding, encode_row
from driftline.core.jit import kernel
from driftline.core.rows import NUMERIC, Layout
from driftline.core.settings import Count, Positive, Probability
from driftline.core.state import new_record, require, require_within
from driftline.detectors.univariate.adwin import WINDOW_SIZE, check_windows, window_add
from driftline.models.linear import ridge
from driftline.models.online import OnlineModel, OnlineSteps, step_weight

# Chosen by hand.
LEVELS = 32  # the first categories of a column, which get an indicator
SHRINKAGES = (1.0, 10.0, 100.0, 1_000.0)
SCALE_MEMORY = 0.9  # a column that is quiet for one epoch must not get a steep slope
LEAST_SHARE = 0.01  # of a class, before the shares are scaled to add up to 1
HALF_LOSS_ERROR = 2  # median residuals by which a number is missed at a loss of one half


class Pool(NamedTuple):
    slopes: np.ndarray  # [models, outputs, 1 + dense columns] the intercept first
    shares: np.ndarray  # [models]
    epoch_x: np.ndarray  # [rows, width]
    epoch_labels: np.ndarray  # [rows] records
    counters: np.ndarray  # one record: models made, rows held in this epoch, and how many end it
    scales: np.ndarray  # [dense columns]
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
            epoch_x=np.zeros((self.epoch, 0)),
            epoch_labels=np.tile(new_record(label=0.0, weight=0.0), self.epoch),
            counters=new_record(made=0, held=0, due=1, median_residual=0.0),
            scales=np.zeros(0),
            window=np.zeros(WINDOW_SIZE),
        )

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        self.encoding = _fixed_encoding(layout)
        self.pool = self.pool._replace(
            slopes=enlarged(
                self.pool.slopes, (self.models, layout.outputs, 1 + self.encoding.width)
            ),
            epoch_x=enlarged(self.pool.epoch_x, (self.epoch, layout.width), np.nan),
            scales=enlarged(self.pool.scales, (self.encoding.width,)),
        )

    def run_steps(self, steps: OnlineSteps) -> None:
        start, rules = 0, (self.layout.classes > 0, self.step, self.delta)
        while start < len(steps.slots):
            start, has_ended = _advance(self.pool, self.encoding, rules, steps, start)
            if has_ended:
                self._add_model()

    def check(self) -> None:
        made, held, due = self.pool.counters[["made", "held", "due"]].item()
        require(made >= 0 and 0 <= held < due <= self.epoch, "the epoch's counts disagree")
        if self.layout.classes:
            require_within(
                self.pool.epoch_labels["label"][:held], 0, self.layout.classes, "a label"
            )
        check_windows(self.pool.window)

    def _add_model(self) -> None:
        pool, counters = self.pool, self.pool.counters[0]
        epoch, made = pool.epoch_labels[: counters["held"]], counters["made"] + 1
        labels, dense = epoch["label"][:, None], self.encoding.apply(pool.epoch_x[: len(epoch)])
        targets = labels == np.arange(self.layout.classes) if self.layout.classes else labels
        average = np.tensordot(pool.shares, pool.slopes, 1)
        residuals = targets - average[:, 0] - dense @ average[:, 1:].T
        correction = self._correction(dense, residuals, epoch["weight"])
        pool.slopes[(made - 1) % self.models] = average + correction
        pool.shares[:] = (np.arange(self.models) < made) / min(made, self.models)
        counters["made"], counters["median_residual"] = made, np.median(np.abs(residuals))
        # The first epochs are short, so that there is soon something to answer with.
        counters["held"], counters["due"] = 0, min(2 ** min(made, 32), self.epoch)

    def _correction(
        self, dense: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Ridge slopes for the residuals, fitted on scaled and filled columns, in raw units."""
        numbers = np.flatnonzero(self.encoding.rule == SCALED)
        gaps = dense[:, numbers + 1]
        means = dense[:, numbers].sum(axis=0) / np.maximum(len(dense) - gaps.sum(axis=0), 1)
        dense[:, numbers] += gaps * means
        scales = self.pool.scales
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
    pool: Pool, encoding: Encoding, rules: tuple[bool, float, float], steps: OnlineSteps, start: int
) -> tuple[int, bool]:
    """Returns the first step not done, and whether it stopped because the epoch has ended."""
    (classify, step, delta), counters = rules, pool.counters[0]
    dense, used = np.empty(len(encoding.source)), np.empty(len(encoding.source), np.int64)
    predictions, answer = np.empty(pool.slopes.shape[:2]), np.empty(pool.slopes.shape[1])
    for i in range(start, len(steps.slots)):
        slot, label = steps.slots[i], steps.labels[i]
        encode_row(encoding, steps.x[slot], dense)
        _predict(pool, dense, used, predictions, answer)
        if np.isnan(label):
            _serve(answer, classify, steps.answer[slot])
            continue
        total = 0.0
        for model in range(len(predictions)):
            pool.shares[model] *= math.exp(-step * _loss(pool, predictions[model], label, classify))
            total += pool.shares[model]
        for model in range(len(predictions)):
            pool.shares[model] /= total
        kept = pool.epoch_labels[counters.held]
        kept.label, kept.weight = label, step_weight(steps, i)
        for column in range(pool.epoch_x.shape[1]):
            pool.epoch_x[counters.held, column] = steps.x[slot, column]
        counters.held += 1
        if window_add(pool.window, _loss(pool, answer, label, classify), delta) > 0:
            pool.window.fill(0.0)
            return i + 1, True
        if counters.held == counters.due:
            return i + 1, True
    return len(steps.slots), False


@kernel(inner=True)
def _predict(
    pool: Pool, dense: np.ndarray, used: np.ndarray, predictions: np.ndarray, answer: np.ndarray
) -> None:
    count = 0
    for j in range(len(dense)):  # most indicators are zero
        used[count] = j
        count += dense[j] != 0
    answer.fill(0.0)
    for model in range(len(predictions)):
        for k in range(len(answer)):
            prediction = pool.slopes[model, k, 0]
            for j in used[:count]:
                prediction += pool.slopes[model, k, 1 + j] * dense[j]
            predictions[model, k] = prediction
            answer[k] += pool.shares[model] * prediction


@kernel(inner=True)
def _serve(answer: np.ndarray, classify: bool, served: np.ndarray) -> None:
    total = 0.0
    for k in range(len(answer)):
        served[k] = min(max(answer[k], LEAST_SHARE), 1.0) if classify else answer[k]
        total += served[k]
    for k in range(len(answer) if classify else 0):
        served[k] /= total


@kernel(inner=True)
def _loss(pool: Pool, prediction: np.ndarray, label: float, classify: bool) -> float:
    """Squared error, squeezed to lie from 0 to 1."""
    squares = 0.0
    for k in range(len(prediction)):
        squares += (prediction[k] - (1.0 * (k == label) if classify else label)) ** 2
    usual = 1.0 if classify else (HALF_LOSS_ERROR * pool.counters[0].median_residual) ** 2
    return 1 - usual / (squares + usual) if squares > 0 else 0.0
