"""Holds a backtest's labels back until they are due."""

import numpy as np

from driftline.core.errors import DataError
from driftline.core.spans import Span
from driftline.pipeline.steps import Steps, interleave


class LabelDelay:
    """A label is given right after the first row that lies `delay` or more past its own."""

    def __init__(self, delay: Span) -> None:
        self._delay = delay
        self._clock = -np.inf
        self._rows, self._labels, self._due = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)

    def steps(self, first_row: int, time: np.ndarray, labels: np.ndarray) -> Steps:
        """The steps for the next rows. A NaN label is never given."""
        numbers = np.arange(first_row, first_row + len(labels))
        clock = numbers.astype(np.float64)
        if self._delay.timed:
            clock = np.fmax.accumulate(np.append(self._clock, time))[1:]
            self._clock = clock[-1]
            if np.isinf(self._clock):
                raise DataError("the label delay is a duration, but the rows have no time")
        known = ~np.isnan(labels)
        rows = np.append(self._rows, numbers[known])
        labels = np.append(self._labels, labels[known])
        due = np.append(self._due, clock[known] + self._delay.amount)
        after = np.maximum(np.searchsorted(clock, due), rows - first_row) + 1
        given = np.searchsorted(after, len(numbers), side="right")
        self._rows, self._labels, self._due = rows[given:], labels[given:], due[given:]
        return interleave(len(numbers), rows[:given], labels[:given], after[:given])

    def rest(self) -> Steps:
        """The labels that are still held when the rows end."""
        steps = Steps(self._rows, self._labels)
        self._rows, self._labels, self._due = self._rows[:0], self._labels[:0], self._due[:0]
        return steps
