"""Stealthy: the loop as users call it."""

import io
import os
from pathlib import Path
from typing import IO, Any

import numpy as np

from driftline import detectors, models, policies
from driftline.core.atomic import atomic_write
from driftline.core.component import Registry
from driftline.core.errors import DataError, SettingError, StateError, unknown
from driftline.core.state import State, require_within
from driftline.inputs.calls import take_in
from driftline.inputs.convert import encode
from driftline.inputs.tables import as_table
from driftline.pipeline.components import Components, assemble
from driftline.pipeline.engine import ROWS_PER_CHECKPOINT, Loop
from driftline.pipeline.events import Event
from driftline.pipeline.join import Ledger
from driftline.pipeline.options import ADJUSTABLE, Options
from driftline.pipeline.output import Prediction, Predictions
from driftline.pipeline.status import Status, status_of
from driftline.pipeline.steps import Answers
from driftline.pipeline.training.fit import FitJob, FitResult
from driftline.pipeline.training.versions import Version
from driftline.state import archive

_REGISTRIES: tuple[Registry[Any], ...] = (models.registry, detectors.registry, policies.registry)


class Stealthy:
    """Predicts rows, joins their labels by id, detects drift, retrains and swaps the model.

    The model, detector and policy are names or objects; the model may also be a scikit-learn or
    river estimator. `options` are the fields of `driftline.pipeline.options.Options`.
    With `background_fits`, the caller runs each `fit_job()` and hands the result to `install`.
    One thread at a time may call it.
    """

    def __init__(
        self,
        model: Any = "auto",
        detector: Any = "auto",
        policy: Any = "auto",
        *,
        background_fits: bool = False,
        **options: Any,
    ) -> None:
        chosen = Options.from_settings(dict(options, model=model, detector=detector, policy=policy))
        self._set_up(chosen, assemble(chosen), background_fits)

    def _set_up(self, options: Options, parts: Components, background_fits: bool) -> None:
        self.options = options
        self.ledger = Ledger(options, slack=ROWS_PER_CHECKPOINT)
        self.loop = Loop(options, parts, self.ledger.ids_of)
        self.loop.background_fits = background_fits

    def predict(self, rows: Any, ids: Any = None) -> Predictions:
        """Answer dicts, a 2-D array or a data frame.

        A row's id comes from `ids`, else from its `id_field`, else it is the row's number.
        An id seen before gets the same answer again.
        """
        return self.process(rows, ids, [], [])

    def predict_one(self, row: Any, id: Any = None) -> Prediction:
        if hasattr(row, "to_dict"):  # a row of a pandas frame
            row = row.to_dict()
        return self.process([row], None if id is None else [id], [], [])[0]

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
        """
        loop = self.loop
        call = take_in(loop, rows, ids, label_ids, labels, after, skip_bad)
        joined = self.ledger.join(loop.rows, call.keys, call.labels)
        served = loop.submit(call.batch, joined.subjects, joined.labels)
        if joined.keys:
            self.ledger.remember(joined, served)
        if call.kept is not None:
            served = Answers(*(field[call.kept] for field in served))
        shown = joined.keys
        if call.ids is not None:
            pairs = zip(call.ids, joined.keys, strict=True)
            shown = [key if type(key) is int else given for given, key in pairs]
        return Predictions(shown, served, loop.targets.classes, call.rejected)

    def peek(self, rows: Any) -> Predictions:
        """Answer rows without storing them or changing anything. They cannot be labelled."""
        loop = self.loop
        try:
            batch = encode(loop.schema, as_table(rows))
        finally:
            loop.schema.roll_back()
        if batch.rejected:
            raise batch.rejected[0]
        return Predictions([None] * len(batch.x), loop.peek(batch), loop.targets.classes, [])

    def room(self) -> tuple[int, int]:
        """How many more rows, and early labels, can wait before the oldest are dropped."""
        self.loop.catch_up()
        options, early = self.options, len(self.ledger.early)
        return options.max_pending - self.loop.waiting, options.max_early_labels - early

    @property
    def classes(self) -> list[Any]:
        """Those learned so far, in order of first appearance."""
        return list(self.loop.targets.classes)

    @property
    def events(self) -> list[Event]:
        """The most recent drifts, fits, label requests and notices, oldest first."""
        return self.events_since(0)

    @property
    def event_count(self) -> int:
        self.loop.observe()
        return self.loop.log.count

    def events_since(self, count: int) -> list[Event]:
        """The kept events that came after `event_count` was `count`."""
        self.loop.observe()
        return self.loop.log.since(count)

    def status(self) -> Status:
        return status_of(self.loop, self.ledger)

    def diagnostics(self) -> list[dict[str, Any]]:
        """The last `history_size` rows: what was served, its error and the detector's signal."""
        self.loop.observe()
        return [dict(entry) for entry in self.loop.diagnostics.entries.values()]

    def versions(self) -> list[Version]:
        return self.loop.trainer.versions.listed()

    def rollback(self, version: int | None = None) -> None:
        """Serve a kept version again, by default the previous one. Retraining goes on."""
        loop, trainer = self.loop, self.loop.trainer
        loop.observe()
        before = trainer.versions.serving
        trainer.versions.roll_back(version, loop.layout, trainer.window.last(0), loop.rows)
        trainer.is_obsolete = False
        if trainer.versions.serving != before:
            trainer.schedule.request = None
            loop.monitor.restart_errors(loop.rows)
            loop.notify(f"Went from version {before} to version {trainer.versions.serving}.")
        loop.resume()

    def pin(self, version: int | None = None) -> None:
        """Serve this version, by default the present one, and retrain no more until `unpin`."""
        trainer = self.loop.trainer
        self.rollback(trainer.versions.serving if version is None else version)
        trainer.versions.pinned, trainer.schedule.request = True, None
        self.loop.notify(f"Pinned version {trainer.versions.serving}.")
        self.loop.resume()

    def unpin(self) -> None:
        if self.loop.trainer.versions.pinned:
            self.loop.trainer.versions.pinned = False
            self.loop.notify("Unpinned the model.")
            self.loop.resume()

    def request_fit(self) -> None:
        """Retrain now, unless a fit is under way. The new model must still pass its check."""
        loop, trainer = self.loop, self.loop.trainer
        loop.catch_up()
        if trainer.versions.pinned:
            raise SettingError(f"version {trainer.versions.serving} is pinned; unpin it first")
        if not loop.labels:
            raise DataError("there are no labelled rows to train on yet")
        if trainer.schedule.request is None:
            trainer.schedule.ask("request", loop.now)
            loop.resume()

    def adjust(self, **changes: Any) -> None:
        """Change options on which nothing learned depends, such as `max_pending`."""
        if fixed := changes.keys() - set(ADJUSTABLE):
            raise unknown("adjustable option", min(fixed), ADJUSTABLE)
        checked = Options(**changes)
        self.loop.observe()
        for name in changes:
            setattr(self.options, name, getattr(checked, name))

    @property
    def wanted_fit(self) -> int | None:
        """The number of the fit that waits to be run or installed, if any. Cheap to poll."""
        schedule = self.loop.trainer.schedule
        return None if schedule.request is None else schedule.attempt

    def fit_job(self) -> FitJob | None:
        """The wanted fit, on copies of the labels so far, to be run in any thread or process."""
        return self.loop.fit_job()

    def install(self, result: FitResult) -> None:
        self.loop.install(result)

    def save(self, path: str | os.PathLike[str], allow_pickle: bool = False) -> None:
        """Write the whole state atomically. Only your own estimator needs `allow_pickle`."""
        state = self.state()
        with atomic_write(path) as file:
            archive.write(state, file, allow_pickle)

    def to_bytes(self, allow_pickle: bool = False) -> bytes:
        return archive.to_bytes(self.state(), allow_pickle)

    @classmethod
    def from_bytes(
        cls, data: bytes, allow_pickle: bool = False, background_fits: bool = False
    ) -> "Stealthy":
        return cls._read(io.BytesIO(data), allow_pickle, background_fits)

    def __repr__(self) -> str:
        model, detector, policy = (
            getattr(part, "name", type(part).__name__) for part in self._parts()
        )
        status = self.status()
        return (
            f"<Stealthy {model}/{detector}/{policy}: {status.predictions:,} predictions, "
            f"{status.labels:,} labels, model version {status.model_version}>"
        )

    def _parts(self) -> Components:
        trainer = self.loop.trainer
        return Components(trainer.versions.model, self.loop.monitor.detector, trainer.policy)

    def state(self) -> State:
        """What `save` writes, as JSON values and arrays. It shares memory with the loop."""
        options, parts = self.options.settings(), {}
        for registry, part in zip(_REGISTRIES, self._parts(), strict=True):
            options[registry.kind] = registry.name_of(part)
            parts[registry.kind] = part.settings()
        state = {"loop": self.loop.state(), "ledger": self.ledger.state()}
        return {"options": options, "settings": parts, **state}

    @classmethod
    def _read(cls, file: IO[bytes], allow_pickle: bool, background_fits: bool) -> "Stealthy":
        state = archive.read(file, allow_pickle)
        with archive.refusing_damage():
            options = Options.from_settings(state["options"])
            parts: list[Any] = [
                registry.create(getattr(options, registry.kind), **state["settings"][registry.kind])
                for registry in _REGISTRIES
            ]
            stealthy = cls.__new__(cls)
            stealthy._set_up(options, Components(*parts), background_fits)
            stealthy.loop.restore(state["loop"])
            stealthy.ledger.restore(state["ledger"])
            if stealthy.loop.targets.task != "regress":
                early = np.fromiter(stealthy.ledger.early.values(), np.float64)
                require_within(early, 0, len(stealthy.loop.targets.codes), "an early label")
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
