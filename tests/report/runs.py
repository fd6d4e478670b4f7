"""A backtest in which one number moves and one category appears, both named like markup."""

from functools import cache

import numpy as np

import driftline

MARKUP = "</script><img src=x onerror=alert(1)><!--"
SIZE, CHANGE = 6_000, 3_000


@cache
def drifting():
    rng = np.random.default_rng(0)
    after = np.arange(SIZE) >= CHANGE
    x = rng.normal(0, 1, SIZE)
    data = {
        MARKUP: x + 3 * after,
        "kind": np.where(after & (rng.random(SIZE) < 0.5), MARKUP, "plain"),
        "gappy": np.where(after & (rng.random(SIZE) < 0.4), np.nan, rng.normal(0, 1, SIZE)),
        "calm": rng.normal(1e9, 1, SIZE),
        "y": np.where(x > 0, "yes", "no"),
    }
    return driftline.backtest(data, "y", label_delay=20, model="linear", policy="since_drift")
