"""The weight generator: a linear score of each period's features, through a bounded link."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from driftline.policies.ddgda.proxy import Loss, Proxy
from driftline.policies.ddgda.similarity import SUMMARIES

LinkName = Literal["tanh", "clamp", "sigmoid", "exp"]

# Chosen by hand, with the three public series of docs/policies.md in view.
RATE = 0.1
SUMMARY_DECAY, LAG_DECAY = 0.5, 20.0
MAX_SCORE = 30.0


class Link(NamedTuple):
    name: LinkName
    clip: float  # tanh and clamp keep a weight between 1 / clip and clip

    def __call__(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights, and their derivatives."""
        limit = np.log(self.clip) if self.name in ("tanh", "clamp") else MAX_SCORE
        if self.name == "tanh":
            squashed = np.tanh(scores / limit)
            weights = np.exp(limit * squashed)
            return weights, weights * (1 - squashed**2)
        weights = np.exp(np.clip(scores, -limit, limit))
        slopes = weights * (abs(scores) < limit)
        if self.name == "sigmoid":
            return weights / (1 + weights), slopes / (1 + weights) ** 2
        return weights, slopes


class Tasks:
    """For each task, the features of the periods that it may weigh, newest first."""

    def __init__(self, features: np.ndarray, ends: np.ndarray, count: np.ndarray) -> None:
        periods = ends[:, None] - np.arange(features.shape[1])
        self.usable = (periods >= 0) & (count[np.maximum(periods, 0)] > 0)
        self.places = np.nonzero(self.usable)[0], periods[self.usable]
        self.shape = len(ends), len(count)
        usable = self.usable[:, :, None]
        mean = (usable * features).sum(axis=1, keepdims=True) / usable.sum(axis=1, keepdims=True)
        self.features = features - mean

    def spread(self, by_age: np.ndarray) -> np.ndarray:
        """From [tasks, span] to [tasks, periods]."""
        weights = np.zeros(self.shape)
        weights[self.places] = by_age[self.usable]
        return weights


def task_gradients(
    link: Link, tasks: Tasks, proxy: Proxy, loss: Loss, coefficients: np.ndarray
) -> np.ndarray:
    """[tasks, features]: the derivative of each task's loss with respect to the coefficients."""
    weights, slopes = link(tasks.features @ coefficients)
    by_score = np.zeros_like(weights)
    by_score[tasks.usable] = proxy.gradient(tasks.spread(weights), loss)[tasks.places]
    return ((by_score * slopes)[:, None, :] @ tasks.features)[:, 0]


def train(
    coefficients: np.ndarray,
    gradients_at: Callable[[np.ndarray], np.ndarray],
    importance: np.ndarray,
    steps: int,
) -> np.ndarray:
    """Go on from `coefficients`. Each task counts as much as its `importance`, at most 1.

    A step is the tasks' mean gradient over its root mean square, so it is long only where they
    agree. Against it stands a decay that weakens as tasks accumulate. Neither depends on the scale
    of the loss, which differs a hundredfold between a demand series and a stock panel.
    """
    decay = np.where(np.arange(len(coefficients)) < SUMMARIES, SUMMARY_DECAY, LAG_DECAY)
    decay, shares = decay / np.sqrt(importance.sum()), importance / importance.sum()
    for _ in range(steps):
        gradients = gradients_at(coefficients)
        size = np.sqrt(shares @ gradients**2)
        agreement = shares @ gradients / np.where(size > 0, size, 1)
        coefficients = (coefficients - RATE * agreement) / (1 + RATE * decay)
    return coefficients
