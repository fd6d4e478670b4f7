"""The streams, and the protocol under which every model meets them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import matthews_corrcoef

import driftline
from benchmarks.accuracy.drifts import GENERATED
from driftline.evaluation.result import BacktestResult

CLASSES = (
    *("elec", "weather", "keystroke", "outdoor", "ozone"),
    *("bank_marketing", "nyc_flights", "insects_gradual", "covertype"),
)
NUMBERS = ("vic_elec", "bike_sharing", "solar_hiseas")
ROWS, SCORE_FROM, DELAYS = 25_000, 200, (0, 100)
COMMONEST = 20  # categories of a column that the peers tell apart


class Score(NamedTuple):
    error: float  # the error rate, or the mean absolute error
    mcc: float | None = None
    log_loss: float | None = None


@dataclass
class Stream:
    name: str
    frame: pl.DataFrame

    @classmethod
    def load(cls, folder: Path, name: str, rows: int | None = ROWS) -> "Stream":
        if name in GENERATED:
            return cls(name, GENERATED[name](np.random.default_rng(2)).slice(0, rows))
        frame = pl.read_parquet(folder / f"{name}.parquet", n_rows=rows)
        return cls(name, frame.drop("batch", strict=False))

    @property
    def classify(self) -> bool:
        return self.name not in NUMBERS and not self.frame["target"].dtype.is_float()

    @property
    def y(self) -> np.ndarray:
        y = self.frame["target"].to_numpy()
        return np.unique(y, return_inverse=True)[1] if self.classify else y.astype(float)

    def backtest(self, delay: int, **options: Any) -> BacktestResult:
        return driftline.backtest(
            self.frame,
            "target",
            time="time" if "time" in self.frame.columns else None,
            task="classify" if self.classify else "regress",
            label_delay=delay,
            score_from=SCORE_FROM,
            **options,
        )

    def ours(self, delay: int, **options: Any) -> Score:
        result = self.backtest(delay, **options)
        error = float(result.errors[SCORE_FROM:].mean())
        return Score(error, result.metrics.get("mcc"), result.metrics.get("log_loss"))

    def features(self) -> tuple[pl.DataFrame, list[str]]:
        """For the peers: numbers only, and the columns among them that hold category codes."""
        frame = self.frame.drop("target")
        if "time" in frame.columns:
            clock = pl.col("time").dt
            frame = frame.with_columns(_hour=clock.hour(), _day=clock.weekday()).drop("time")
        coded = [name for name, kind in frame.schema.items() if kind == pl.String]
        for name in coded:
            counts = frame[name].drop_nulls().value_counts()
            common = counts.sort("count", name, descending=True)[name].head(COMMONEST)
            codes = frame[name].replace_strict(common, range(len(common)), default=len(common))
            frame = frame.with_columns(codes)
        return frame.cast(pl.Float64), coded

    def score(self, answers: np.ndarray) -> Score:
        """A peer's: one class or number per row, or [rows, classes] of probabilities."""
        answers, y, log_loss = answers[SCORE_FROM:], self.y[SCORE_FROM:], None
        if not self.classify:
            return Score(float(np.abs(np.nan_to_num(answers) - y).mean()))
        if answers.ndim == 2:
            log_loss = float(-np.log(np.maximum(answers[np.arange(len(y)), y], 1e-15)).mean())
            answers = answers.argmax(axis=1)
        chosen = np.nan_to_num(answers, nan=-1).astype(int)
        return Score(float(np.mean(chosen != y)), float(matthews_corrcoef(y, chosen)), log_loss)
