"""Runs recorded rows through the real loop, with labels as late as they would have been."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from driftline.core.errors import DataError, RowError, SettingError
from driftline.core.spans import parse_span
from driftline.evaluation.delay import LabelDelay
from driftline.evaluation.forecast_metrics import PanelScores
from driftline.evaluation.result import BacktestResult
from driftline.evaluation.scorecard import Piece, Scorecard
from driftline.inputs.convert import NO_ROWS, encode
from driftline.inputs.tables import as_column, as_table, field_values, row_count, sliced
from driftline.pipeline.events import Event
from driftline.pipeline.output import Predictions
from driftline.pipeline.stealthy import Stealthy

_PIECE = 16_384
_REHEARSAL = 400


def backtest(
    data: Any,
    target: Any = None,
    *,
    label_delay: int | str = 0,
    score_from: int = 0,
    beta: float = 1.0,
    top_k: int | None = None,
    periods_per_year: float = 238,
    stealthy: Stealthy | None = None,
    on_piece: Callable[[Piece], object] | None = None,
    keep_predictions: bool = True,
    **options: Any,
) -> BacktestResult:
    """Predict each row, give its label `label_delay` rows (or a duration) later, and score.

    `data` is whatever `Stealthy.predict` takes, or an iterator over pieces of that kind. `target`
    names the label's column, or holds the labels. Rows without a label are predicted only.
    `options` go to a new Stealthy, unless one is given. Rows before `score_from` are not scored.
    `beta` is that of the F score; `top_k` and `periods_per_year` describe a panel's portfolio.
    """
    if isinstance(target, str):
        options["target"], target = target, None
    if stealthy is None:
        stealthy = Stealthy(**options)
    elif options and options != {"target": stealthy.options.target}:
        raise SettingError(f"stealthy is given, so set {', '.join(options)} on it")
    panel = PanelScores(top_k, periods_per_year)
    run = _Run(stealthy, label_delay, Scorecard(stealthy.loop.targets, score_from, beta, panel))
    pieces = []
    stealthy.loop.log.listeners.append(run.events.append)
    try:
        for table, labels in _pieces(data, target, stealthy.options.target):
            piece = run.feed(table, labels)
            if on_piece:
                on_piece(piece)
            if keep_predictions:
                pieces.append(piece)
        run.finish()
    finally:
        stealthy.loop.log.listeners.remove(run.events.append)
    metrics, baseline = run.scorecard.metrics()
    return BacktestResult(stealthy, run.rows, run.seconds, metrics, baseline, run.events, pieces)


def rehearse(stealthy: Stealthy, data: Any, target: Any = None) -> None:
    """Load the libraries and kernels that these rows will need, on a throwaway copy of the loop."""
    twin = Stealthy.from_bytes(stealthy.to_bytes(allow_pickle=True), allow_pickle=True)
    table, labels = next(_pieces(data, target, twin.options.target))
    run = _Run(twin, 0, Scorecard(twin.loop.targets, 0, 1.0, PanelScores()))
    twin.loop.targets.settle_task(labels)
    run.feed(sliced(table, slice(_REHEARSAL)), labels[:_REHEARSAL])
    run.finish()


class _Run:
    def __init__(self, stealthy: Stealthy, label_delay: int | str, scorecard: Scorecard) -> None:
        self._loop, self.scorecard = stealthy.loop, scorecard
        self._delay = LabelDelay(parse_span(label_delay, "label_delay"))
        self.events: list[Event] = []
        self.rows, self.seconds = 0, 0.0

    def feed(self, table: Any, labels: Any) -> Piece:
        loop, started = self._loop, time.perf_counter()
        first, mark = loop.rows, loop.targets.mark()
        batch = encode(loop.schema, table)
        truth, bad_labels = loop.targets.encode(labels)
        if rejected := batch.rejected + bad_labels:
            loop.schema.roll_back()
            loop.targets.roll_back(mark)
            error = min(rejected, key=lambda error: error.index)
            raise RowError(self.rows + error.index, error.field, error.reason)
        loop.schema.commit()
        steps = self._delay.steps(first, batch.time, truth)
        served = loop.run(batch, steps)
        self.seconds += time.perf_counter() - started
        predictions = Predictions(range(first, loop.rows), served, loop.targets.classes, [])
        self.rows += len(truth)
        return self.scorecard.add(predictions, truth, batch.time, steps)

    def finish(self) -> None:
        if not self.rows:
            raise DataError("there are no rows to backtest")
        started = time.perf_counter()
        self._loop.run(NO_ROWS, self._delay.rest())
        self._loop.observe()
        self.seconds += time.perf_counter() - started


def _pieces(data: Any, labels: Any, target: str | None) -> Iterator[tuple[Any, Any]]:
    """Tables of at most `_PIECE` rows, each with its labels."""
    if labels is None and target is None:
        raise SettingError("name the target column, or give the labels")
    given, done = None if labels is None else as_column(labels), 0
    for part in data if isinstance(data, Iterator) else [data]:
        table = as_table(part)
        size = row_count(table)
        column = field_values(table, str(target)) if given is None else given[done : done + size]
        if column is None and (isinstance(table, dict) or not done):
            names = table if isinstance(table, dict) else table[0] if size else ()
            raise DataError(f"no column {target!r}; the columns are: {', '.join(map(str, names))}")
        column = [None] * size if column is None else column
        done += size
        if len(column) != size:
            break
        for start in range(0, size, _PIECE):
            yield sliced(table, slice(start, start + _PIECE)), column[start : start + _PIECE]
    if given is not None and len(given) != done:
        raise DataError(f"got {len(given):,} labels for {done:,} rows")
