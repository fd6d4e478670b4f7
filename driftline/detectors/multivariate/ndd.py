"""N-DD: ADWIN on the neutrosophic entropy of rows, given the class predicted for each.

Journal of Harbin Institute of Technology (New Series), doi:10.11916/j.issn.1005-9113.2024032.
It needs no labels to detect, and so cannot see a change in the labels alone.
"""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from driftline.core.errors import DataError
from driftline.core.neutrosophic import Centres, entropy, fit_centres, nearest_class
from driftline.core.settings import Probability
from driftline.core.state import require
from driftline.detectors.base import Alarm, Times
from driftline.detectors.multivariate.trained import LEAST_TRAINING, Trained, TrainingSize
from driftline.detectors.univariate.adwin import Adwin

_CLUSTERING_ROUNDS = 10  # chosen by hand


class NDD(Trained):
    """Two clusters stand in for absent labels, and the nearest centre for absent predictions."""

    name, watches, scaling = "ndd", "features", "zscore"
    reading_names = ("entropy",)
    saved = (*Trained.saved, "centres", "classes", "adwin")
    resizable = (*Trained.resizable, "centres")

    delta: Probability = 0.002
    training_size: TrainingSize = 200
    request_size: Annotated[int, Meta(ge=1, le=4_096)] = 500  # labels that the engine asks for

    def least_rows(self) -> int:
        return LEAST_TRAINING

    def reset(self) -> None:
        super().reset()
        self.centres = Centres(np.empty((0, 0)), np.empty((0, 0)))
        self.classes: list[Any] = []  # the labels that it was trained on, in sorted order
        self.adwin = Adwin(delta=self.delta)
        self._predicted: np.ndarray | None = None

    def labels_wanted(self) -> int:
        return self.request_size

    def observe(
        self, values: np.ndarray, times: Times, predicted: np.ndarray | None = None
    ) -> np.ndarray:
        return self.update_predicted(values, predicted)

    def update_predicted(self, rows: Any, predicted: Any) -> np.ndarray:
        """`update_many`, with the label that the model gave each row."""
        rows = self.read(rows)
        if len(predicted) != len(rows):
            raise DataError(f"ndd got {len(rows):,} rows but {len(predicted):,} predictions")
        self._predicted = np.asarray(predicted)
        try:
            return self.update_many(rows)
        finally:
            self._predicted = None

    def train(self, rows: Any, labels: Any = None) -> "NDD":
        super().train(rows, labels)
        self.classes = [] if labels is None else np.unique(np.asarray(labels)).tolist()
        return self

    def learn(self, x: np.ndarray, y: np.ndarray | None) -> None:
        codes = _two_clusters(x) if y is None else y
        self.centres, self.classes = fit_centres(x, codes, int(codes.max()) + 1), []
        self.adwin.reset()

    def entropies(self, x: np.ndarray, predicted: np.ndarray | None) -> np.ndarray:
        """For encoded rows."""
        codes = nearest_class(self.centres, x)
        if predicted is not None and self.classes:
            matches = predicted[:, None] == np.array(self.classes)
            codes = np.where(matches.any(axis=1), matches.argmax(axis=1), codes)
        return entropy(self.centres, x, codes)

    def take(self, x: np.ndarray, positions: np.ndarray, signals: np.ndarray) -> Alarm | None:
        values = self.entropies(x, None if self._predicted is None else self._predicted[positions])
        alarm = self.adwin.until_alarm(values, signals)
        self.measured = [values[alarm.position if alarm else -1]]
        return alarm

    def check(self) -> None:
        super().check()
        means, radii = self.centres
        fits = means.shape[1] == self.encoding.width and radii.shape == (len(means),) * 2
        is_whole = len(self.classes) < len(means) or not self.is_trained
        require(fits and is_whole, "ndd's centres have the wrong shape")


def _two_clusters(x: np.ndarray) -> np.ndarray:
    """Lloyd's k-means, from a cut across the direction of the row farthest from the mean."""
    x = x - x.mean(axis=0)
    codes = (x @ x[np.vecdot(x, x).argmax()] > 0).astype(np.int64)
    for _ in range(_CLUSTERING_ROUNDS):
        codes = nearest_class(fit_centres(x, codes, 2), x)
    return codes
