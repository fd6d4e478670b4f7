"""AEDDM: an autoencoder per class. Drift when three batches in a row suit neither of them.

Ali and Mahmood, "A novel framework for concept drift detection using autoencoders for
classification problems in data streams", 2024.
"""

from typing import Literal

import numpy as np

from driftline.core.network import Network
from driftline.detectors.base import DRIFT, STABLE, WARNING
from driftline.detectors.multivariate.autoencoder import squared_errors, untrained
from driftline.detectors.multivariate.batches import Batched

# For a row's error, for a batch's mean error, and for how many of its rows exceed the first.
_THRESHOLDS = np.dtype([("row", float), ("batch", float), ("count", float)])
_LEAST_USUAL = 1e-9
_LEAST_PER_CLASS = 4  # rows, both to train on and for the thresholds


class AEDDM(Batched):
    """More than two classes count as the commonest and the rest; without labels there is one.

    The paper passes whole batches through one autoencoder and then the other, so a batch of mixed
    classes may suit neither. That is `routing="batch"`. By default each row counts with the
    autoencoder that suits it best, and one set of thresholds applies to the batch.
    """

    name, watches = "aeddm", "features"
    drift_batches, reading_names = 3, ("batch_error_1", "batch_error_2")
    saved = (*Batched.saved, "first", "second", "usual", "thresholds", "exceeded")
    resizable = (*Batched.resizable, "first", "second")

    alpha: Literal["median", "max"] = "median"  # of the batches' counts, for the count threshold
    beta: Literal["and", "or"] = "and"  # joins the last layer's two comparisons
    routing: Literal["row", "batch"] = "row"

    def reset(self) -> None:
        self.first, self.second = untrained(), untrained()
        self.usual = np.ones(2)  # each one's mean error on its own class
        self.thresholds = np.zeros(2, _THRESHOLDS)  # per layer
        self.exceeded = 0  # batches in a row
        super().reset()

    def networks(self) -> tuple[Network, ...]:
        return self.first, self.second

    def errors(self, x: np.ndarray) -> np.ndarray:
        errors = super().errors(x)
        if self.routing == "row":
            errors[:] = (errors / self.usual).min(axis=1, keepdims=True)
        return errors

    def learn(self, x: np.ndarray, y: np.ndarray | None) -> None:
        is_held = np.arange(len(x)) >= self.split(len(x))
        layers = []
        for members in _groups(y, is_held):
            network = self.fit_network(x[members & ~is_held])
            errors = squared_errors(network, x[members & is_held])
            layers.append((network, max(errors.mean(), _LEAST_USUAL), self.thresholds_for(errors)))
        layers.sort(key=lambda layer: layer[2]["batch"])
        self.first, self.second = layers[0][0], layers[-1][0]
        _, usual, thresholds = zip(layers[0], layers[-1], strict=True)
        self.usual, self.thresholds, self.exceeded = np.array(usual), np.array(thresholds), 0
        if self.routing == "row":
            self.thresholds[:] = self.thresholds_for(self.errors(x[is_held])[:, 0])

    def thresholds_for(self, errors: np.ndarray) -> np.ndarray:
        batches = self.in_batches(errors)
        instance = np.mean(batches.mean(axis=1) + self.k * batches.std(axis=1))
        counts = (batches > instance).sum(axis=1)
        count = np.median(counts) if self.alpha == "median" else counts.max()
        batch = batches.mean() + self.k * self.mean_deviation(errors)
        return np.array((instance, batch, count), _THRESHOLDS)

    def batch_signal(self, errors: np.ndarray) -> int:
        is_high = errors.mean(axis=0) > self.thresholds["batch"]
        is_many = (errors > self.thresholds["row"]).sum(axis=0) > self.thresholds["count"]
        join = all if self.beta == "and" else any
        passes_first = self.routing == "row" or (is_high[0] and is_many[0])
        if not (passes_first and join((is_high[1], is_many[1]))):
            self.exceeded = 0
            return STABLE
        self.exceeded = (self.exceeded + 1) % self.drift_batches
        return WARNING if self.exceeded else DRIFT


def _groups(y: np.ndarray | None, is_held: np.ndarray) -> list[np.ndarray]:
    if y is not None:
        is_commonest = y == np.bincount(y).argmax()
        if np.bincount(2 * is_held + is_commonest, minlength=4).min() >= _LEAST_PER_CLASS:
            return [is_commonest, ~is_commonest]
    return [np.ones(len(is_held), bool)]
