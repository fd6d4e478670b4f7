"""Small helpers for arrays: growing them with the columns and classes, and a median."""

import numpy as np

from driftline.core.jit import kernel


def enlarged(array: np.ndarray, shape: tuple[int, ...], fill: float = 0.0) -> np.ndarray:
    """The array itself if it has this shape; else a copy, filled up at the end of each axis."""
    if array.shape == shape:
        return array
    larger = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def padded(array: np.ndarray, width: int) -> np.ndarray:
    """With NaN for the columns that came later."""
    return enlarged(array, (*array.shape[:-1], width), np.nan)


@kernel(inner=True)
def small_median(values: np.ndarray) -> float:
    """The greatest value with at most half of the others below it; NaN if all are."""
    median = np.nan
    for v in range(len(values)):
        lower = 0
        for u in range(len(values)):
            lower += values[u] < values[v]
        if 2 * lower <= len(values) and not values[v] <= median:
            median = values[v]
    return median
