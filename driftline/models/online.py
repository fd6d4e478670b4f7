"""A model that answers and learns in one kernel, step by step."""

from typing import NamedTuple

import numpy as np

from driftline.core.jit import kernel
from driftline.core.rows import Rows
from driftline.models.base import Model, Training

_UNWEIGHTED = np.zeros(0)


class OnlineSteps(NamedTuple):
    """The arguments of `Model.run`, as a kernel takes them."""

    x: np.ndarray
    answer: np.ndarray
    slots: np.ndarray
    labels: np.ndarray
    weights: np.ndarray  # per step; empty if all are 1


@kernel(inner=True)
def step_weight(steps: OnlineSteps, i: int) -> float:
    return steps.weights[i] if len(steps.weights) else 1.0


class OnlineModel(Model):
    online = takes_histories = extrapolates = True
    needs_fit = False

    def run_steps(self, steps: OnlineSteps) -> None:
        raise NotImplementedError

    def fit(self, training: Training) -> None:
        rows = training.rows
        self.run_steps(
            OnlineSteps(rows.x, rows.answer, np.arange(rows.size), rows.y, training.weights)
        )

    def predict(self, x: np.ndarray) -> np.ndarray:
        answer = np.empty((len(x), self.layout.outputs))
        self.run_steps(
            OnlineSteps(x, answer, np.arange(len(x)), np.full(len(x), np.nan), _UNWEIGHTED)
        )
        return answer

    def run(self, rows: Rows, slots: np.ndarray, labels: np.ndarray) -> None:
        self.run_steps(OnlineSteps(rows.x, rows.answer, slots, labels, _UNWEIGHTED))
