"""Which pairs of columns are watched for a change in how they move together.

Narrow rows have every pair watched. In wide ones each column is paired with its next few
neighbours, and with the column that it is most correlated with.
"""

import numpy as np

# Chosen by hand.
ALL_PAIRS_UP_TO = 50  # columns
_REACH = 6  # pairs per column in wider rows
_GROUP = 1_024  # columns among which a partner is sought
_SIGNIFICANT = 5.5  # standard errors; a weaker pick would be chance, and then fade like drift


def first_pairs(width: int) -> np.ndarray:
    """[2, pairs] of columns. In wide rows, the first `width` of them are for partners."""
    if width <= ALL_PAIRS_UP_TO:
        return np.array(np.triu_indices(width, 1), np.int64)
    left = np.tile(np.arange(width), _REACH)
    return np.array([left, (left + np.repeat(np.arange(_REACH, 0, -1), width)) % width])


def choose_partners(pairs: np.ndarray, rows: np.ndarray, medians: np.ndarray) -> None:
    size, width = rows.shape
    for start in range(0, width, _GROUP):
        group = slice(start, start + _GROUP)
        upper = (rows[:, group] > medians[group]).astype(np.float32)
        both = upper.T @ upper  # whole numbers, so exact in any order of summation
        ones = both.diagonal()
        # Rare values coincide by chance more often than their variance suggests, hence the floor.
        deviation = np.sqrt(np.maximum(ones * (size - ones) / size, size / 8))
        strength = np.abs(both - np.outer(ones, ones) / size) / np.outer(deviation, deviation)
        np.fill_diagonal(strength, 0)
        found = np.flatnonzero(strength.max(axis=1) * size**0.5 > _SIGNIFICANT)
        pairs[1, start + found] = start + strength[found].argmax(axis=1)
