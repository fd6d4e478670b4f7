"""A jump far out of a column's range that lasts.

Ranks cannot tell a jump from a small step, and in a strongly autocorrelated column small steps
prove little. But such a column widens its range bit by bit, and outliers do not come in runs.
"""

import numpy as np

from driftline.core.jit import kernel
from driftline.detectors.records import record_type

# Chosen by hand.
LONG_RUN = 16  # rows
_LEAST_WIDENINGS = 5  # before a range says what is far

RANGE = record_type("lowest", "highest", "widenings", "run")  # a run is negative below the range


def blank_ranges(width: int) -> np.ndarray:
    """The floats of a RANGE for each column."""
    return np.array([(np.inf, -np.inf, 0, 0)] * width, RANGE).view(float)


@kernel(inner=True)
def track_ranges(
    ranges: np.ndarray, rows: np.ndarray, categorical: np.ndarray, excluded: np.ndarray
) -> bool:
    """Whether a column has been out of its range, by more than the range, for a long run."""
    has_jumped, named = False, ranges.view(RANGE)
    for column in range(rows.shape[1]):
        seen = named[column]
        lowest, highest, run = seen.lowest, seen.highest, seen.run
        for row in range(0 if categorical[column] or excluded[column] else len(rows)):
            value = rows[row, column]
            if lowest <= value <= highest:
                run = 0.0
            elif abs(value) < np.inf:
                is_far = max(value - highest, lowest - value) > highest - lowest
                if is_far and seen.widenings >= _LEAST_WIDENINGS:
                    run = max(run, 0.0) + 1 if value > highest else min(run, 0.0) - 1
                else:
                    lowest, highest, run = min(lowest, value), max(highest, value), 0.0
                    seen.widenings += 1
        seen.lowest, seen.highest, seen.run = lowest, highest, run
        has_jumped |= abs(run) >= LONG_RUN
    return has_jumped
