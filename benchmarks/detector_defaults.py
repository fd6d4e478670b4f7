"""Every detector at its defaults: python -m benchmarks.detector_defaults [NAME ...]

False alarms are counted on independent rows. A delay is the median over 20 runs that change after
about 2,000 rows, with the share found within 500 rows if any was missed.
"""

import sys
import time

import numpy as np

from driftline.detectors import create, names
from driftline.evaluation.scoring import score_alarms

STABLE, BEFORE, AFTER, RUNS = 100_000, 2_000, 500, 20
CHANGES = ("level", "spread", "correlation")


def stream(watches, rng, rows, change=None, start=STABLE):
    """From `start` the error rate doubles, or two of five columns change; a series is one."""
    is_after = np.arange(rows) >= start
    if watches == "errors":
        return rng.random(rows) < np.where(is_after, 0.3, 0.15)
    x = rng.normal(size=(rows, 5))
    x[:, 1] = 0.8 * x[:, 0] + 0.6 * x[:, 1]
    if change == "level":
        x[is_after, :2] += 1
    elif change:
        x[is_after, :2] *= [2, 2] if change == "spread" else [1, -1]
    return x if watches == "features" else x[:, 0]


def alarms(name, values):
    return np.flatnonzero(create(name).update_many(values) == 2)


def delay(name, watches, change):
    if change not in CHANGES[: {"errors": 1, "values": 2, "features": 3}[watches]]:
        return ""
    delays = []
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        start = BEFORE + int(rng.integers(200))
        values = stream(watches, rng, start + AFTER, change, start)
        delays += score_alarms(alarms(name, values), [start], AFTER).delays
    share = "" if len(delays) == RUNS else f" ({len(delays) / RUNS:.0%})"
    return f"{np.median(delays):.0f}{share}" if delays else "missed"


def main():
    print(f"| Detector | False alarms | {' | '.join(CHANGES)} | µs a row |\n{'|---' * 6}|")
    for name in sys.argv[1:] or names():
        if name.startswith("auto") or name in ("inactive", "passive"):
            continue
        watches = create(name).watches
        delays = [delay(name, watches, change) for change in CHANGES]
        values, started = stream(watches, np.random.default_rng(RUNS), STABLE), time.process_time()
        false_alarms = len(alarms(name, values))
        cost = (time.process_time() - started) / STABLE * 1e6
        print(f"| `{name}` | {false_alarms} | {' | '.join(delays)} | {cost:.2g} |", flush=True)


if __name__ == "__main__":
    main()
