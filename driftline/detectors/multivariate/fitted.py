"""Window detectors that first fit a model, and compare how well it suits older and newer rows."""

from typing import Any, ClassVar

import numpy as np

from driftline.core.errors import DataError
from driftline.detectors.multivariate.feature_window import FeatureWindow
from driftline.detectors.multivariate.robust_scaling import Scaling, encode_clipped, robust_encoding
from driftline.detectors.windowing.windowed import RELEARN, TestResult


class FittedWindow(FeatureWindow):
    """The training rows precede the window, so both halves are new to the model.

    The model follows from those rows and the seed. It is not saved, but fitted again.
    """

    scaling: ClassVar[Scaling]

    def fit(self, x: np.ndarray) -> Any:
        raise NotImplementedError

    def compare(self, model: Any, x: np.ndarray) -> TestResult:
        """Test the encoded rows of the window."""
        raise NotImplementedError

    def reset(self) -> None:
        super().reset()
        self._fitted_on = np.empty((0, 0))

    def test(self, window: np.ndarray) -> TestResult:
        training, rows = np.split(window, [self.shape().training])
        is_new = np.isnan(training).all(axis=0) & (np.isnan(rows).mean(axis=0) < 0.5)
        if is_new.any():
            return TestResult(RELEARN, np.nan)
        return self.compare(*self.fitted(training, rows))

    def fitted(self, training: np.ndarray, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        """The model for these training rows, and the other rows encoded for it."""
        if not np.array_equal(training, self._fitted_on, equal_nan=True):
            self._encoding = robust_encoding(training, self.categorical, self.scaling)
            self._model = self.fit(encode_clipped(self._encoding, training, self.scaling))
            self._fitted_on = training.copy()
        return self._model, encode_clipped(self._encoding, rows, self.scaling)

    def chunk(self, rows: Any) -> np.ndarray:
        chunk, training = super().chunk(rows), self.shape().training
        if len(chunk) < training + 6 or np.isnan(chunk[:training]).all():
            raise DataError(f"{self.name} trains on the first {training} rows, and needs 6 more")
        return chunk

    def chunk_score(self, rows: np.ndarray) -> float:
        found = self.compare(*self.fitted(*np.split(rows, [self.shape().training])))
        return float(-found.statistic if np.isnan(found.p_value) else found.p_value)
