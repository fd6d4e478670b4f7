"""AEDDM: an autoencoder per class. Drift when three batches in a row suit neither of them.

Ali and Mahmood, "A novel framework for concept drift detection using autoencoders for
classification problems in data streams", 2024.
"""

from typing import Literal

import numpy as np

from driftline.core.network import Network
from driftline.detectors.autoencoder import squared_errors, untrained
from driftline.detectors.base import DRIFT, STABLE, WARNING
from driftline.detectors.batches import Batched

INSTANCE, BATCH, COUNT = range(3)  # the columns of `thresholds`
_LEAST_PER_CLASS = 4  # rows, both to train on and for the thresholds


class AEDDM(Batched):
    """More than two classes count as the commonest and the rest; without labels there is one.

    The paper sets each autoencoder's thresholds on batches of its own class, which any batch of
    mixed classes may exceed. That is `calibration="class"`; the default uses batches as they come.
    """

    name, drift_batches = "aeddm", 3
    saved = (*Batched.saved, "first", "second", "thresholds", "exceeded")
    resizable = (*Batched.resizable, "first", "second")

    alpha: Literal["median", "max"] = "median"  # of the batches' counts, for the count threshold
    beta: Literal["and", "or"] = "and"  # joins the second layer's two comparisons
    calibration: Literal["mixed", "class"] = "mixed"

    def reset(self) -> None:
        self.first, self.second = untrained(), untrained()
        self.thresholds = np.zeros((2, 3))  # per layer
        self.exceeded = 0  # batches in a row
        super().reset()

    def networks(self) -> tuple[Network, ...]:
        return self.first, self.second

    def learn(self, x: np.ndarray, y: np.ndarray | None) -> None:
        is_held = np.arange(len(x)) >= self.split(len(x))
        layers = []
        for members in self._groups(y, is_held):
            network = self.fit_network(x[members & ~is_held])
            held = x[is_held & members] if self.calibration == "class" else x[is_held]
            layers.append((network, self.thresholds_for(squared_errors(network, held))))
        layers.sort(key=lambda layer: layer[1][BATCH])
        self.first, self.second = layers[0][0], layers[-1][0]
        self.thresholds, self.exceeded = np.array([layers[0][1], layers[-1][1]]), 0

    def _groups(self, y: np.ndarray | None, is_held: np.ndarray) -> list[np.ndarray]:
        if y is not None:
            is_commonest = y == np.bincount(y).argmax()
            parts = (~is_held, is_held) if self.calibration == "class" else (~is_held,)
            sizes = [np.bincount(is_commonest[part], minlength=2).min() for part in parts]
            if min(sizes) >= _LEAST_PER_CLASS:
                return [is_commonest, ~is_commonest]
        return [np.ones(len(is_held), bool)]

    def thresholds_for(self, errors: np.ndarray) -> tuple[float, float, float]:
        batches = self.in_batches(errors)
        instance = np.mean(batches.mean(axis=1) + self.k * batches.std(axis=1))
        counts = (batches > instance).sum(axis=1)
        count = np.median(counts) if self.alpha == "median" else counts.max()
        return instance, batches.mean() + self.k * self.mean_deviation(errors), count

    def judge_batch(self, errors: np.ndarray) -> int:
        is_high = errors.mean(axis=0) > self.thresholds[:, BATCH]
        is_many = (errors > self.thresholds[:, INSTANCE]).sum(axis=0) > self.thresholds[:, COUNT]
        join = all if self.beta == "and" else any
        if not (is_high[0] and is_many[0] and join((is_high[1], is_many[1]))):
            self.exceeded = 0
            return STABLE
        self.exceeded = (self.exceeded + 1) % self.drift_batches
        return WARNING if self.exceeded else DRIFT
