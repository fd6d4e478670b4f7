"""Weighs the members' votes, learning only from votes cast before their labels were known.

The weights are tracked by an extended Kalman filter, whose full covariance copes with members
that mostly agree. Classes mix as log-probabilities; numbers by robust least squares.
"""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import Stateful
from driftline.models.blend.inputs import AGE
from driftline.models.blend.member import Steps
from driftline.models.scores import softmax

DOUBT = 0.01  # the variance of each weight at the start
WANDER = 6e-6  # by which it grows with each prompt label
CALM = 3_000.0  # labels without a refit, after which the weights begin to settle
LEASH = 3.0  # how far a vote on a number may stray from the median, in median deviations


class Belief(NamedTuple):
    weights: np.ndarray  # [votes heard]
    covariance: np.ndarray
    miss: np.ndarray  # for numbers: the running mean of the absolute error, and of how many
    stirred: np.ndarray  # the count of labels at the last refit


class Room(NamedTuple):
    heard: np.ndarray  # the votes' rows in the memo
    direction: np.ndarray  # [votes heard] in which the weights would have done better
    gain: np.ndarray  # [votes heard]


class Mixer(Stateful):
    saved = ("belief",)

    def __init__(self, heard: np.ndarray, weights: np.ndarray) -> None:
        self.belief = Belief(
            weights / weights.sum(), np.eye(len(heard)) * DOUBT, np.zeros(2), np.zeros(1)
        )
        self._room = Room(heard, np.zeros(len(heard)), np.zeros(len(heard)))

    def stir(self, labels: int) -> None:
        """A member has been refitted, so the weights must be ready to move."""
        self.belief.stirred[0] = labels

    def run(self, steps: Steps, answers: np.ndarray, origin: float = 0.0) -> None:
        if steps.classify:
            _mix_classes(self.belief, self._room, steps, answers)
        else:
            _mix_numbers(self.belief, self._room, steps, answers, origin)


@kernel
def _mix_classes(belief: Belief, room: Room, steps: Steps, answers: np.ndarray) -> None:
    memo, heard, chances = steps.memo, room.heard, np.empty(steps.memo.shape[2])
    for i in range(len(steps.slots)):
        label, slot, classes = steps.labels[i], steps.slots[i], len(chances)
        while classes and np.isnan(memo[slot, 0, classes - 1]):  # these came after the vote
            classes -= 1
        if label >= classes:
            continue
        for k in range(len(chances)):
            score = 0.0
            for v in range(len(heard)):
                score += belief.weights[v] * memo[slot, heard[v], k]
            chances[k] = score if k < classes else -np.inf
        softmax(chances)
        if np.isnan(label):
            for k in range(len(chances)):
                answers[slot, k] = chances[k]
            continue
        # Learn as if there were two classes: the label, and all the others.
        miss = 1 - chances[int(label)]
        if miss > 1e-6:
            chances[int(label)] = -miss
            for v in range(len(heard)):
                lead = 0.0
                for k in range(classes):
                    lead -= chances[k] * memo[slot, heard[v], k]
                room.direction[v] = lead / miss
            # A confident mistake has almost no curvature, and would throw the weights far.
            _correct(belief, room, miss, miss * max(1 - miss, miss / 8), steps, i)


@kernel(lean=True)
def _mix_numbers(
    belief: Belief, room: Room, steps: Steps, answers: np.ndarray, origin: float
) -> None:
    (weights, _, miss, _), (heard, direction, spare) = belief, room
    for i in range(len(steps.slots)):
        label, slot = steps.labels[i], steps.slots[i]
        for v in range(len(heard)):
            direction[v] = steps.memo[slot, heard[v], 0]
        answer = _median(direction)
        for v in range(len(heard)):
            direction[v] -= answer
            spare[v] = abs(direction[v])
        leash = LEASH * _median(spare)
        for v in range(len(heard)):
            direction[v] = min(max(direction[v], -leash), leash)
            answer += weights[v] * direction[v]
        error = label - answer
        if np.isnan(label):
            answers[slot, 0] = origin + answer
        elif abs(error) > 1e-60:
            miss[1] += 1
            size = min(abs(error), 30 * miss[0]) if miss[0] else abs(error)
            miss[0] += (size - miss[0]) / min(miss[1], 300.0)
            curve = 1 / (miss[0] * max(abs(error), miss[0] / 4))
            _correct(belief, room, error * curve, curve, steps, i)


@kernel(inner=True)
def _median(values: np.ndarray) -> float:
    """The greatest value with at most half of the others below it; NaN if all are."""
    median = np.nan
    for v in range(len(values)):
        lower = 0
        for u in range(len(values)):
            lower += values[u] < values[v]
        if 2 * lower <= len(values) and not values[v] <= median:
            median = values[v]
    return median


@kernel(inner=True)
def _correct(belief: Belief, room: Room, slope: float, curve: float, steps: Steps, i: int) -> None:
    """One step of the filter, for a loss with this slope and curvature along the direction."""
    (weights, covariance, _, stirred), (_, direction, gain) = belief, room
    for v in range(len(gain)):
        gain[v] = 0
    for u in range(len(gain)):
        for v in range(len(gain)):
            gain[v] += covariance[u, v] * direction[u]
    doubt = 0.0
    for v in range(len(gain)):
        doubt += gain[v] * direction[v]
    shrink = 1 / (1 + curve * max(doubt, 0.0))
    # The later labels come, the less use it is to chase the weights that suited them.
    wander = WANDER / (1 + min(max(np.float64(steps.x[i, AGE]), 0.0), 160.0) / 8)
    wander /= min(max((steps.known[i] - stirred[0]) / CALM, 1.0), 6.0) ** 3
    for u in range(len(gain)):
        weights[u] += gain[u] * slope * shrink
        for v in range(len(gain)):
            covariance[u, v] -= gain[u] * gain[v] * (curve * shrink)
        if covariance[u, u] < DOUBT:
            covariance[u, u] += wander
