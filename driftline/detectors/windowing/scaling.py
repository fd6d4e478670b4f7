"""Raw rows as comparable numbers, scaled by rows that the detector has already seen."""

from typing import Literal

import numpy as np

from driftline.core.dense import EQUALS, IS_MISSING, SCALED, Encoding, commonest

# Chosen by hand.
_LEVELS, _INDICATORS = 16, 256  # categories with an indicator: per column, and in all
_UNSEEN_GAP = -3.0  # stands for a gap in a column that had none


def learn_encoding(
    rows: np.ndarray, categorical: np.ndarray, scaling: Literal["zscore", "minmax", "none"]
) -> Encoding:
    """Scale numbers, and give common categories and gaps an indicator. Skip empty columns."""
    gaps = np.isnan(rows)
    known = len(rows) - gaps.sum(axis=0)
    numeric = np.flatnonzero(~categorical & (known > 0))
    centre, scale, mean = _scales(rows[:, numeric], scaling)
    fill = np.where(known[numeric] < len(rows), (mean - centre) / scale, _UNSEEN_GAP)
    numbers = Encoding(numeric, np.full(len(numeric), SCALED, np.int64), centre, scale, fill)

    with_gaps = np.flatnonzero((known > 0) & (known < len(rows)))
    entries = [(column, IS_MISSING, 0.0, 1.0, 1.0) for column in with_gaps.tolist()]
    coded = np.flatnonzero(categorical & (known > 0)).tolist()
    for column in coded:
        levels = min(max(_INDICATORS // len(coded), 2), _LEVELS)
        codes = commonest(rows[~gaps[:, column], column], levels)
        entries += [(column, EQUALS, code, 1.0, 0.0) for code in codes]
    if not entries:
        return numbers
    return Encoding(*map(np.concatenate, zip(numbers, Encoding.of(entries), strict=True)))


def pooled(
    rows: np.ndarray, categorical: np.ndarray, scaling: Literal["zscore", "none"] = "zscore"
) -> tuple[np.ndarray, np.ndarray]:
    """A window scaled by itself, without constant columns, and each column's source.

    The scaling ignores the order of the rows, so permutation tests keep their level.
    """
    encoding = learn_encoding(rows, categorical, scaling)
    dense = encoding.apply(np.ascontiguousarray(rows))
    varies = (dense != dense[0]).any(axis=0)
    return dense.compress(varies, axis=1), encoding.source[varies]


def _scales(numbers: np.ndarray, scaling: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's centre, scale and mean."""
    # By column, so that no sum depends on how many other columns there are.
    columns = np.ascontiguousarray(numbers.T)
    known = ~np.isnan(columns)
    count = known.sum(axis=1)
    lowest, highest = np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)
    mean = np.where(known, columns, 0).sum(axis=1) / count
    if scaling == "none":
        return np.zeros_like(mean), np.ones_like(mean), mean
    if scaling == "minmax":
        centre, scale = lowest, highest - lowest
    else:
        squares = np.where(known, columns - mean[:, None], 0) ** 2
        centre, scale = mean, np.sqrt(squares.sum(axis=1) / count)
    return centre, np.where((highest > lowest) & (scale > 0), scale, 1.0), mean
