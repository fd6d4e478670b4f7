"""From probabilities to a class: the one with the highest probability times its preference."""

import numpy as np

from driftline.core.state import Stateful
from driftline.pipeline.options import Options
from driftline.pipeline.stores import Window


class Decision(Stateful):
    saved = ("preference",)

    def __init__(self, options: Options) -> None:
        self._metric, self._threshold = options.metric, options.threshold
        self.preference = np.ones(1)

    def grow(self, outputs: int, positive: int | None) -> None:
        """Called when a class appears, and before `restore`."""
        self.preference = np.ones(outputs)
        if self._threshold is not None and positive is not None:
            # A probability equal to the threshold is not above it.
            self.preference[positive] = (1 - self._threshold) / self._threshold * (1 - 1e-12)

    def tune(self, window: Window, labels: int) -> None:
        """Called at each checkpoint, with the count of labels so far."""
