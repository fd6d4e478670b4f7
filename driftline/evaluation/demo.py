"""A generated stream of food deliveries, with known drifts, for `driftline demo`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from driftline.core.errors import DriftlineError
from driftline.core.libraries import require_library
from driftline.evaluation.backtest import backtest
from driftline.evaluation.result import BacktestResult
from driftline.evaluation.scorecard import Piece

ROWS = 30_000
TARGET, TIME, LABEL_DELAY = "late", "ordered_at", "2h"
FROZEN_AFTER = 4_000  # labels on which the model that never retrains is fitted


class Change(NamedTuple):
    row: int
    story: str


CHANGES = (
    Change(8_000, "The Harbour district opens, across a slow bridge."),
    Change(15_000, "An app update starts to report distances in miles."),
    Change(22_000, "The centre is closed to through traffic: bikes speed up, cars crawl."),
)


class Demo(NamedTuple):
    adaptive: BacktestResult
    frozen: BacktestResult  # LightGBM, fitted once
    changes: tuple[Change, ...]


def run_demo(on_piece: Callable[[Piece], object] | None = None, **options: Any) -> Demo:
    """Both models are scored from the row at which the frozen one has had its labels."""
    require_library("lightgbm")  # before the first run, not after it
    rows = deliveries(options.get("seed", 0))
    shared: dict[str, Any] = {
        "target": TARGET,
        "time": TIME,
        "label_delay": LABEL_DELAY,
        "score_from": FROZEN_AFTER + 200,
        "on_piece": on_piece,
    }
    adaptive = backtest(rows, **options | shared)
    frozen = backtest(
        rows,
        model="lightgbm",
        detector="inactive",
        policy="since_drift",
        warmup_size=FROZEN_AFTER,
        **shared,
    )
    for fit in frozen.fits:
        if fit.outcome == "failed":
            raise DriftlineError(f"the model to compare with could not be fitted: {fit.summary}")
    return Demo(adaptive, frozen, CHANGES)


def deliveries(seed: int = 0) -> dict[str, np.ndarray]:
    """Orders as columns. An order is late if cooking and travel take over 35 minutes."""
    rng = np.random.default_rng(seed)
    has_harbour, in_miles, is_car_free = (np.arange(ROWS) >= change.row for change in CHANGES)
    seconds = np.cumsum(rng.exponential(120, ROWS))
    hour = seconds % 86_400 / 3_600
    rush = np.exp(-np.square(hour - 12.5) / 2) + np.exp(-np.square(hour - 19) / 3)
    district = rng.choice(["Centre", "North", "Campus", "Suburbs"], ROWS, p=[0.45, 0.2, 0.2, 0.15])
    district[has_harbour & (rng.random(ROWS) < 0.25)] = "Harbour"
    vehicle = rng.choice(["bike", "scooter", "car"], ROWS, p=[0.4, 0.25, 0.35])
    kilometres = rng.gamma(4, 0.8, ROWS)
    items = 1 + rng.poisson(2, ROWS)
    queue = rng.poisson(2 + 4 * rush)
    rating = np.where(rng.random(ROWS) < 0.05, np.nan, 5 - rng.gamma(2, 0.2, ROWS))

    minutes_per_km = np.select([vehicle == "bike", vehicle == "scooter"], [4.6, 3.2], 2.4)
    minutes_per_km[is_car_free & (vehicle == "bike")] = 2.4
    minutes_per_km[is_car_free & (vehicle == "car")] = 6.5
    cooking = 8 + 1.5 * items + 1.3 * queue
    travel = kilometres * minutes_per_km * (1 + 0.25 * rush) + 11 * (district == "Harbour")
    minutes = cooking + travel + rng.normal(0, 2, ROWS)
    return {
        TIME: np.datetime64("2026-03-02T00:00:00") + seconds.astype("timedelta64[s]"),
        "district": district,
        "vehicle": vehicle,
        "distance": np.round(np.where(in_miles, kilometres / 1.609, kilometres), 2),
        "items": items,
        "kitchen_queue": queue,
        "courier_rating": np.round(rating, 1),
        TARGET: np.where(minutes > 35, "yes", "no"),
    }
