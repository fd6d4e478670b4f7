"""Runs the usual retraining strategies on the same rows, and ranks them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from driftline.core.errors import DataError, SettingError
from driftline.core.options import Options
from driftline.evaluation.backtest import backtest
from driftline.evaluation.bootstrap import ERROR_NAMES, BlockBootstrap, interval
from driftline.evaluation.result import BacktestResult
from driftline.evaluation.strategies import strategies
from driftline.evaluation.workers import StrategyRun, run_all
from driftline.pipeline.stealthy import Stealthy

STRATEGY_COUNT = 9
MIN_LABELS = 300
MAX_UNSCORED = 10_000
_INPUT_OPTIONS = ("target", "time", "id_field", "columns", "task")


@dataclass
class RankedStrategy:
    name: str
    options: dict[str, Any]  # for `Stealthy`
    error: float
    interval: tuple[float, float]
    gap_interval: tuple[float, float]  # of its error minus the winner's
    cpu_seconds: float
    result: BacktestResult

    @property
    def is_tied(self) -> bool:
        """Whether its difference from the winner is within noise."""
        return self.gap_interval[0] <= 0


@dataclass
class Comparison:
    metric: str
    rows: int
    scored_rows: int
    standings: list[RankedStrategy]  # the lowest error first
    failures: dict[str, str]  # why a strategy could not be ranked

    @property
    def winner(self) -> RankedStrategy:
        return self.standings[0]

    @property
    def verdict(self) -> str:
        winner, *others = self.standings
        opening = f"The lowest {self.metric} is that of {winner.name}"
        tied = [other for other in others if other.is_tied]
        if not tied:
            return f"{opening}, and its lead is beyond noise." if others else f"{opening}."
        cheapest = min(tied, key=lambda standing: standing.cpu_seconds)
        verdict = f"{opening}, but within noise of it: {', '.join(one.name for one in tied)}."
        if cheapest.cpu_seconds < winner.cpu_seconds / 2:
            verdict += f" Of those, {cheapest.name} takes the least CPU time."
        return verdict

    def as_dict(self) -> dict[str, Any]:
        """The summary, as JSON values."""
        ranking = [
            {
                "name": standing.name,
                "error": standing.error,
                "interval": standing.interval,
                "gap_interval": standing.gap_interval,
                "within_noise": standing.is_tied,
                "retrains": standing.result.retrains,
                "cpu_seconds": standing.cpu_seconds,
                "metrics": standing.result.metrics,
                "options": standing.options,
            }
            for standing in self.standings
        ]
        sizes = {"rows": self.rows, "scored_rows": self.scored_rows}
        outcome = {"winner": self.winner.name, "ranking": ranking, "failures": self.failures}
        return {**sizes, "metric": self.metric, **outcome}


def compare(
    data: Any,
    target: str,
    *,
    label_delay: int | str = 0,
    jobs: int | None = None,
    on_finish: Callable[[str], object] | None = None,
    **options: Any,
) -> Comparison:
    """Backtest each strategy on `data`, and score all but the first tenth of the labels.

    `options` are those of `Stealthy`, but for the policy. With more than one job (one per core if
    not given) the strategies run in new processes, so a script needs a `__main__` guard.
    """
    if "policy" in options or "policy_settings" in options:
        raise SettingError("compare chooses the policies, so it takes no policy")
    options["target"] = target
    labelled, time, task = _labelled_rows(data, options)
    unscored = min(len(labelled) // 10, MAX_UNSCORED)
    chosen = strategies(len(labelled), time, unscored, options | {"task": task})
    for settings in chosen.values():
        Stealthy(**settings)  # refuse a bad setting before any work is done
    scoring = {"label_delay": label_delay, "score_from": int(labelled[unscored])}
    runs = {}
    for name, run in run_all(data, chosen, scoring, jobs):
        runs[name] = run
        if on_finish:
            on_finish(name)
    # Among equals the simplest wins, and that is the last.
    return _ranked({name: runs[name] for name in reversed(chosen)}, chosen, labelled[unscored:])


def _labelled_rows(data: Any, options: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, str]:
    """The numbers of the labelled rows, their times and the task, as a backtest reads them."""
    settings = {key: options[key] for key in _INPUT_OPTIONS if key in options}
    settings |= {"model": "linear", "detector": "inactive", "policy": "since_drift", "window": 1}
    parts: list[tuple[np.ndarray, np.ndarray]] = []
    result = backtest(
        data,
        on_piece=lambda piece: parts.append((piece.truth, piece.time)),
        keep_predictions=False,
        **settings,
    )
    truth, time = np.hstack(parts)
    labelled = np.flatnonzero(~np.isnan(truth))
    if len(labelled) < MIN_LABELS:
        raise DataError(f"a comparison needs {MIN_LABELS} labelled rows; found {len(labelled)}")
    return labelled, time[labelled], str(result.stealthy.engine.converter.targets.task)


def _ranked(
    runs: dict[str, StrategyRun], options: dict[str, dict[str, Any]], scored: np.ndarray
) -> Comparison:
    failures = {name: why for name, run in runs.items() if (why := _failure(run, scored))}
    runs = {name: run for name, run in runs.items() if name not in failures}
    if not runs:
        raise DataError(f"no strategy could be ranked: {next(iter(failures.values()))}")
    first = next(iter(runs.values()))
    settings: Options = first.result.stealthy.options
    targets = first.result.stealthy.engine.converter.targets
    metric: str = settings.metric
    if targets.task == "regress":  # only the rows that all have answered compare like with like
        metric = "mae"
        scored = scored[~np.any([np.isnan(run.predicted[scored]) for run in runs.values()], axis=0)]
    positive = targets.positive(targets.spellings)
    bootstrap = BlockBootstrap(first.truth[scored], metric, positive, settings.seed)
    errors = {name: bootstrap.errors(run.predicted[scored]) for name, run in runs.items()}
    order = sorted(errors, key=lambda name: errors[name][0])
    standings = [
        RankedStrategy(
            name,
            options[name],
            float(errors[name][0]),
            interval(errors[name]),
            interval(errors[name] - errors[order[0]]),
            runs[name].cpu_seconds,
            runs[name].result,
        )
        for name in order
    ]
    return Comparison(ERROR_NAMES[metric], first.result.rows, len(scored), standings, failures)


def _failure(run: StrategyRun, scored: np.ndarray) -> str | None:
    if np.isnan(run.predicted[scored]).mean() < 0.5:
        return None
    failed = [fit.summary for fit in run.result.fits if fit.outcome == "failed"]
    return failed[-1] if failed else "labels came too late for most rows to get a prediction"
