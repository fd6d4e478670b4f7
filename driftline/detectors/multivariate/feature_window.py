"""Window detectors of whole rows, which can also score a chunk by itself."""

from typing import Any, ClassVar

import numpy as np

from driftline.core.errors import DataError
from driftline.detectors.base import Alarm
from driftline.detectors.multivariate.columns import Multivariate
from driftline.detectors.windowing.location import changed_columns
from driftline.detectors.windowing.windowed import TestResult, Windowed

LEAST_ROWS = 12  # in a chunk


class FeatureWindow(Multivariate, Windowed):
    saved = Windowed.saved
    most_rows: ClassVar[int] = 100_000  # that `score` takes

    def test(self, window: np.ndarray) -> TestResult:
        """Test one window of raw rows."""
        raise NotImplementedError

    def test_many(self, windows: np.ndarray, test_numbers: np.ndarray) -> TestResult:
        results = []
        for window in windows:
            results.append(self.test(window))
            if results[-1].decision:
                break
        return TestResult(*np.array(results, float).T)

    def chunk_score(self, rows: np.ndarray) -> float:
        """What `score` returns for selected rows."""
        return float(self.test(rows).p_value)

    def score(self, rows: Any) -> float:
        """Test one chunk by itself, leaving the window alone. Low scores mean drift."""
        return self.chunk_score(self.chunk(rows))

    def chunk(self, rows: Any) -> np.ndarray:
        """The watched columns of rows that are tested outside the stream."""
        chunk = self.select(self.read(rows))
        if not LEAST_ROWS <= len(chunk) <= self.most_rows:
            allowed = f"from {LEAST_ROWS} to {self.most_rows:,} rows"
            raise DataError(f"{self.name} scores {allowed}, not {len(chunk):,}")
        return chunk

    def explain(self, window: np.ndarray, split: int) -> Alarm:
        return Alarm(0, columns=changed_columns(window, self.categorical, split))
