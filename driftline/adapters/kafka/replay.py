"""Produces a table's rows as events, and its labels as late as a backtest would give them."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from driftline.adapters.files.table import FileTable
from driftline.adapters.kafka.clients.base import Writer
from driftline.adapters.settings import Settings
from driftline.core.errors import DataError, SettingError
from driftline.core.spans import parse_span
from driftline.evaluation.delay import LabelDelay
from driftline.pipeline.steps import Steps

FLUSH_ROWS = 1_000  # so that neither topic gets far ahead of the other
PACE_SECONDS = 0.02

_encode = msgspec.json.Encoder().encode


class Replay:
    """Workers merge the topics by timestamp, and a millisecond would hold many rows sent at full
    speed. So each row is then stamped with a millisecond of its own, the last with the present."""

    def __init__(self, table: FileTable, settings: Settings) -> None:
        self._table, self._settings, self._topics = table, settings, settings.topics
        span = parse_span(settings.label_delay, "--label-delay")
        if span.timed and not table.time:
            raise SettingError("--label-delay is a duration, so name the time column with --time")
        if not table.id and settings.id_field in table.columns:
            raise DataError(f"column {settings.id_field!r} holds no ids; give another --id-field")
        self._delay = LabelDelay(span)
        self._late: dict[int, tuple[bytes, bytes]] = {}  # labels by row number
        self.events = self.labels = self._first_stamp = 0

    def run(self, writer: Writer, advance: Callable[[int], None]) -> None:
        rate, started = self._settings.rate, time.monotonic()
        self._first_stamp = time.time_ns() // 1_000_000 - self._table.size
        size = min(max(int(rate * PACE_SECONDS), 1), FLUSH_ROWS) if rate else FLUSH_ROWS
        for piece in self._table.pieces():
            for rows in piece.iter_slices(size):
                if rate:
                    time.sleep(max(started + self.events / rate - time.monotonic(), 0))
                events = list(self._encoded(rows))
                self._send(writer, events, self._steps(rows))
                advance(rows.height)
        self._send(writer, [], self._delay.rest())

    def _encoded(self, rows: pl.DataFrame) -> Iterator[tuple[bytes, bytes]]:
        table, id_field, prefix = self._table, self._settings.id_field, self._settings.id_prefix
        for number, row in enumerate(rows.iter_rows(named=True), self.events):
            row_id: Any = row.pop(table.id) if table.id else None
            row_id = number if row_id is None else row_id
            row_id = f"{prefix}{row_id}" if prefix else row_id
            key = str(row_id).encode()
            if table.target and (label := row.pop(table.target)) is not None:
                self._late[number] = key, _encode({id_field: row_id, table.target: label})
            yield key, _encode({id_field: row_id, **row})

    def _steps(self, rows: pl.DataFrame) -> Steps:
        numbers = range(self.events, self.events + rows.height)
        labelled = np.array([0 if number in self._late else np.nan for number in numbers], float)
        seconds = np.full(rows.height, np.nan)
        if self._table.time:
            seconds = (rows[self._table.time].dt.epoch("us") / 1e6).to_numpy(writable=True)
        return self._delay.steps(self.events, seconds, labelled)

    def _send(self, writer: Writer, events: list[tuple[bytes, bytes]], steps: Steps) -> None:
        for subject, is_event in zip(steps.subject.tolist(), np.isnan(steps.label), strict=True):
            if is_event:
                self.events += 1
                topic, record = self._topics.events, events[subject]
            else:
                self.labels += 1
                topic, record = self._topics.labels, self._late.pop(subject)
            stamp = 0 if self._settings.rate else self._first_stamp + self.events
            writer.send(topic, [record], timestamp=stamp)
        writer.flush()
