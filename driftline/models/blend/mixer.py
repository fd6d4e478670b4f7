"""Weighs the members' predictions, learning only from those made before the label was known.

The weights are tracked by an extended Kalman filter, whose full covariance copes with members
that mostly agree. Classes mix as log-probabilities; numbers by robust least squares.
"""

from typing import NamedTuple

import numpy as np

from driftline.core.arrays import small_median
from driftline.core.jit import kernel
from driftline.core.network import softmax
from driftline.core.state import Stateful, new_record
from driftline.features.history import LABEL_AGE
from driftline.models.blend.member import MemberSteps

# Tuned on the streams of docs/benchmarks.md.
INITIAL_VARIANCE = 0.01  # of each weight, and the level above which no process noise is added
PROCESS_NOISE = 6e-6  # for each label that comes at once
HALVING_DELAY, MAX_DELAY = 8, 160.0  # rows; chasing the weights that suited late labels is no use
SETTLING_LABELS, MAX_SETTLING = 3_000.0, 6.0  # the noise falls with the cube of these since a refit
MIN_CLASS_CURVATURE = 1 / 8  # times the squared miss; a confident mistake has almost none
CLIP_MADS = 3.0  # how far a predicted number may lie from the median, in median deviations
ERROR_SPAN = 300  # labels in the running mean of the absolute error
MIN_ERROR, MAX_ERROR = 1 / 4, 30  # times that mean: for the curvature, and for the mean itself


class KalmanState(NamedTuple):
    weights: np.ndarray  # [active predictions]
    covariance: np.ndarray
    counters: np.ndarray  # one record


class MixerWorkspace(NamedTuple):
    active: np.ndarray  # the places of the predictions that are mixed
    direction: np.ndarray  # [active predictions] in which the weights would have done better
    gain: np.ndarray  # [active predictions]


class Mixer(Stateful):
    saved = ("kalman",)

    def __init__(self, active: np.ndarray, weights: np.ndarray) -> None:
        covariance = np.eye(len(active)) * INITIAL_VARIANCE
        counters = new_record(mean_error=0.0, errors=0, refitted_at=0)
        self.kalman = KalmanState(weights / weights.sum(), covariance, counters)
        self._work = MixerWorkspace(active, np.zeros(len(active)), np.zeros(len(active)))

    def note_refit(self, labels: int) -> None:
        """A member has been refitted, so the weights must be ready to move."""
        self.kalman.counters["refitted_at"] = labels

    def run(self, steps: MemberSteps, answers: np.ndarray, origin: float = 0.0) -> None:
        if steps.classify:
            _mix_classes(self.kalman, self._work, steps, answers)
        else:
            _mix_numbers(self.kalman, self._work, steps, answers, origin)


@kernel
def _mix_classes(
    kalman: KalmanState, work: MixerWorkspace, steps: MemberSteps, answers: np.ndarray
) -> None:
    predictions, active, mixed = steps.predictions, work.active, np.empty(answers.shape[1])
    for i in range(len(steps.slots)):
        label, slot, classes = steps.labels[i], steps.slots[i], len(mixed)
        while classes and np.isnan(predictions[slot, 0, classes - 1]):  # these came after the row
            classes -= 1
        if label >= classes:
            continue
        for k in range(len(mixed)):
            score = 0.0
            for v in range(len(active)):
                score += kalman.weights[v] * predictions[slot, active[v], k]
            mixed[k] = score if k < classes else -np.inf
        softmax(mixed)
        if np.isnan(label):
            for k in range(len(mixed)):
                answers[slot, k] = mixed[k]
            continue
        # Learn as if there were two classes: the label, and all the others.
        miss = 1 - mixed[int(label)]
        if miss > 1e-6:
            mixed[int(label)] = -miss
            for v in range(len(active)):
                margin = 0.0
                for k in range(classes):
                    margin -= mixed[k] * predictions[slot, active[v], k]
                work.direction[v] = margin / miss
            _update(kalman, work, miss, miss * max(1 - miss, miss * MIN_CLASS_CURVATURE), steps, i)


@kernel(lean=True)
def _mix_numbers(
    kalman: KalmanState,
    work: MixerWorkspace,
    steps: MemberSteps,
    answers: np.ndarray,
    origin: float,
) -> None:
    counters, (active, direction, sizes) = kalman.counters[0], work
    for i in range(len(steps.slots)):
        label, slot = steps.labels[i], steps.slots[i]
        for v in range(len(active)):
            direction[v] = steps.predictions[slot, active[v], 0]
        answer = small_median(direction)
        for v in range(len(active)):
            direction[v] -= answer
            sizes[v] = abs(direction[v])
        limit = CLIP_MADS * small_median(sizes)
        for v in range(len(active)):
            direction[v] = min(max(direction[v], -limit), limit)
            answer += kalman.weights[v] * direction[v]
        error, usual = label - answer, counters.mean_error
        if np.isnan(label):
            answers[slot, 0] = origin + answer
        elif abs(error) > 1e-60:
            counters.errors += 1
            size = min(abs(error), MAX_ERROR * usual) if usual else abs(error)
            counters.mean_error = usual = usual + (size - usual) / min(counters.errors, ERROR_SPAN)
            curvature = 1 / (usual * max(abs(error), MIN_ERROR * usual))
            _update(kalman, work, error * curvature, curvature, steps, i)


@kernel(inner=True)
def _update(
    kalman: KalmanState,
    work: MixerWorkspace,
    slope: float,
    curvature: float,
    steps: MemberSteps,
    i: int,
) -> None:
    (weights, covariance, counters), (_, direction, gain) = kalman, work
    kalman_step(weights, covariance, direction, gain, slope, curvature)
    label_delay = min(max(np.float64(steps.x[i, LABEL_AGE]), 0.0), MAX_DELAY)
    settling = (steps.known[i] - counters[0].refitted_at) / SETTLING_LABELS
    process_noise = PROCESS_NOISE / (1 + label_delay / HALVING_DELAY)
    process_noise /= min(max(settling, 1.0), MAX_SETTLING) ** 3
    for u in range(len(gain)):
        if covariance[u, u] < INITIAL_VARIANCE:
            covariance[u, u] += process_noise


@kernel(inner=True)
def kalman_step(
    weights: np.ndarray,
    covariance: np.ndarray,
    direction: np.ndarray,
    gain: np.ndarray,
    slope: float,
    curvature: float,
) -> None:
    """For a loss with this slope and curvature along the direction. `gain` is room to work in."""
    for v in range(len(gain)):
        gain[v] = 0
    for u in range(len(gain)):
        along = direction[u]
        for v in range(len(gain)):
            gain[v] += covariance[u, v] * along
    variance = 0.0
    for v in range(len(gain)):
        variance += gain[v] * direction[v]
    shrink = 1 / (1 + curvature * max(variance, 0.0))
    for u in range(len(gain)):
        own = gain[u]
        weights[u] += own * slope * shrink
        for v in range(len(gain)):
            covariance[u, v] -= own * gain[v] * (curvature * shrink)
