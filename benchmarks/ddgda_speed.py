"""Fitting the generator against fitting LightGBM: python -m benchmarks.ddgda_speed

1,000,000 rows, 30 features and 200 periods, in CPU seconds on one thread.
"""

import resource
import time

import numpy as np
from threadpoolctl import threadpool_limits

from driftline import policies
from driftline.core.rows import Layout, Rows

ROWS, FEATURES, PERIODS, DAYS = 1_000_000, 30, 200, 20
VARIANTS = {"squared loss": {}, "IC loss": {"loss": "ic"}, "iterative proxy": {"proxy_steps": 50}}


def panel(layout: Layout) -> Rows:
    rng, rows = np.random.default_rng(0), Rows.blank(ROWS, layout)
    rng.standard_normal(out=rows.x)
    concepts = rows.number * PERIODS // ROWS % 4
    signal = (rows.x @ rng.standard_normal((FEATURES, 4)))[rows.number, concepts]
    rows.y[:] = 0.05 * signal + rng.standard_normal(ROWS)
    rows.time[:] = 86_400 * (rows.number * PERIODS * DAYS // ROWS)
    return rows


def main() -> None:
    layout = Layout.numeric(FEATURES)
    rows = panel(layout)
    occasion = policies.Occasion("schedule", layout, 0, ROWS, rows.time[-1], "lightgbm", 0)
    for name, settings in VARIANTS.items():
        policy = policies.create(
            "ddgda", period=ROWS // PERIODS, window=ROWS, earn=False, **settings
        )
        started = time.process_time()
        weights = policy.weigh(rows, occasion)
        seconds = time.process_time() - started
        share = weights[rows.number * PERIODS // ROWS % 4 == 0].sum() / weights.sum()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{name}: {seconds:.1f} s, {share:.0%} of the weight on the coming concept")
        print(f"  the process's peak memory so far, rows included: {peak:,.0f} MB")

    import lightgbm

    started = time.process_time()
    lightgbm.train({"num_threads": 1, "verbosity": -1}, lightgbm.Dataset(rows.x, rows.y))
    print(f"one LightGBM fit at its defaults: {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
