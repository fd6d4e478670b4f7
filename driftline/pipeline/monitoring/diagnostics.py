"""A bounded record of the last rows served, kept on request."""

import math
from collections import OrderedDict
from typing import Any

import numpy as np

from driftline.core.options import Options
from driftline.core.rows import CATEGORICAL, Layout
from driftline.pipeline.monitoring.monitor import Findings
from driftline.pipeline.monitoring.recent import RecentRows, row_errors
from driftline.pipeline.output import spelt

_REPORTED_ROWS = 10_000  # with `reporting` and no `history_size`


class Diagnostics:
    def __init__(self, options: Options) -> None:
        self.size = options.history_size or (_REPORTED_ROWS if options.reporting else 0)
        self._reporting = options.reporting
        self._entries: OrderedDict[int, dict[str, Any]] = OrderedDict()

    def observe(self, recent: RecentRows, findings: Findings) -> None:
        classes = recent.layout.labels
        rows = recent.served.take(slice(recent.served.size - recent.new_rows, None))
        for index in range(max(rows.size - self.size, 0), rows.size):
            entry = self._entries[int(rows.number[index])] = {
                "row": int(rows.number[index]),
                "prediction": spelt(float(rows.chosen[index]), classes),
                "model_version": int(rows.version[index]),
                "error": None,
                "signal": _stronger(None, findings.row_signals, index),
            }
            if self._reporting:
                entry |= {"features": _features(rows.x[index], recent.layout), "label": None}
            if len(self._entries) > self.size:
                self._entries.popitem(last=False)
        rows = recent.labelled.take(slice(recent.labelled.size - recent.new_labels, None))
        errors = row_errors(rows, recent.layout.classes).tolist()
        for index, number in enumerate(rows.number.tolist()):
            if entry := self._entries.get(number, {}):
                entry["error"] = spelt(errors[index], [])
                entry["signal"] = _stronger(entry["signal"], findings.label_signals, index)
                if self._reporting:
                    entry["label"] = spelt(float(rows.y[index]), classes)

    def save(self) -> list[dict[str, Any]]:
        return [dict(entry) for entry in self._entries.values()]

    def load(self, entries: list[dict[str, Any]]) -> None:
        kept = entries[max(len(entries) - self.size, 0) :]
        self._entries = OrderedDict((entry["row"], entry) for entry in kept)


def _features(x: np.ndarray, layout: Layout) -> dict[str, Any]:
    return {
        name: values[int(cell)] if kind == CATEGORICAL else cell
        for name, kind, values, cell in zip(
            layout.names, layout.kinds, layout.values, x.tolist(), strict=True
        )
        if not math.isnan(cell)
    }


def _stronger(signal: int | None, signals: np.ndarray | None, index: int) -> int | None:
    return signal if signals is None else max(signal or 0, int(signals[index]))
