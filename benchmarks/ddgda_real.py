"""Policies against `rolling` on three public series: python -m benchmarks.ddgda_real DATA_FOLDER

Each series gains its target of one day and of one week before. Periods are weeks, the window is 52
weeks, and the last 38% of the rows are scored.
"""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean

import polars as pl

import driftline

STREAMS = ("vic_elec", "bike_sharing", "solar_hiseas")
UNSCORED = 0.62
VARIANTS = {
    "ddgda": ("ddgda", {}),
    "forecast-only": ("ddgda", {"calm": False}),
    "unchecked": ("ddgda", {"earn": False}),
    "iterative": ("ddgda", {"proxy_steps": 50}),
    "gf_lin": ("gf_lin", {}),
    "gf_exp": ("gf_exp", {}),
    "auto": ("auto", {}),
}


def with_lags(path: Path) -> pl.DataFrame:
    frame = pl.read_parquet(path)
    for name, lag in (("day_before", "1d"), ("week_before", "7d")):
        earlier = frame.select(pl.col("time").dt.offset_by(lag), pl.col("target").alias(name))
        frame = frame.join_asof(earlier, on="time", strategy="nearest", tolerance="150s")
    return frame.filter(pl.col("time") >= pl.col("time").min().dt.offset_by("7d"))


def score(frame: pl.DataFrame, **options) -> tuple[float, float, float]:
    """MAE, RMSE and CPU seconds."""
    started = time.process_time()
    metrics = driftline.backtest(
        frame,
        "target",
        score_from=int(UNSCORED * len(frame)),
        time="time",
        task="regress",
        period="7d",
        window="364d",
        **options,
    ).metrics
    return metrics["mae"], metrics["rmse"], time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=["linear", "mlp", "lightgbm"])
    parser.add_argument("--variants", nargs="+", default=["ddgda"], choices=VARIANTS)
    parser.add_argument("--streams", nargs="+", default=STREAMS)
    parser.add_argument("--detector", default="inactive")
    arguments = parser.parse_args()
    for model in arguments.models:
        ratios = {variant: [] for variant in arguments.variants}
        for stream in arguments.streams:
            frame = with_lags(arguments.data / f"{stream}.parquet")
            shared = {"model": model, "detector": arguments.detector}
            base_mae, base_rmse, seconds = score(frame, policy="rolling", **shared)
            print(f"{model} {stream} rolling: MAE {base_mae:.2f}, {seconds:.0f} s", flush=True)
            for variant in arguments.variants:
                policy, settings = VARIANTS[variant]
                mae, rmse, seconds = score(frame, policy=policy, policy_settings=settings, **shared)
                ratios[variant].append(mae / base_mae)
                changes = f"{mae / base_mae - 1:+.1%}; RMSE {rmse / base_rmse - 1:+.1%}"
                print(f"  {variant}: MAE {mae:.2f} ({changes}), {seconds:.0f} s", flush=True)
        for variant, values in ratios.items():
            print(f"{model} {variant}, geometric mean: {geometric_mean(values) - 1:+.1%}")


if __name__ == "__main__":
    main()
