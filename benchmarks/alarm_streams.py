"""Generated streams for the auto detectors: stable ones, and ones with a single change."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

STABLE_ROWS = 5_000  # before a change
WIDTH = 20


def autoregressive(rng: Generator, shape: int | tuple[int, int], correlation: float) -> np.ndarray:
    noise = rng.normal(size=shape)
    noise[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=0)


def bursts(rng: Generator, rows: int, rate: float, length: float) -> np.ndarray:
    """0/1 errors that come in runs of this mean length."""
    runs = int(2 * rows * rate / length) + 50
    lengths = rng.geometric([rate / (length * (1 - rate)), 1 / length], (runs, 2))
    return np.repeat(np.tile([0.0, 1.0], runs), lengths.ravel())[:rows]


def _with_nulls(rng: Generator, x: np.ndarray, share: float) -> np.ndarray:
    return np.where(rng.random(x.shape) < share, np.nan, x)


def _one_hot(rng: Generator, rows: int) -> np.ndarray:
    return np.eye(8)[np.minimum(rng.geometric(0.4, rows) - 1, 7)]


STABLE_ERRORS: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "0.5% wrong": lambda rng, rows: rng.random(rows) < 0.005,
    "2% wrong": lambda rng, rows: rng.random(rows) < 0.02,
    "10% wrong": lambda rng, rows: rng.random(rows) < 0.1,
    "45% wrong": lambda rng, rows: rng.random(rows) < 0.45,
    "normal errors of scale 1e-6": lambda rng, rows: np.abs(rng.normal(0, 1e-6, rows)),
    "Cauchy errors of scale 1e6": lambda rng, rows: np.abs(rng.standard_cauchy(rows)) * 1e6,
    "errors that are zero 90% of the time": lambda rng, rows: rng.poisson(0.1, rows) * 2.5,
    "dependent: 10% wrong, in runs of 5": lambda rng, rows: bursts(rng, rows, 0.1, 5),
    "dependent: 2% wrong, in runs of 10": lambda rng, rows: bursts(rng, rows, 0.02, 10),
    "dependent: wrong when AR(1) 0.9 is high": lambda rng, rows: autoregressive(rng, rows, 0.9) > 1,
    "dependent: AR(1) 0.9 errors": lambda rng, rows: np.abs(autoregressive(rng, rows, 0.9)),
    "dependent: error rate wanders, AR(1) 0.98": lambda rng, rows: (
        rng.random(rows) < 0.2 + 0.08 * autoregressive(rng, rows, 0.98)
    ),
}

STABLE_FEATURES: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "1 normal": lambda rng, rows: rng.normal(size=(rows, 1)),
    "20 normal": lambda rng, rows: rng.normal(size=(rows, 20)),
    "500 normal": lambda rng, rows: rng.normal(size=(rows, 500)),
    "8 correlated": lambda rng, rows: rng.normal(size=(rows, 8)) + rng.normal(size=(rows, 1)),
    "8 Cauchy": lambda rng, rows: rng.standard_cauchy((rows, 8)),
    "8 counts": lambda rng, rows: rng.poisson([0.01, 0.1, 0.3, 1, 3, 10, 100, 1e3], (rows, 8)),
    "8 one-hot": _one_hot,
    "4 constant, 4 rounded": lambda rng, rows: np.round(
        rng.normal(size=(rows, 8)) * [0, 0, 0, 0, 0.2, 0.5, 1, 3]
    ),
    "8 codes of 2 to 5,000 categories": lambda rng, rows: (
        rng.zipf(1.2, (rows, 8)) % [2, 3, 5, 20, 50, 200, 1_000, 5_000]
    ),
    "8 with 30% missing": lambda rng, rows: _with_nulls(rng, rng.normal(size=(rows, 8)), 0.3),
    "dependent: 1 AR(1) 0.9": lambda rng, rows: autoregressive(rng, (rows, 1), 0.9),
    "dependent: 20 AR(1) 0.5": lambda rng, rows: autoregressive(rng, (rows, 20), 0.5),
    "dependent: 20 AR(1) 0.9": lambda rng, rows: autoregressive(rng, (rows, 20), 0.9),
    "dependent: 8 AR(1) 0.99": lambda rng, rows: autoregressive(rng, (rows, 8), 0.99),
    "dependent: 8 AR(1) 0.95 under noise": lambda rng, rows: (
        autoregressive(rng, (rows, 8), 0.95) + 2 * rng.normal(size=(rows, 8))
    ),
    "dependent: 8 with changing volatility": lambda rng, rows: (
        np.exp(autoregressive(rng, (rows, 8), 0.9) / 2) * rng.normal(size=(rows, 8))
    ),
}

ERROR_CHANGES = ((0.02, 0.06), (0.1, 0.2), (0.1, 0.4), (0.3, 0.4))


def changed_errors(rng: Generator, rates: tuple[float, float], after: int) -> np.ndarray:
    return (rng.random(STABLE_ROWS + after) < np.repeat(rates, [STABLE_ROWS, after])).astype(float)


FEATURE_CHANGES = ("means", "spread", "correlation", "nulls", "category", "ramp")


def changed_rows(
    rng: Generator, change: str, after: int, width: int = WIDTH, before: int = STABLE_ROWS
) -> tuple[np.ndarray, set[int]]:
    """Rows that change after `before`, and the columns that do."""
    x = rng.normal(size=(before + after, width))
    first, second = rng.choice(width, 2, replace=False).tolist()
    late = x[before:]
    match change:
        case "means":
            late[:, [first, second]] += 0.5
        case "spread":
            late[:, first] *= 2
        case "correlation":
            correlation = np.repeat([0.6, -0.6], [before, after])
            x[:, second] = correlation * x[:, first] + 0.8 * x[:, second]
        case "nulls":
            late[:, first] = _with_nulls(rng, late[:, first], 0.2)
        case "category":
            x[:, first] = rng.choice([0, 1, 2, 4, 5, 6], len(x))
            late[rng.random(after) < 0.1, first] = 3
        case "ramp":
            late[:, first] += np.arange(after) / 10_000
    return x, {first, second} if change in ("means", "correlation") else {first}
