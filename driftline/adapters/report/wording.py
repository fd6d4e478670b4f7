"""The sentences and tables that the page and the terminal share."""

from typing import TYPE_CHECKING

from driftline.adapters.report.page import Table
from driftline.evaluation.demo import FROZEN_AFTER, Demo
from driftline.evaluation.result import BacktestResult

if TYPE_CHECKING:
    from driftline.evaluation.compare import Comparison

LAST_LABEL = "repeating the last label"
_METRICS = {
    "f_beta": "F-beta",
    "roc_auc": "ROC-AUC",
    "mcc": "MCC",
    "mae": "MAE",
    "rmse": "RMSE",
    "nmae": "MAE / mean label",
    "nrmse": "RMSE / mean label",
    "ic": "IC",
    "icir": "ICIR",
    "skill": "skill, %",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}" if count else f"no {noun}s"


def format_error(error: float | None, is_rate: bool) -> str:
    if error is None:
        return "-"
    return f"{error:.1%}" if is_rate else f"{error:,.0f}" if error >= 1e4 else f"{error:.4g}"


def is_rate(result: BacktestResult) -> bool:
    return "mae" not in result.metrics


def errors(result: BacktestResult) -> tuple[float | None, float | None]:
    """The model's error rate or mean absolute error, and that of repeating the last label."""
    if not is_rate(result):
        return result.metrics["mae"], result.baseline["mae"]
    ours, theirs = result.metrics["accuracy"], result.baseline["accuracy"]
    return None if ours is None else 1 - ours, None if theirs is None else 1 - theirs


def verdict(error: float | None, rival_error: float | None, rival: str, is_rate: bool) -> str:
    if error is None or rival_error is None:
        return "No prediction has been scored against a label."
    ours, theirs = format_error(error, is_rate), format_error(rival_error, is_rate)
    opening = f"was wrong on {ours} of rows" if is_rate else f"was off by {ours} on average"
    worse = "worse than" if error > rival_error and ours != theirs else "against"
    return f"The model {opening}, {worse} {theirs} for {rival}."


def backtest_verdict(result: BacktestResult) -> str:
    return verdict(*errors(result), LAST_LABEL, is_rate(result))


def demo_verdict(demo: Demo) -> str:
    ours, theirs = errors(demo.adaptive)[0], errors(demo.frozen)[0]
    return verdict(ours, theirs, "a model that never retrains", is_rate=True)


def activity(drifts: int, retrains: int) -> str:
    return f"{counted(drifts, 'drift').capitalize()} found, {counted(retrains, 'retrain')}."


def backtest_detail(result: BacktestResult) -> str:
    return activity(len(result.drifts), result.retrains)


def demo_detail(demo: Demo) -> str:
    scope = f"Both are scored after the {FROZEN_AFTER:,} labels that the other is fitted on."
    return f"{backtest_detail(demo.adaptive)} {scope}"


def scores(result: BacktestResult, frozen: BacktestResult | None = None) -> Table:
    columns = {"model": result.metrics}
    if frozen:
        columns["never retrained"] = frozen.metrics
    columns["last label"] = result.baseline
    rows = [
        [
            _METRICS.get(name, name.replace("_", " ")),
            *(_score(c.get(name)) for c in columns.values()),
        ]
        for name in result.metrics
    ]
    return Table("Scores", ["", *columns], rows)


def ranking(comparison: "Comparison") -> Table:
    columns = ["Strategy", comparison.metric, "95% interval", "Against the best", "Retrains", "CPU"]
    rows = [
        [
            f"{place}. {standing.name}",
            _figure(standing.error),
            " to ".join(map(_figure, standing.interval)),
            "best" if place == 1 else "within noise" if standing.is_tied else "worse",
            f"{standing.result.retrains:,}",
            f"{standing.cpu_seconds:.1f} s",
        ]
        for place, standing in enumerate(comparison.standings, 1)
    ]
    return Table("Ranking", columns, rows)


def _figure(error: float) -> str:
    return f"{error:,.0f}" if 1e3 <= error < 1e12 else f"{error:#.4g}"


def _score(value: float | None) -> str:
    return "-" if value is None else f"{value:,.4f}" if abs(value) < 1e4 else f"{value:,.1f}"
