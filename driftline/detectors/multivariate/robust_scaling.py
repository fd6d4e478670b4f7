"""Scaling for a model that outlives its training rows, where no outlier may set the scale."""

from typing import Literal

import numpy as np

from driftline.core.dense import Encoding
from driftline.detectors.windowing.scaling import learn_encoding

Scaling = Literal["zscore", "minmax"]

# Chosen by hand.
_OUTLYING = 10  # times the range of the middle 90% of values
_BOUNDS = {"zscore": (-6, 6), "minmax": (-0.5, 1.5)}


def robust_encoding(rows: np.ndarray, categorical: np.ndarray, scaling: Scaling) -> Encoding:
    cleaned = rows.copy()
    for column in np.flatnonzero(~categorical & ~np.isnan(rows).all(axis=0)):
        values = rows[:, column]
        low, high = np.nanquantile(values, [0.05, 0.95], method="nearest")
        margin = _OUTLYING * (high - low) or np.inf
        cleaned[(values < low - margin) | (values > high + margin), column] = (low + high) / 2
    return learn_encoding(cleaned, categorical, scaling)


def encode_clipped(encoding: Encoding, rows: np.ndarray, scaling: Scaling) -> np.ndarray:
    """The encoded rows, with outliers clipped so that a few spikes cannot outweigh the rest."""
    return np.clip(encoding.apply(rows), *_BOUNDS[scaling])
