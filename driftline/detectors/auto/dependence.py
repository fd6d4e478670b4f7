"""How many dependent rows are worth one independent row. Evidence is divided by that number.

Each estimate is 1, or nearly, unless the dependence is significant, and then it errs high.
"""

import math

from driftline.core.jit import kernel

SCALES = (16, 64, 256)  # rows; sums over neighbouring stretches of these lengths are compared
MEMORY = 32_768  # rows over which those comparisons are averaged


@kernel(inner=True)
def short_memory(correlation: float, rows: float) -> float:
    """From the correlation of neighbouring rows, as for a first-order autoregression."""
    if not correlation > 0:
        return 1.0
    error = math.sqrt(max(1 - correlation**2, 0.0) / rows)
    high = min(correlation + 2.5 * error + 4 / rows, 4 * (correlation - 1.5 * error), 1 - 1 / rows)
    high = max(high, 0.0)
    return (1 + high) / (1 - high)


@kernel(inner=True)
def batch_memory(ratio: float, correlation: float, batches: int) -> float:
    """From sums over a few rows: their variance over that for independent rows, and correlation."""
    error = math.sqrt(2 / batches)
    extrapolated = ratio * (1 + error) * short_memory(correlation, float(batches))
    return max(1.0, min(extrapolated, 1 + 12 * (ratio - 1 - 2 * error)))


@kernel(inner=True)
def long_memory(observed: float, expected: float, terms: float, scale: int, proof: float) -> float:
    """From the Allan variance per row at one scale, and what independent rows would give.

    This sees dependence that is too weak between neighbours to show, but lasts. It counts from
    `proof` standard errors on.
    """
    if terms < 4 or not observed > expected > 0:
        return 1.0
    events = expected * terms * scale
    error = math.sqrt(3 / terms + 2 / events)
    ratio = observed / expected
    surplus = ratio - 1 - proof * error
    if surplus <= 0:
        return 1.0
    # At any finite scale the Allan variance is below the long-run variance, hence the power.
    return min(ratio**1.2 * (1 + 2 * error), 1 + 4 * surplus)
