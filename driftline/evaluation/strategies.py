"""The configurations that a comparison tries, sized to the stream."""

from typing import Any

import numpy as np

from driftline.core.spans import parse_span

BASE_MODEL = "lightgbm"
CALENDAR = ("1m", "10m", "1h", "6h", "1d", "7d", "28d", "364d")
MAX_PERIODS, MIN_PERIODS, USUAL_PERIODS = 170, 25, 50
MIN_PERIOD_ROWS = 50  # rows
WINDOW_PERIODS, MAX_WINDOW_ROWS = 52, 50_000
MAX_FITS = 300  # for always retraining
_MODEL_OPTIONS = ("model", "model_settings")
_DETECTOR_OPTIONS = ("detector", "detector_settings", "false_alarm_every", "watch")


def strategies(
    labels: int, time: np.ndarray, unscored: int, options: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """The options of each strategy, the slowest first.

    A model, a period or a window among `options` goes to the retraining strategies, and a detector
    to those that react to drift. `auto` and the adaptive forest keep their own models.
    """
    model = {k: options[k] for k in _MODEL_OPTIONS if k in options}
    detector = {k: options[k] for k in _DETECTOR_OPTIONS if k in options}
    shared = {k: v for k, v in options.items() if k not in (*model, *detector, "period", "window")}
    times = time[~np.isnan(time)]
    seconds = float(np.ptp(times)) if len(times) else 0.0
    period = options.get("period") or _period(labels, seconds)
    amount, timed = parse_span(period, "period")
    rows_per_period = max(amount * labels / seconds if timed and seconds else amount, 1)
    periods = int(np.clip(MAX_WINDOW_ROWS // rows_per_period, 4, WINDOW_PERIODS))
    window = options.get("window") or (
        _duration(periods * amount) if timed else periods * int(amount)
    )
    often = int(max(min(labels / MAX_FITS, rows_per_period / 2), 1))

    batch = shared | {"model": BASE_MODEL} | model | {"window": window}
    periodic = batch | {"detector": "inactive", "period": period}
    never = {"detector": "inactive", "policy": "since_drift"}
    first_fit = {"warmup_size": max(unscored, 2), "active_warmup": True}
    return {
        "DDG-DA": periodic | {"policy": "ddgda"},
        "always retraining": periodic | {"policy": "rolling", "period": often},
        "rolling": periodic | {"policy": "rolling"},
        "linear forgetting": periodic | {"policy": "gf_lin"},
        "exponential forgetting": periodic | {"policy": "gf_exp"},
        "auto": shared | {"model": "auto", "detector": "auto", "policy": "auto"} | detector,
        "adaptive forest": shared | {"model": "arf"} | never,
        "drift-triggered": batch | {"detector": "auto", "policy": "since_drift"} | detector,
        "never retraining": batch | never | first_fit,
    }


def _period(labels: int, seconds: float) -> int | str:
    """A unit of the calendar where one fits, since real cycles follow the calendar."""
    for unit in CALENDAR:
        count = seconds / parse_span(unit, "period").amount
        if MIN_PERIODS <= count <= min(MAX_PERIODS, labels / MIN_PERIOD_ROWS):
            return unit
    return max(int(float(f"{labels / USUAL_PERIODS:.1g}")), MIN_PERIOD_ROWS)


def _duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds % length == 0:
            return f"{seconds / length:.0f}{unit}"
    return f"{seconds:.3f}s"
