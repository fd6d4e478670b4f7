"""Stealthy: the engine as users call it."""

import io
import os
from pathlib import Path
from typing import IO, Any, Unpack

from driftline.core.atomic import atomic_write
from driftline.core.errors import StateError
from driftline.core.options import AllKeywords, Options, StealthyKeywords, showing_options
from driftline.pipeline import snapshot
from driftline.pipeline.components import assemble
from driftline.pipeline.engine import Engine
from driftline.pipeline.events import Event
from driftline.pipeline.guard import Guard
from driftline.pipeline.output import Prediction, Predictions
from driftline.pipeline.status import Status, status_of
from driftline.pipeline.training.fit import FitJob, FitResult
from driftline.pipeline.training.versions import Version
from driftline.state import archive, schema


class Stealthy:
    """Predicts rows, joins their labels by id, detects drift, retrains and swaps the model.

    The model, detector and policy are names or objects; the model may also be a scikit-learn or
    river estimator. docs/settings.md explains the other options.
    With `background_fits`, the caller runs each `fit_job()` and hands the result to `install`.
    Threads may share it: their calls take turns.
    """

    @showing_options
    def __init__(
        self,
        model: Any = "auto",
        detector: Any = "auto",
        policy: Any = "auto",
        *,
        background_fits: bool = False,
        **options: Unpack[StealthyKeywords],
    ) -> None:
        chosen = Options.from_settings(dict(options, model=model, detector=detector, policy=policy))
        self.guard = Guard()
        self.engine = Engine(chosen, assemble(chosen), self.guard, background_fits)

    @property
    def options(self) -> Options:
        return self.engine.options

    def predict(self, rows: Any, ids: Any = None) -> Predictions:
        """Answer dicts, a 2-D array or a data frame.

        A row's id comes from `ids`, else from its `id_field`, else it is the row's number.
        An id seen before gets the same answer again.
        """
        return self.process(rows, ids, (), ())

    def predict_one(self, row: Any, id: Any = None) -> Prediction:
        if hasattr(row, "to_dict"):  # a row of a pandas frame
            row = row.to_dict()
        return self.process([row], None if id is None else [id], (), ())[0]

    def label(self, ids: Any, labels: Any) -> None:
        """Give labels, in any order, late or early. The first label of an id is the one used."""
        self.process([], None, ids, labels)

    def label_one(self, id: Any, label: Any) -> None:
        self.process([], None, [id], [label])

    def process(
        self,
        rows: Any,
        ids: Any,
        label_ids: Any,
        labels: Any,
        after: Any = None,
        skip_bad: bool = False,
    ) -> Predictions:
        """Predict rows and take labels in one run: label j comes once `after[j]` rows are done.

        Without `after`, the labels come last. A bad row or label raises RowError and nothing
        changes; with `skip_bad` it is left out, and listed in the result's `rejected`.
        After Ctrl-C the call has been carried out up to some row, and can be made again.
        """
        with self.guard:
            call = self.engine.converter.read(rows, ids, label_ids, labels, after, skip_bad)
            return self.engine.process(call)

    def peek(self, rows: Any) -> Predictions:
        """Answer as `predict` would answer new rows, but keep nothing: they get no labels."""
        with self.guard:
            return self.engine.peek(self.engine.converter.preview(rows))

    def room(self) -> tuple[int, int]:
        """How many more rows, and early labels, can wait before the oldest are dropped."""
        with self.guard:
            engine, options = self.engine, self.options
            held = engine.held[0] and (engine.served.waiting(engine.held[0]) >= 0).sum()
            waiting, early = engine.waiting - int(held or 0), len(engine.ids.early)
            return engine.max_pending - waiting, options.max_early_labels - early

    @property
    def classes(self) -> list[Any]:
        """Those learned so far, in order of first appearance."""
        return list(self.engine.converter.targets.classes)

    @property
    def events(self) -> list[Event]:
        """The most recent drifts, fits, label requests and notices, oldest first."""
        return self.events_since(0)

    @property
    def event_count(self) -> int:
        with self.guard:
            self.engine.observe()
            return self.engine.log.counts["events"]

    def events_since(self, count: int) -> list[Event]:
        """The kept events that came after `event_count` was `count`."""
        with self.guard:
            self.engine.observe()
            return self.engine.log.since(count)

    def status(self) -> Status:
        with self.guard:
            return status_of(self.engine)

    def diagnostics(self) -> list[dict[str, Any]]:
        """The last `history_size` rows: what was served, its error and the detector's signal."""
        with self.guard:
            self.engine.observe()
            return self.engine.diagnostics.save()

    def versions(self) -> list[Version]:
        with self.guard:
            return self.engine.trainer.versions.listed()

    def rollback(self, version: int | None = None) -> None:
        """Serve a kept version again, by default the previous one. Retraining goes on."""
        with self.guard:
            self.engine.roll_back(version)

    def pin(self, version: int | None = None) -> None:
        """Serve this version, by default the present one, and retrain no more until `unpin`."""
        with self.guard:
            self.engine.pin(version)

    def unpin(self) -> None:
        with self.guard:
            self.engine.unpin()

    def request_fit(self) -> None:
        """Retrain now, unless a fit is under way. The new model must still pass its check."""
        with self.guard:
            self.engine.request_fit()

    @showing_options
    def adjust(self, **changes: Unpack[AllKeywords]) -> None:
        """Change any option. The rows are kept, and the parts concerned are rebuilt from them.

        A change that is refused, such as that of the task once there are labels, changes nothing.
        """
        with self.guard:
            if differences := self.differences(dict(changes)):
                self.engine = snapshot.adjusted(self.engine, differences)

    def differences(self, given: dict[str, Any]) -> dict[str, Any]:
        """The options that `adjust` would change, with their new values."""
        task = self.engine.converter.targets.task
        if task != "auto" and given.get("task") == "auto":  # labels have settled it
            given = given | {"task": self.options.task}
        return self.options.differences(given)

    @property
    def wanted_fit(self) -> int | None:
        """The number of the fit that waits to be run or installed, if any. Cheap to poll."""
        return self.engine.trainer.wanted_fit

    def fit_job(self) -> FitJob | None:
        """The wanted fit, on copies of the labels so far, to be run in any thread or process."""
        with self.guard:
            return self.engine.fit_job()

    def install(self, result: FitResult) -> None:
        """A result for a request that has been withdrawn or answered is ignored."""
        with self.guard:
            if result.attempt == self.wanted_fit:
                self.engine.install(result)

    def save(self, path: str | os.PathLike[str], allow_pickle: bool = False) -> None:
        """Write the whole state atomically. Only your own estimator needs `allow_pickle`."""
        with self.guard, atomic_write(path) as file:
            archive.write(self.state(), file, allow_pickle)

    def to_bytes(self, allow_pickle: bool = False) -> bytes:
        with self.guard:
            return archive.to_bytes(self.state(), allow_pickle)

    @classmethod
    def from_bytes(
        cls, data: bytes, allow_pickle: bool = False, background_fits: bool = False
    ) -> "Stealthy":
        return cls._read(io.BytesIO(data), allow_pickle, background_fits)

    def state(self) -> schema.State:
        """What `save` writes, as JSON values and arrays. It shares memory with the engine."""
        with self.guard:
            return snapshot.save(self.engine)

    def __repr__(self) -> str:
        names = "/".join(getattr(part, "name", type(part).__name__) for part in self.engine.parts)
        status = self.status()
        return (
            f"<Stealthy {names}: {status.predictions:,} predictions, "
            f"{status.labels:,} labels, model version {status.model_version}>"
        )

    @classmethod
    def _read(cls, file: IO[bytes], allow_pickle: bool, background_fits: bool) -> "Stealthy":
        stealthy = cls.__new__(cls)
        stealthy.guard = Guard()
        with archive.refusing_damage():
            state = archive.read(file, allow_pickle)
            stealthy.engine = snapshot.load(state, stealthy.guard, background_fits)
        return stealthy


def load(
    path: str | os.PathLike[str], allow_pickle: bool = False, background_fits: bool = False
) -> Stealthy:
    """Continue a stream from `Stealthy.save`. It runs no code from the file unless allowed to."""
    with Path(path).open("rb") as file:
        try:
            return Stealthy._read(file, allow_pickle, background_fits)
        except StateError as error:
            raise StateError(f"{path}: {error}") from error
