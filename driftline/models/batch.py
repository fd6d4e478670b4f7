"""A model that learns only when it is fitted."""

import numpy as np

from driftline.core.state import require
from driftline.models.base import Model, Training

# Chosen by hand.
ROWS_AT_ONCE = 4_096
ABSENT = -30.0  # the score of a class that the training rows did not hold


class BatchModel(Model):
    """Gives each class a share of one imagined row, so that none is called impossible."""

    takes_histories = True

    def train(self, training: Training) -> None:
        raise NotImplementedError

    def answer(self, x: np.ndarray, answers: np.ndarray) -> None:
        """Fill in `answers`, which start as zeros."""
        raise NotImplementedError

    def reset(self) -> None:
        super().reset()
        self.training_rows = 0

    def fit(self, training: Training) -> None:
        self.training_rows = training.rows.size
        self.train(training)

    def predict(self, x: np.ndarray) -> np.ndarray:
        answers = np.zeros((len(x), self.layout.outputs))
        for start in range(0, len(x), ROWS_AT_ONCE):
            self.answer(x[start : start + ROWS_AT_ONCE], answers[start : start + ROWS_AT_ONCE])
        if self.layout.classes:
            answers += (1 / self.layout.classes - answers) / (self.training_rows + 1)
        return answers

    def check(self) -> None:
        require(self.training_rows >= 0, "the count of training rows is negative")
