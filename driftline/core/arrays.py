"""Arrays that grow with the columns and classes."""

import numpy as np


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
