"""Delay against false alarms, for `auto_errors` and for river's detectors over their settings.

python -m benchmarks.alarm_curve [--runs 60] [--drawing docs/alarms.svg]
"""

import argparse
from collections.abc import Callable
from functools import partial

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from river import drift

from benchmarks.alarm_streams import ERROR_CHANGES, STABLE_ROWS, changed_errors
from benchmarks.alarms import table
from driftline.detectors import create

OURS = "auto_errors"
BUDGETS = (100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 300_000)
AFTER = 3_000  # rows; a miss counts as this delay
RATES = (1, 3, 10, 30, 100)  # false alarms per 100,000 rows, for the table
PEERS = {
    "ADWIN": [partial(drift.ADWIN, delta=d, clock=8) for d in (0.002, 0.02, 0.1, 0.3, 0.6, 0.99)],
    "Page-Hinkley": [
        partial(drift.PageHinkley, threshold=limit, mode="up", delta=0.03)
        for limit in (3, 5, 8, 12, 18, 25, 35)
    ],
    "DDM": [partial(drift.binary.DDM, drift_threshold=t) for t in (2.01, 2.5, 3, 4, 5)],
    "EDDM": [partial(drift.binary.EDDM, beta=beta) for beta in (0.9, 0.8, 0.7, 0.6)],
    "HDDM_A": [
        partial(drift.binary.HDDMA, drift_confidence=c) for c in (1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3)
    ],
    "HDDM_W": [
        partial(drift.binary.HDDMW, drift_confidence=c) for c in (1e-4, 1e-3, 0.01, 0.05, 0.2)
    ],
    "FHDDM": [
        partial(drift.binary.FHDDM, confidence_level=c) for c in (1e-9, 1e-6, 1e-4, 0.003, 0.03)
    ],
}


def our_alarms(budget: int, errors: np.ndarray) -> np.ndarray:
    return np.flatnonzero(create(OURS, false_alarm_every=budget).update_many(errors) == 2)


def peer_alarms(make: Callable, errors: np.ndarray) -> np.ndarray:
    detector, alarms = make(), []
    if isinstance(detector, drift.binary.FHDDM):  # it looks for a fall, so it takes successes
        errors = 1 - errors
    for row, error in enumerate(errors.astype(int).tolist()):
        detector.update(error)
        if detector.drift_detected:
            alarms.append(row)
            if row >= STABLE_ROWS:
                break
    return np.array(alarms, int)


def point(find_alarms: Callable, runs: int) -> tuple[float, float]:
    """False alarms per 100,000 stable rows, and the geometric mean of the changes' mean delays."""
    rng, false_alarms, delays = np.random.default_rng(2024), 0, []
    for _ in range(runs):
        for rates in ERROR_CHANGES:
            alarms = find_alarms(changed_errors(rng, rates, AFTER)) - STABLE_ROWS
            false_alarms += np.count_nonzero(alarms < 0)
            delays.append(alarms[alarms >= 0].min(initial=AFTER - 1) + 1)
    means = np.reshape(delays, (runs, -1)).mean(axis=0)
    return false_alarms / (len(delays) * STABLE_ROWS) * 1e5, float(np.exp(np.log(means).mean()))


def delay_at(curve: np.ndarray, rate: float) -> str:
    delay = np.exp(np.interp(np.log(rate), *np.log(curve.T), left=np.nan, right=np.nan))
    return "" if np.isnan(delay) else f"{delay:,.0f}"


def draw(curves: dict[str, np.ndarray], path: str) -> None:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        style = {"color": "black", "linewidth": 2.5} if name == OURS else {"linewidth": 1.2}
        axes.loglog(*curve.T, marker="o", markersize=3, label=name, **style)
    axes.set(xlabel="False alarms per 100,000 stable rows", ylabel="Mean delay in rows")
    axes.set_yticks([50, 100, 200, 500, 1_000, 2_000])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "driftline"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--drawing", default="docs/alarms.svg")
    arguments = parser.parse_args()
    points = {OURS: [point(partial(our_alarms, rows), 4 * arguments.runs) for rows in BUDGETS]}
    for name, makers in PEERS.items():
        points[name] = [point(partial(peer_alarms, make), arguments.runs) for make in makers]
    # A setting that raised no false alarm has no place on a logarithmic axis.
    curves = {name: np.array(sorted(p for p in found if p[0])) for name, found in points.items()}
    rows = ([name, *(delay_at(curve, rate) for rate in RATES)] for name, curve in curves.items())
    table(["False alarms per 100,000 rows", *map(str, RATES)], rows)
    draw(curves, arguments.drawing)


if __name__ == "__main__":
    main()
