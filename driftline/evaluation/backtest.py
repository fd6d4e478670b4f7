"""Runs recorded rows through the real engine, with labels as late as they would have been."""

import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, Unpack

from driftline.core.entities import named_keys
from driftline.core.errors import DataError, RowError, SettingError
from driftline.core.options import BacktestKeywords, showing_options
from driftline.core.spans import parse_span
from driftline.evaluation.delay import LabelDelay
from driftline.evaluation.forecast_metrics import PanelScores
from driftline.evaluation.result import BacktestResult
from driftline.evaluation.scorecard import Piece, Scorecard
from driftline.inputs.calls import ROW_BY_ROW
from driftline.inputs.tables import as_column, as_table, field_values, row_count, sliced
from driftline.pipeline.stealthy import Stealthy

_PIECE = 16_384


@showing_options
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
    **options: Unpack[BacktestKeywords],
) -> BacktestResult:
    """Predict each row, give its label `label_delay` rows (or a duration) later, and score.

    `data` is whatever `Stealthy.predict` takes, or an iterator over pieces of that kind. `target`
    names the label's column, or holds the labels. Rows without a label are predicted only.
    `options` go to a new Stealthy, unless one is given. Rows before `score_from` are not scored.
    `beta` is that of the F score; `top_k` and `periods_per_year` describe a panel's portfolio.
    """
    given: dict[str, Any] = dict(options)
    if isinstance(target, str):
        given["target"], target = target, None
    if stealthy is None:
        stealthy = Stealthy(**given)
    elif given and given != {"target": stealthy.options.target}:
        raise SettingError(f"stealthy is given, so set {', '.join(given)} on it")
    scorecard = Scorecard(score_from, beta, PanelScores(top_k, periods_per_year))
    delay = LabelDelay(parse_span(label_delay, "label_delay"))
    pieces, rows, seconds = [], 0, 0.0
    stealthy.engine.log.collect()
    try:
        for table, labels in _pieces(data, target, stealthy.options.target):
            started = time.perf_counter()
            with stealthy.guard:
                engine = stealthy.engine
                try:
                    call = engine.converter.read(table, None, ROW_BY_ROW, labels)
                except RowError as error:
                    raise RowError(rows + error.index, error.field, error.reason) from None
                if not rows and isinstance(table, dict):
                    _refuse_unknown_entities(stealthy, list(map(str, table)))
                steps = delay.steps(engine.rows, call.batch.time, call.labels.values)
                predictions = engine.process(call, steps)
            seconds += time.perf_counter() - started
            rows += len(predictions)
            piece = scorecard.add(engine.converter.targets, call, predictions, steps)
            if on_piece:
                on_piece(piece)
            if keep_predictions:
                pieces.append(piece)
        if not rows:
            raise DataError("there are no rows to backtest")
        started = time.perf_counter()
        with stealthy.guard:
            engine = stealthy.engine
            engine.process(engine.converter.read([]), delay.rest())
            engine.observe()
        seconds += time.perf_counter() - started
    finally:
        events = stealthy.engine.log.collect(more=False)
    metrics, baseline = scorecard.metrics(engine.converter.targets)
    return BacktestResult(stealthy, rows, seconds, metrics, baseline, events, pieces)


def _refuse_unknown_entities(stealthy: Stealthy, names: list[str]) -> None:
    schema = stealthy.engine.converter.schema
    names += [*schema.numeric, *schema.coded]  # with the fields of nested ones
    for name in chain(*named_keys(stealthy.options.entities, names)):
        if name not in names:
            raise DataError(
                f"no column {name!r} (entities); the columns are: {', '.join(dict.fromkeys(names))}"
            )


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
