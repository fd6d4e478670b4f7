"""Detectors that keep recent rows between calls."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from driftline.core.arrays import padded
from driftline.core.state import require
from driftline.detectors.base import Alarm, Detector, Times


class Buffer(NamedTuple):
    """The kept rows, then those of the present call. Rows with no value at all are left out."""

    rows: np.ndarray
    positions: np.ndarray  # of each row in the call; negative for kept rows

    def age(self, first: int, last: int) -> int:
        return int(self.positions[last] - self.positions[first])


class Buffered(Detector):
    saved: ClassVar[tuple[str, ...]] = ("rows", "positions")
    resizable: ClassVar[tuple[str, ...]] = ("rows", "positions")
    reading_names: ClassVar[tuple[str, ...]]

    def reset(self) -> None:
        super().reset()
        self.rows = np.empty((0, 0))
        self.positions = np.empty(0, np.int64)  # counted back from the next row
        self.categorical = np.zeros(1, bool)  # a mask over the watched columns
        self.measured: Any = None  # the readings, if there was a test at the last row

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        rows = values.reshape(len(values), -1)
        usable = np.flatnonzero(~np.isnan(rows).all(axis=1))
        if len(usable) < len(rows):
            rows = rows[usable]
        kept = padded(self.rows, rows.shape[1])
        buffer = Buffer(np.concatenate([kept, rows]), np.concatenate([self.positions, usable]))
        self.measured = None
        alarms, keep = self.scan_buffer(buffer, signals)
        self.rows, self.positions = buffer.rows[keep], buffer.positions[keep] - len(values)
        return alarms

    def scan_buffer(self, buffer: Buffer, signals: np.ndarray) -> tuple[list[Alarm], np.ndarray]:
        """Test the rows after the kept ones. Returns the alarms and the rows to keep, by index."""
        raise NotImplementedError

    def readings(self) -> dict[str, float]:
        if self.measured is None:
            return dict.fromkeys(self.reading_names, np.nan)
        return dict(zip(self.reading_names, self.measured, strict=True))

    def check(self) -> None:
        require(len(self.rows) == len(self.positions), f"{self.name} has the wrong number of rows")
        require(self.rows.shape[1] <= max(self.layout.width, 1), f"{self.name} has extra columns")
