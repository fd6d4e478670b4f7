"""Classic tests between two samples of equal size, for many pairs at once: [pairs, size] each.

Each returns the statistics and their two-sided p-values. Identical samples have p-value 1.
"""

import math
from functools import lru_cache

import numpy as np

from driftline.core.jit import kernel

Result = tuple[np.ndarray, np.ndarray]


def kolmogorov_smirnov(first: np.ndarray, second: np.ndarray, exact: bool = True) -> Result:
    """NaN counts as larger than any number, so a change in the share of gaps is seen."""
    gaps = _widest_gaps(_ordered(first), _ordered(second))
    return gaps / first.shape[1], _gap_tails(first.shape[1], exact)[gaps]


def rank_sum(first: np.ndarray, second: np.ndarray) -> Result:
    """Mann-Whitney by the normal approximation, corrected for ties and continuity.

    The statistic is a z-score, positive if the second sample is the larger.
    """
    from scipy.special import ndtr

    z = _rank_scores(_ordered(first), _ordered(second))
    return z, 2 * ndtr(-np.abs(z))


def welch(first: np.ndarray, second: np.ndarray) -> Result:
    size = first.shape[1]
    one, other = first.var(axis=1, ddof=1), second.var(axis=1, ddof=1)
    share = _ratio(one, one + other)
    freedom = (size - 1) / (share**2 + (1 - share) ** 2)
    t = _ratio(second.mean(axis=1) - first.mean(axis=1), np.sqrt((one + other) / size))
    return t, _student_tails(t, freedom)


def levene(first: np.ndarray, second: np.ndarray) -> Result:
    """Centred on the median (Brown and Forsythe). With two groups, F is t squared."""
    size = first.shape[1]
    one, other = _spreads(first), _spreads(second)
    variance = (one.var(axis=1, ddof=1) + other.var(axis=1, ddof=1)) / size
    t = _ratio(other.mean(axis=1) - one.mean(axis=1), np.sqrt(variance))
    return t**2, _student_tails(t, 2 * size - 2)


def shapiro_wilk(samples: np.ndarray) -> Result:
    """One sample's normality, by Royston's approximation (1995), for 3 to 5,000 values."""
    from scipy.special import ndtr

    size, ordered = samples.shape[1], _ordered(samples)
    ordered -= ordered.mean(axis=1, keepdims=True)
    fit = np.einsum("ij,j->i", ordered, _shapiro_weights(size)) ** 2
    w = np.clip(_ratio(fit, np.einsum("ij,ij->i", ordered, ordered)), 1e-300, 1 - 1e-16)
    if size == 3:
        return w, np.maximum(6 / np.pi * (np.arcsin(np.sqrt(w)) - np.pi / 3), 0)
    y = np.log1p(-w)
    if size <= 11:
        y = -np.log(np.maximum(0.459 * size - 2.273 - y, 1e-300))
        mean = np.polyval([-0.0006714, 0.025054, -0.39978, 0.544], size)
        log_deviation = np.polyval([-0.0020322, 0.062767, -0.77857, 1.3822], size)
    else:
        mean = np.polyval([0.0038915, -0.083751, -0.31082, -1.5861], math.log(size))
        log_deviation = np.polyval([0.0030302, -0.082676, -0.4803], math.log(size))
    return w, ndtr((mean - y) / np.exp(log_deviation))


def _ordered(samples: np.ndarray) -> np.ndarray:
    ordered = np.fmin(samples, np.inf, order="C")  # a copy, with NaN as infinity
    ordered.sort()
    return ordered


def _spreads(samples: np.ndarray) -> np.ndarray:
    ordered, size = _ordered(samples), samples.shape[1]
    return np.abs(ordered - (ordered[:, (size - 1) // 2, None] + ordered[:, size // 2, None]) / 2)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Zero over zero is zero."""
    return top / np.maximum(bottom, 1e-100)


def _student_tails(t: np.ndarray, freedom: np.ndarray | int) -> np.ndarray:
    from scipy.special import stdtr

    return 2 * stdtr(freedom, -np.abs(t))


@lru_cache(maxsize=16)
def _shapiro_weights(size: int) -> np.ndarray:
    from scipy.special import ndtri

    scores = ndtri((np.arange(1, size + 1) - 0.375) / (size + 0.25))
    weights = scores / np.linalg.norm(scores)
    if size == 3:
        return weights
    corrections = [
        np.polyval([-3.582633, 5.682633, -1.752461, -0.293762, 0.042981, 0], size**-0.5),
        np.polyval([-2.706056, 4.434685, -2.07119, -0.147981, 0.221157, 0], size**-0.5),
    ][size <= 5 :]
    ends = weights[-len(corrections) :] + corrections
    inner = scores[len(ends) : -len(ends)]
    inner = inner * math.sqrt((1 - 2 * (ends @ ends)) / (inner @ inner))
    return np.concatenate([-ends[::-1], inner, ends])


@lru_cache(maxsize=16)
def _gap_tails(size: int, exact: bool) -> np.ndarray:
    """The chance of a gap of at least 0, 1, … `size` values (Gnedenko and Korolyuk, 1951)."""
    if exact:
        steps = np.arange(size)
        terms = np.cumprod((size - steps) / (size + steps + 1))  # C(2n, n - k) / C(2n, n)
    else:
        terms = np.exp(-(np.arange(1, 7 * size) ** 2) / size)
    tails = [
        2 * (terms[gap - 1 :: 2 * gap].sum() - terms[2 * gap - 1 :: 2 * gap].sum())
        for gap in range(1, size + 1)
    ]
    return np.minimum([1.0, *tails], 1)


@kernel
def _widest_gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The largest difference between the counts of values up to any one level."""
    size, gaps = first.shape[1], np.zeros(len(first), np.int64)
    for pair in range(len(first)):
        i = j = widest = 0
        level = -np.inf
        while i < size and j < size:
            one, other = first[pair, i], second[pair, j]
            lowest = min(one, other)
            widest = max(widest, abs(i - j) * (lowest > level))  # not amid a run of ties
            level = lowest
            i += one <= other
            j += other <= one
        while i < size and first[pair, i] == level:
            i += 1
        while j < size and second[pair, j] == level:
            j += 1
        gaps[pair] = max(widest, abs(i - j))
    return gaps


@kernel
def _rank_scores(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    size, scores = first.shape[1], np.zeros(len(first))
    for pair in range(len(first)):
        i = j = 0
        wins = ties = 0.0
        while i < size or j < size:
            level = min(
                first[pair, i] if i < size else np.inf, second[pair, j] if j < size else np.inf
            )
            below, other_below = i, j
            while i < size and first[pair, i] == level:
                i += 1
            while j < size and second[pair, j] == level:
                j += 1
            wins += (j - other_below) * (below + i) / 2
            tied = float(i - below + j - other_below)
            ties += tied**3 - tied
        excess = wins - size * size / 2
        variance = size * size / 12 * (2 * size + 1 - ties / (2 * size * (2 * size - 1)))
        if abs(excess) > 0.5:
            scores[pair] = (excess - math.copysign(0.5, excess)) / math.sqrt(variance)
    return scores
