"""Weighs the members' votes, learning only from votes cast before their labels were known.

The weights are tracked by an extended Kalman filter, whose full covariance copes with members
that mostly agree. Classes mix as log-probabilities; numbers by robust least squares.
"""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.state import Stateful
from driftline.models.blend.member import Index, Steps
from driftline.models.scores import softmax

T = dict(doubt=0.02, drift=2e-6, rdoubt=0.05, rdrift=1e-6, guard=0.25, huber=0.3)


class Knobs(NamedTuple):
    drift: float
    guard: float
    huber: float


class Belief(NamedTuple):
    weights: np.ndarray  # [votes]
    covariance: np.ndarray  # [votes, votes]
    miss: np.ndarray  # for numbers: the running mean of the absolute error


class Mixer(Stateful):
    saved = ("belief",)

    def __init__(self, weights: np.ndarray, classify: bool) -> None:
        doubt = T["doubt" if classify else "rdoubt"]
        self.belief = Belief(weights, np.eye(len(weights)) * doubt, np.zeros(2))

    def run(self, steps: Steps, answers: np.ndarray) -> None:
        k = Knobs(T["drift" if steps.classify else "rdrift"], T["guard"], T["huber"])
        (_mix_classes if steps.classify else _mix_numbers)(self.belief, steps, answers, k)


@kernel
def _mix_classes(belief: Belief, steps: Steps, answers: np.ndarray, knobs: Knobs) -> None:
    weights, covariance, _ = belief
    memo, votes = steps.memo, len(weights)
    chances = np.empty(memo.shape[2])
    direction, gain = np.empty(votes), np.empty(votes)
    for i in range(len(steps.slots)):
        label, slot = steps.labels[i], Index(steps.slots[i])
        classes = len(chances)
        while classes and np.isnan(memo[slot, 0, classes - 1]):  # these came after the vote
            classes -= 1
        if label >= classes:
            continue
        for k in range(Index(classes)):
            score = 0.0
            for v in range(Index(votes)):
                score += weights[v] * memo[slot, v, k]
            chances[k] = score
        softmax(chances[:classes])
        if np.isnan(label):
            for k in range(classes):
                answers[slot, k] = chances[k]
            continue
        # Learn as if there were two classes: the label, and all the others.
        truth = int(label)
        miss = 1 - chances[truth]
        if not miss > 1e-6:
            continue
        chances[truth] = -miss
        for v in range(Index(votes)):
            lead = 0.0
            for k in range(Index(classes)):
                lead -= chances[k] * memo[slot, v, k]
            direction[v] = lead / miss
        curve = miss * max(1 - miss, knobs.guard * miss)
        _correct(weights, covariance, direction, gain, miss, curve, knobs.drift)


@kernel
def _mix_numbers(belief: Belief, steps: Steps, answers: np.ndarray, knobs: Knobs) -> None:
    weights, covariance, miss = belief
    memo, votes = steps.memo, len(weights)
    direction, gain = np.empty(votes), np.empty(votes)
    for i in range(len(steps.slots)):
        label, slot = steps.labels[i], steps.slots[i]
        middle = 0.0
        for v in range(votes):
            middle += memo[slot, v, 0] / votes
        answer = middle
        for v in range(votes):
            direction[v] = memo[slot, v, 0] - middle
            answer += weights[v] * direction[v]
        error = label - answer
        if np.isnan(label):
            answers[slot, 0] = answer
        elif abs(error) > 0:
            miss[1] += 1
            miss[0] += (abs(error) - miss[0]) / min(miss[1], 300)
            curve = 1 / (miss[0] * max(abs(error), knobs.huber * miss[0]))
            _correct(weights, covariance, direction, gain, error * curve, curve, knobs.drift)


@kernel
def _correct(
    weights: np.ndarray,
    covariance: np.ndarray,
    direction: np.ndarray,
    gain: np.ndarray,
    slope: float,
    curve: float,
    drift: float,
) -> None:
    """One step of the filter, for a loss with this slope and curvature along `direction`."""
    votes = Index(len(weights))
    for v in range(votes):
        gain[v] = 0
    for u in range(votes):
        for v in range(votes):
            gain[v] += covariance[u, v] * direction[u]
    doubt = 0.0
    for v in range(votes):
        doubt += gain[v] * direction[v]
    shrink = 1 / (1 + curve * max(doubt, 0.0))
    for u in range(votes):
        weights[u] += gain[u] * slope * shrink
        for v in range(votes):
            covariance[u, v] -= gain[u] * gain[v] * (curve * shrink)
        if covariance[u, u] < 0.05:
            covariance[u, u] += drift
