"""Backtests of the same rows, side by side in worker processes."""

import dataclasses
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

import numpy as np

from driftline.core.errors import DriftlineError
from driftline.evaluation.backtest import backtest
from driftline.evaluation.result import BacktestResult
from driftline.pipeline.stealthy import Stealthy
from driftline.pipeline.warm_up import warm_up


class StrategyRun(NamedTuple):
    result: BacktestResult
    truth: np.ndarray
    predicted: np.ndarray
    cpu_seconds: float


def run_all(
    data: Any, strategies: dict[str, dict[str, Any]], scoring: dict[str, Any], jobs: int | None
) -> Iterator[tuple[str, StrategyRun]]:
    """Each strategy's run, as it finishes. `scoring` holds arguments of `backtest`."""
    jobs = min(jobs or _cores(), len(strategies))
    if jobs == 1:
        for name, options in strategies.items():
            yield name, _run(data, options, scoring)
        return
    # LightGBM hangs in a forked process.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker)
    try:
        names = {
            pool.submit(_run_remotely, data, options, scoring): name
            for name, options in strategies.items()
        }
        for future in as_completed(names):
            state, fields, *rest = future.result()
            result = BacktestResult(Stealthy.from_bytes(state), **fields)
            yield names.pop(future), StrategyRun(result, *rest)
    except BrokenProcessPool:
        raise DriftlineError("a worker process died, perhaps out of memory; try one job") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _run(data: Any, options: dict[str, Any], scoring: dict[str, Any]) -> StrategyRun:
    stealthy, pieces = Stealthy(**options), []
    warm_up(stealthy)
    started = time.process_time()
    result = backtest(
        data,
        stealthy=stealthy,
        on_piece=lambda piece: pieces.append((piece.truth, piece.predicted)),
        keep_predictions=False,
        **scoring,
    )
    truth, predicted = np.hstack(pieces)
    return StrategyRun(result, truth, predicted, time.process_time() - started)


def _run_remotely(data: Any, options: dict[str, Any], scoring: dict[str, Any]) -> tuple[Any, ...]:
    result, *rest = _run(data, options, scoring)
    fields = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return fields.pop("stealthy").to_bytes(), fields, *rest


def _start_worker() -> None:
    """One thread for each worker, which ends on Ctrl-C and with its parent."""
    from threadpoolctl import threadpool_limits

    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for later imports
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
