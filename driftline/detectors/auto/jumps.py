"""A leap far out of a column's range that lasts.

Ranks cannot tell a leap from a small step, and in a strongly autocorrelated column small steps
prove little. But such a column widens its range bit by bit, and outliers do not come in runs.
"""

import numpy as np

from driftline.core.jit import kernel

LONG_RUN = 16  # rows
_LEAST_WIDENINGS = 5  # before a range says what is far

LOWEST, HIGHEST, WIDENINGS, RUN = range(4)


def blank_ranges(width: int) -> np.ndarray:
    """[4, columns]. A run is negative below the range."""
    return np.repeat([[np.inf], [-np.inf], [0.0], [0.0]], width, axis=1)


@kernel(inner=True)
def track_ranges(
    ranges: np.ndarray, rows: np.ndarray, categorical: np.ndarray, muted: np.ndarray
) -> bool:
    """Whether a column has been out of its range, by more than the range, for a long run."""
    has_leapt = False
    for column in range(rows.shape[1]):
        lowest, highest, run = ranges[LOWEST, column], ranges[HIGHEST, column], ranges[RUN, column]
        for row in range(0 if categorical[column] or muted[column] else len(rows)):
            value = rows[row, column]
            if lowest <= value <= highest:
                run = 0.0
            elif abs(value) < np.inf:
                is_far = max(value - highest, lowest - value) > highest - lowest
                if is_far and ranges[WIDENINGS, column] >= _LEAST_WIDENINGS:
                    run = max(run, 0.0) + 1 if value > highest else min(run, 0.0) - 1
                else:
                    lowest, highest, run = min(lowest, value), max(highest, value), 0.0
                    ranges[WIDENINGS, column] += 1
        ranges[LOWEST, column], ranges[HIGHEST, column], ranges[RUN, column] = lowest, highest, run
        has_leapt |= abs(run) >= LONG_RUN
    return has_leapt
