"""Scores for panels: many rows per timestamp, whose predictions are there to rank them."""

import math

import numpy as np

from driftline.core.errors import SettingError
from driftline.evaluation.metrics import Metrics

MIN_ROWS = 10  # for a timestamp to be scored
TOP_K = 50
TRADING_DAYS = 238


class PanelScores:
    """IC and ICIR, and the returns of holding each timestamp's `top_k` rows in equal parts.

    A label is a row's return until the next timestamp. Without `top_k` the portfolio holds 50 rows,
    or a fifth of them if that is fewer. The rows of a timestamp must be consecutive.
    """

    def __init__(self, top_k: int | None = None, periods_per_year: float = TRADING_DAYS) -> None:
        if (top_k is not None and top_k < 1) or not periods_per_year > 0:
            raise SettingError("top_k and periods_per_year must be above zero")
        self._top_k, self._periods_per_year = top_k, periods_per_year
        self._open: list[np.ndarray] = []  # the newest timestamp, which may go on
        self._correlations: list[float] = []
        self._returns: list[float] = []
        self._rows = self._scored = 0

    def add(self, time: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> None:
        """Rows that lack any of the three are left out."""
        table = np.array([time, truth, predicted], np.float64)
        table = table[:, ~np.isnan(table).any(axis=0)]
        if not table.size:
            return
        self._rows += table.shape[1]
        previous = self._open[-1][0, -1] if self._open else np.nan
        starts = np.flatnonzero(np.diff(table[0], prepend=previous))
        if not len(starts):
            self._open.append(table)
            return
        self._close(np.hstack([*self._open, table[:, : starts[0]]]))
        for place in np.flatnonzero(np.diff(starts) >= MIN_ROWS):
            self._close(table[:, starts[place] : starts[place + 1]])
        self._open = [table[:, starts[-1] :]]

    def metrics(self) -> Metrics:
        """Call after the last row. Empty unless most rows were in timestamps of 10 or more."""
        if self._open:
            self._close(np.hstack(self._open))
            self._open = []
        if 2 * self._scored <= self._rows:
            return {}
        returns, year = np.array(self._returns), self._periods_per_year
        wealth = np.cumsum(np.append(0, returns))
        period_sharpe = _mean_over_deviation(self._returns)
        return {
            "ic": float(np.mean(self._correlations)) if self._correlations else None,
            "icir": _mean_over_deviation(self._correlations),
            "annualised_return": float(year * returns.mean()),
            "sharpe": None if period_sharpe is None else math.sqrt(year) * period_sharpe,
            "max_drawdown": float((wealth - np.maximum.accumulate(wealth)).min()),
        }

    def _close(self, timestamp: np.ndarray) -> None:
        _, truth, predicted = timestamp
        if len(truth) < MIN_ROWS:
            return
        self._scored += len(truth)
        if np.ptp(truth) and np.ptp(predicted):
            self._correlations.append(np.corrcoef(truth, predicted)[0, 1])
        held = min(self._top_k or min(TOP_K, len(truth) // 5), len(truth))
        cutoff = np.partition(predicted, -held)[-held]
        # Ties share what is left, so that the order of the rows cannot matter.
        above, tied = truth[predicted > cutoff], truth[predicted == cutoff]
        self._returns.append((above.sum() + (held - len(above)) * tied.mean()) / held)


def _mean_over_deviation(values: list[float]) -> float | None:
    if len(values) < 2 or not np.ptp(values):
        return None
    return float(np.mean(values) / np.std(values, ddof=1))
