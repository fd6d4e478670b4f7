"""A bounded record of the last rows served, kept on request."""

import math
from collections import OrderedDict
from typing import Any

import numpy as np

from driftline.core.rows import CATEGORICAL
from driftline.core.state import State, Stateful
from driftline.inputs.schema import Schema
from driftline.pipeline.monitoring.monitor import Findings
from driftline.pipeline.monitoring.recent import RecentRows, row_errors
from driftline.pipeline.options import Options
from driftline.pipeline.output import spelt

_REPORTED_ROWS = 10_000  # with `reporting` and no `history_size`


class Diagnostics(Stateful):
    def __init__(self, options: Options, schema: Schema) -> None:
        self.size = options.history_size or (_REPORTED_ROWS if options.reporting else 0)
        self._reporting, self._schema = options.reporting, schema
        self.entries: OrderedDict[int, dict[str, Any]] = OrderedDict()

    def observe(self, scene: RecentRows, findings: Findings, classes: list[Any]) -> None:
        rows = scene.served.take(slice(scene.served.size - scene.new_rows, None))
        for index in range(max(rows.size - self.size, 0), rows.size):
            entry = self.entries[int(rows.number[index])] = {
                "row": int(rows.number[index]),
                "prediction": spelt(float(rows.chosen[index]), classes),
                "model_version": int(rows.version[index]),
                "error": None,
                "signal": _stronger(None, findings.row_signals, index),
            }
            if self._reporting:
                entry |= {"features": self._features(rows.x[index]), "label": None}
            if len(self.entries) > self.size:
                self.entries.popitem(last=False)
        rows = scene.labelled.take(slice(scene.labelled.size - scene.new_labels, None))
        errors = row_errors(rows, scene.layout.classes).tolist()
        for index, number in enumerate(rows.number.tolist()):
            if entry := self.entries.get(number, {}):
                entry["error"] = spelt(errors[index], [])
                entry["signal"] = _stronger(entry["signal"], findings.label_signals, index)
                if self._reporting:
                    entry["label"] = spelt(float(rows.y[index]), classes)

    def state(self) -> State:
        return {"entries": list(self.entries.values())}

    def restore(self, state: State) -> None:
        self.entries = OrderedDict((entry["row"], entry) for entry in state["entries"])

    def _features(self, x: np.ndarray) -> dict[str, Any]:
        schema = self._schema
        return {
            schema.names[place]: (
                schema.categories[place][int(cell)] if schema.kinds[place] == CATEGORICAL else cell
            )
            for place, cell in enumerate(x.tolist())
            if not math.isnan(cell)
        }


def _stronger(signal: int | None, signals: np.ndarray | None, index: int) -> int | None:
    return signal if signals is None else max(signal or 0, int(signals[index]))
