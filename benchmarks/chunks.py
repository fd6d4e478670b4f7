"""The overlapping chunks on which the survey of unsupervised detectors scores them."""

from collections.abc import Sequence

import numpy as np


def chunk_starts(rows: int, size: int = 150, overlap: int = 100) -> np.ndarray:
    return np.arange(0, rows - size + 1, size - overlap)


def mixes_concepts(starts: np.ndarray, size: int, changes: Sequence[int]) -> np.ndarray:
    """Which chunks hold rows from both sides of a change."""
    offsets = np.asarray(changes)[None, :] - starts[:, None]
    return ((offsets > 0) & (offsets < size)).any(axis=1)
