"""What ADD and AEDDM share: autoencoders whose errors are tested a batch at a time."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from driftline.core.network import Network, Schedule, check_network
from driftline.core.settings import Count, Positive
from driftline.core.state import require
from driftline.detectors.base import DRIFT, Alarm
from driftline.detectors.multivariate.autoencoder import (
    default_layers,
    fit_autoencoder,
    squared_errors,
)
from driftline.detectors.multivariate.trained import Trained

_LEAST_DEVIATION = 1e-9  # rounding must not raise an alarm on rows that never change


class Batched(Trained):
    saved: ClassVar[tuple[str, ...]] = (*Trained.saved, "pending")
    resizable: ClassVar[tuple[str, ...]] = (*Trained.resizable, "pending")
    scaling = "minmax"
    drift_batches: ClassVar[int]  # a drift is dated this many batches back, its own included

    batch_size: Annotated[int, Meta(ge=2, le=100_000)] = 32
    k: Positive = 3.0  # deviations above the mean at which a threshold lies
    layers: list[Annotated[int, Meta(ge=1, le=1_000)]] | None = None  # hidden widths
    epochs: Count = 100

    def networks(self) -> tuple[Network, ...]:
        raise NotImplementedError

    def batch_signal(self, errors: np.ndarray) -> int:
        """The signal for [batch_size, networks] of errors."""
        raise NotImplementedError

    def reset(self) -> None:
        super().reset()
        self.pending = np.empty((0, len(self.networks())))  # the errors of an unfinished batch

    def fit_network(self, x: np.ndarray) -> Network:
        self.pending = self.pending[:0]
        layers = self.layers or default_layers(x.shape[1])
        return fit_autoencoder(x, layers, Schedule(self.epochs), self.seed)

    def split(self, rows: int) -> int:
        """Seven parts of the rows train, and two set the thresholds."""
        return rows * 7 // 9

    def in_batches(self, errors: np.ndarray) -> np.ndarray:
        """Whole batches, or a single short one."""
        size = min(self.batch_size, len(errors))
        return errors[: len(errors) // size * size].reshape(-1, size)

    def mean_deviation(self, errors: np.ndarray) -> float:
        """Of a batch's mean error. Few batches can understate it; independent rows set a floor."""
        independent = errors.std() / np.sqrt(self.batch_size)
        return max(self.in_batches(errors).mean(axis=1).std(), independent, _LEAST_DEVIATION)

    def errors(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack([squared_errors(network, x) for network in self.networks()])

    def take(self, x: np.ndarray, positions: np.ndarray, signals: np.ndarray) -> Alarm | None:
        size, waiting = self.batch_size, len(self.pending)
        errors = np.vstack([self.pending, self.errors(x)])
        for end in range(size, len(errors) + 1, size):
            batch = errors[end - size : end]
            signals[end - waiting - 1] = signal = self.batch_signal(batch)
            if end == len(errors):
                self.measured = batch.mean(axis=0)
            if signal == DRIFT:
                self.pending = self.pending[:0]
                return Alarm(end - waiting - 1, self.drift_batches * size - 1)
        self.pending = errors[len(errors) // size * size :].copy()
        return None

    def check(self) -> None:
        super().check()
        rows, columns = self.pending.shape
        require(rows < self.batch_size and columns == len(self.networks()), "a batch is misshapen")
        for network in self.networks():
            check_network(network, self.encoding.width, self.encoding.width)
