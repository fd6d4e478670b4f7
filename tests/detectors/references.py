"""Each method written plainly from its formulas, sharing nothing with the package."""

import math
from itertools import combinations, pairwise

import numpy as np


def restarting(rule, values, **settings):
    """Signals from a rule that yields them for one run, restarted after a 2, or quietly a None."""
    signals = []
    while len(signals) < len(values):
        for signal in rule(values[len(signals) :], **settings):
            signals.append(signal or 0)
            if signal in (2, None):
                break
    return signals


def running(values):
    return zip(
        range(1, len(values) + 1),
        values,
        np.cumsum(values) / np.arange(1, len(values) + 1),
        strict=True,
    )


def cusum(values, lambda_=50, delta=0.005, min_instances=30):
    g = 0
    for n, x, p in running(values):
        g = max(0, g + x - p - delta)
        yield 2 if n >= min_instances and g > lambda_ else 0


def ddm(values, min_instances=30, warning_level=2, out_control_level=3):
    best_p = best_s = math.inf
    for n, _, p in running(values):
        s = math.sqrt(p * (1 - p) / n)
        if n >= min_instances - 1 and p > 0 and p + s <= best_p + best_s:
            best_p, best_s = p, s
        yield sum(p + s > best_p + level * best_s for level in (warning_level, out_control_level))


def eddm(values, min_instances=30, min_num_errors=30, warning_level=0.95, out_control_level=0.9):
    places, widest, signal = [0], 0, 0
    for n, x, _ in running(values):
        if x:
            places.append(n)
        if x and n >= min_instances - 1:
            gaps = np.diff(places)
            m = gaps.mean() + 2 * gaps.std()
            widest = max(widest, m)
            if len(gaps) > min_num_errors:
                signal = int(m / widest < warning_level) + int(m / widest < out_control_level)
        yield signal


def hddm(values, drift_confidence=0.001, warning_confidence=0.005, two_side_option=True):
    def epsilon(n):
        return math.sqrt(math.log(1 / drift_confidence) / (2 * n))

    def bound(m, n, confidence):
        return math.sqrt((n - m) / (2 * m * n) * math.log(2 / confidence))

    for n, _, p in running(values):
        if n == 1:
            n1, p1 = n2, p2 = n, p
        if p1 + epsilon(n1) >= p + epsilon(n):
            n1, p1 = n, p
        if p2 - epsilon(n2) <= p - epsilon(n):
            n2, p2 = n, p
        if n1 < n and p - p1 >= bound(n1, n, drift_confidence):
            yield 2
        elif two_side_option and n2 < n and p2 - p >= bound(n2, n, drift_confidence):
            yield None
        else:
            yield int(n1 < n and p - p1 >= bound(n1, n, warning_confidence))


def page_hinkley(values, delta=0.005, threshold=50, alpha=0.9999, direction="increase"):
    signs = {"increase": [1], "decrease": [-1], "both": [1, -1]}[direction]
    sums = least = np.zeros(len(signs))
    for n, x, mean in running(values):
        sums = alpha * sums + np.array(signs) * (x - mean) - delta
        least = np.minimum(least, sums)
        yield 2 if n >= 29 and (sums - least > threshold).any() else 0


def adwin(values, delta=2e-5):
    """Never restarts. A bucket is a list of its values."""
    buckets = []

    def has_cut():
        window = np.concatenate(buckets)
        width, sums, variance = len(window), window.cumsum(), window.var()
        for n0 in np.cumsum([len(bucket) for bucket in buckets]):
            n1 = width - n0
            if width > 10 and min(n0, n1) >= 5:
                m, d = 1 / (n0 - 4) + 1 / (n1 - 4), math.log(2 * math.log(width) / delta)
                gap = abs(sums[n0 - 1] / n0 - (sums[-1] - sums[n0 - 1]) / n1)
                if gap > math.sqrt(2 * m * variance * d) + 2 * m * d / 3:
                    return True
        return False

    for n, x in enumerate(values, 1):
        buckets.append([x])
        size = 1
        while len(alike := [i for i, bucket in enumerate(buckets) if len(bucket) == size]) > 5:
            buckets[alike[0]] += buckets.pop(alike[1])
            size *= 2
        signal = 0
        while n % 32 == 0 and has_cut():
            signal = 2
            del buckets[0]
        yield signal


def windowed(values, fires, size, step=1, anchored=False):
    """Rows at which `fires(reference, recent)`. After a drift the recent half stays."""
    stored, due, alarms, half = [], size, [], size // 2
    for row, value in enumerate(values):
        stored.append(value)
        stored = stored if anchored else stored[-size:]
        due -= 1
        if due == 0:
            due = step
            if fires(np.array(stored[:half]), np.array(stored[-half:])):
                alarms.append(row)
                stored, due = stored[-half:], size - half
    return alarms


def kl_distance(reference, recent, breaks=20):
    total = 0
    for old, new in zip(reference.T, recent.T, strict=True):
        old, new = old[~np.isnan(old)], new[~np.isnan(new)]
        inner = np.linspace(min(*old, *new), max(*old, *new), breaks + 1)[1:-1]
        p, q = (
            (
                np.bincount(np.digitize(half, inner, right=True), minlength=breaks) / len(half)
                + 0.005
            )
            / (1 + 0.005 * breaks)
            for half in (old, new)
        )
        total += np.sum((p - q) * np.log(p / q))
    return total / (breaks * reference.shape[1])


def gram(x):
    return np.exp(-((x[:, None] - x[None]) ** 2).sum(axis=2) / x.shape[1])


def mmd(k, split):
    w = np.array([1 / split] * split + [-1 / (len(k) - split)] * (len(k) - split))
    return w @ k @ w


def hsic(k):
    centring = np.eye(len(k)) - 1 / len(k)
    return (
        np.trace(k @ centring @ gram(np.linspace(-1, 1, len(k))[:, None]) @ centring) / len(k) ** 2
    )


def permutation_p(statistic, k, count=2_000):
    orders = [np.random.default_rng(seed).permutation(len(k)) for seed in range(count)]
    return np.mean([statistic(k[np.ix_(order, order)]) for order in orders] >= statistic(k))


def shape_candidates(k, side):
    m = np.zeros(len(k) + side + 1)
    for t in range(side, len(k) - side + 1):
        m[t] = mmd(k[t - side : t + side, t - side : t + side], side)
    s = [
        m[t + 1 : t + side + 1].sum() - m[max(t - side + 1, 0) : t + 1].sum() for t in range(len(k))
    ]
    return [t for t in range(len(k) - 1) if s[t] > 0 > s[t + 1]]


def best_segmentation(k, changes):
    """By trying every one: its cost and its change points."""

    def cost(points):
        blocks = [k[a:b, a:b] for a, b in pairwise([0, *points, len(k)])]
        return sum(np.trace(block) - block.sum() / len(block) for block in blocks)

    best = min(combinations(range(1, len(k)), changes), key=cost)
    return cost(best), list(best)
