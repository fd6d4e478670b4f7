"""ADD: drift when one autoencoder's batch error jumps, or rises past a threshold.

Jaworski, Rutkowski and Angelov, "Concept drift detection using autoencoders in data streams
processing", 2020.
"""

import math

import numpy as np

from driftline.core.network import Network
from driftline.detectors.base import DRIFT, STABLE
from driftline.detectors.multivariate.autoencoder import squared_errors, untrained
from driftline.detectors.multivariate.batches import Batched


class ADD(Batched):
    name, watches = "add", "features"
    uses_labels, drift_batches, reading_names = False, 1, ("batch_error_1",)
    saved = (*Batched.saved, "network", "mean", "deviation", "previous")
    resizable = (*Batched.resizable, "network")

    def reset(self) -> None:
        self.network = untrained()
        self.mean = self.deviation = self.previous = 0.0  # of batch errors
        super().reset()

    def networks(self) -> tuple[Network, ...]:
        return (self.network,)

    def learn(self, x: np.ndarray, y: np.ndarray | None) -> None:
        training, held = np.split(x, [self.split(len(x))])
        self.network = self.fit_network(training)
        errors = squared_errors(self.network, held)
        self.mean = self.previous = float(errors.mean())
        self.deviation = float(self.mean_deviation(errors))

    def batch_signal(self, errors: np.ndarray) -> int:
        error, margin = float(errors.mean()), self.k * self.deviation
        jump, self.previous = error - self.previous, error
        return DRIFT if jump > math.sqrt(2) * margin or error > self.mean + margin else STABLE
