"""Variance inflation: how many dependent rows are worth one. Test statistics are divided by it.

Each estimate is 1, or nearly, unless the dependence is significant, and then it errs high.
"""

import math

from driftline.core.jit import kernel

# Chosen by hand. benchmarks/alarms.py counts the false alarms that they allow on dependent rows.
SCALES = (16, 64, 256)  # rows; sums over neighbouring stretches of these lengths are compared
AVERAGED_ROWS = 32_768  # over which those comparisons are averaged
# Below this share of a Bernoulli variance, scores sit mid-range with rare, large jumps.
LEAST_DISPERSION = 1 / 3
ALLAN_Z = 3.0  # standard errors from which a surplus of Allan variance counts
_LAG_ONE_Z, _BATCH_Z = 1.5, 2.0  # likewise for the other two estimates
_LAG_ONE_SLOPE, _BATCH_SLOPE, _ALLAN_SLOPE = 4, 12, 4  # how fast an estimate rises from there
_LAG_ONE_MARGIN, _ALLAN_MARGIN = 2.5, 2  # standard errors added to an estimate
_LAG_ONE_BIAS = 4  # over the number of rows; a sample's correlation is too low
_ALLAN_POWER = 1.2  # at any finite scale the Allan variance is below the long-run variance
_LEAST_TERMS = 4


@kernel(inner=True)
def lag_one_inflation(correlation: float, rows: float) -> float:
    """From the correlation of neighbouring rows, as for a first-order autoregression."""
    if not correlation > 0:
        return 1.0
    error = math.sqrt(max(1 - correlation**2, 0.0) / rows)
    upper = correlation + _LAG_ONE_MARGIN * error + _LAG_ONE_BIAS / rows
    high = max(min(upper, _LAG_ONE_SLOPE * (correlation - _LAG_ONE_Z * error), 1 - 1 / rows), 0.0)
    return (1 + high) / (1 - high)


@kernel(inner=True)
def batch_inflation(ratio: float, correlation: float, batches: int) -> float:
    """From sums over a few rows: their variance over that for independent rows, and correlation."""
    error = math.sqrt(2 / batches)
    extrapolated = ratio * (1 + error) * lag_one_inflation(correlation, float(batches))
    return max(1.0, min(extrapolated, 1 + _BATCH_SLOPE * (ratio - 1 - _BATCH_Z * error)))


@kernel(inner=True)
def allan_inflation(observed: float, expected: float, terms: float, scale: int, z: float) -> float:
    """From the Allan variance per row at one scale, and what independent rows would give.

    This sees dependence that is too weak between neighbours to show, but lasts. It counts from
    `z` standard errors on.
    """
    if terms < _LEAST_TERMS or not observed > expected > 0:
        return 1.0
    events = expected * terms * scale
    error = math.sqrt(3 / terms + 2 / events)
    ratio = observed / expected
    surplus = ratio - 1 - z * error
    if surplus <= 0:
        return 1.0
    return min(ratio**_ALLAN_POWER * (1 + _ALLAN_MARGIN * error), 1 + _ALLAN_SLOPE * surplus)
