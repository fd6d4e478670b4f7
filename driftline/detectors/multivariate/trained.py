"""Detectors that are trained first: on rows given to `train`, or else on the first they see."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta

from driftline.core.arrays import padded
from driftline.core.dense import Encoding
from driftline.core.errors import DataError
from driftline.core.limits import MAX_CLASSES
from driftline.core.settings import NonNegativeInt
from driftline.core.state import require
from driftline.detectors.base import DRIFT, Alarm
from driftline.detectors.multivariate.columns import Multivariate, chosen_columns
from driftline.detectors.multivariate.robust_scaling import Scaling, encode_clipped, robust_encoding
from driftline.detectors.windowing.buffered import Buffer
from driftline.detectors.windowing.location import changed_columns

LEAST_TRAINING = 20
TrainingSize = Annotated[int, Meta(ge=LEAST_TRAINING, le=1_000_000)]

# Chosen by hand.
_KEPT = 256  # rows from before and after a change that say which columns moved
_AT_ONCE = 2_048


class Trained(Multivariate):
    """After a drift it trains again on the next `training_size` rows, unless `relearn` is off."""

    saved: ClassVar[tuple[str, ...]] = (*Multivariate.saved, "is_trained", "encoding", "reference")
    resizable: ClassVar[tuple[str, ...]] = (*Multivariate.resizable, "encoding", "reference")
    scaling: ClassVar[Scaling]
    uses_labels: ClassVar[bool] = True

    training_size: TrainingSize = 640
    relearn: bool = True
    seed: NonNegativeInt = 0

    def learn(self, x: np.ndarray, y: np.ndarray | None) -> None:
        """Train on encoded rows, with class codes if they are known, and start afresh."""
        raise NotImplementedError

    def take(self, x: np.ndarray, positions: np.ndarray, signals: np.ndarray) -> Alarm | None:
        """Take encoded rows up to the first drift. `positions` are theirs in the call."""
        raise NotImplementedError

    def least_rows(self) -> int:
        """With which the engine trains it."""
        return self.training_size

    def reset(self) -> None:
        super().reset()
        self.is_trained = False
        self.encoding = Encoding.of([])
        self.reference = np.empty((0, 0))

    def train(self, rows: Any, labels: Any = None) -> Self:
        """Train on rows from before any drift, in their order, with their classes if known."""
        table = self.select(self.read(rows))
        usable = ~np.isnan(table).all(axis=1)
        if np.count_nonzero(usable) < LEAST_TRAINING:
            raise DataError(f"{self.name} needs at least {LEAST_TRAINING} rows to train on")
        y = None if labels is None else self.class_codes(labels, len(table))[usable]
        self._train(table[usable], y)
        self.rows, self.positions = self.rows[:0], self.positions[:0]
        return self

    def trained_on(self, x: np.ndarray, y: np.ndarray | None) -> Self | None:
        usable = np.count_nonzero(~np.isnan(self.select(x)).all(axis=1))
        return self.train(x, y) if usable >= self.least_rows() else None

    def class_codes(self, labels: Any, rows: int) -> np.ndarray:
        """Each label's place among the labels in sorted order."""
        try:
            classes, codes = np.unique(np.asarray(labels), return_inverse=True)
        except (TypeError, ValueError) as error:
            raise DataError(
                f"{self.name} needs labels of one type, none missing: {error}"
            ) from None
        if codes.shape != (rows,) or np.any(classes != classes) or len(classes) > MAX_CLASSES:
            raise DataError(
                f"{self.name} needs one of up to {MAX_CLASSES:,} classes for each of {rows:,} rows"
            )
        return codes

    def _train(self, rows: np.ndarray, y: np.ndarray | None) -> None:
        self.encoding = robust_encoding(rows, self.categorical, self.scaling)
        self.reference = rows[:: -(-len(rows) // _KEPT)].copy()
        self.learn(encode_clipped(self.encoding, rows, self.scaling), y)
        self.is_trained = True

    def scan_buffer(self, buffer: Buffer, signals: np.ndarray) -> tuple[list[Alarm], np.ndarray]:
        total, alarms = len(buffer.rows), []
        start, done = 0, len(self.rows)  # rows before `start` belong to an earlier model
        while done < total:
            if not self.is_trained:
                if total - start < self.training_size:
                    break
                self._train(buffer.rows[start : start + self.training_size], None)
                start = done = start + self.training_size
                continue
            positions = buffer.positions[done : done + _AT_ONCE]
            x = encode_clipped(self.encoding, buffer.rows[done : done + _AT_ONCE], self.scaling)
            found = np.zeros(len(positions), np.int8)
            alarm = self.take(x, positions, found)
            signals[positions] = found
            done += alarm.position + 1 if alarm else len(positions)
            if alarm:
                onset = max(done - 1 - alarm.age, start)
                alarms.append(self._explained(buffer, onset, done - 1, alarm))
                signals[alarms[-1].position] = DRIFT
                start, self.is_trained = done, not self.relearn
        return alarms, np.arange(max(start, total - _KEPT) if self.is_trained else start, total)

    def _explained(self, buffer: Buffer, onset: int, last: int, alarm: Alarm) -> Alarm:
        first = max(onset, last - _KEPT)
        changed = buffer.rows[first : last + 1]
        rows = np.vstack([padded(self.reference, changed.shape[1]), changed])
        columns = changed_columns(rows, self.categorical, len(self.reference))
        age = buffer.age(first, last) + (alarm.age - _KEPT if last - first == _KEPT else 0)
        return Alarm(int(buffer.positions[last]), age, columns=columns)

    def check(self) -> None:
        super().check()
        if self.is_trained:
            watched = len(chosen_columns(self.layout, self.target_feat))
            self.encoding.check(self.layout._replace(names=("",) * watched))
            require(len(self.reference) and self.encoding.width, f"{self.name} is half trained")
