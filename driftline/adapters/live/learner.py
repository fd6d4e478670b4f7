"""A loop whose every change is written to a store, and whose fits run in the background."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from driftline.adapters.codecs.messages import Batch, ColumnBatch
from driftline.adapters.live.fits import BackgroundFit, Fitter, fit_here
from driftline.adapters.live.journal import (
    Adjust,
    Command,
    Entry,
    Store,
    apply,
    pack,
    process,
    replay,
)
from driftline.adapters.live.prometheus import Metrics
from driftline.adapters.live.start import adjustments, live_loop
from driftline.core.errors import StateError
from driftline.pipeline.events import Event
from driftline.pipeline.output import Predictions
from driftline.pipeline.stealthy import Stealthy

log = logging.getLogger(__name__)

MIN_JOURNAL_BYTES = 64 << 20
MAX_REPLAY_SECONDS = 5.0
# Seconds of work for each second spent on snapshots, when replay time is what calls for them.
WORK_PER_SNAPSHOT = 100


class Learner:
    """Restores the loop from the store, or takes a new one from `start`.

    After an error from the store, memory is ahead of it: close this learner and make another.
    """

    def __init__(
        self,
        store: Store,
        start: Callable[[], Stealthy],
        metrics: Metrics,
        fitter: Fitter = fit_here,
        work_per_snapshot: float = WORK_PER_SNAPSHOT,
    ) -> None:
        self._store, self._metrics, self._fitter = store, metrics, fitter
        self._work_per_snapshot = work_per_snapshot
        self._fit: BackgroundFit | None = None
        state, entries = store.read()
        self.loop = start() if state is None else live_loop(state)
        self._has_snapshot = state is not None
        self._state_bytes, self._snapshot_seconds = len(state or b""), 0.0
        self.journal_bytes, started = 0, time.perf_counter()
        del state
        for entry in entries:
            if not self._has_snapshot:
                raise StateError("the journal has lost the snapshot that it starts from")
            replay(self.loop, entry)
            self.journal_bytes += len(entry)
        self._events_seen = self.loop.event_count
        self._replay_seconds = time.perf_counter() - started

    def process(self, batch: Batch | ColumnBatch, skip_bad: bool = False) -> Predictions:
        """Without `skip_bad`, a bad row or label raises RowError and nothing changes."""
        self.anchor()
        started = time.perf_counter()
        predictions = process(self.loop, batch, skip_bad)
        self._replay_seconds += time.perf_counter() - started
        self._append(batch)
        return predictions

    def adopt(self, given: Mapping[str, Any]) -> None:
        """Take on the options that a user gave, or refuse those that the state cannot change."""
        if changes := adjustments(self.loop, given):
            self.command(Adjust(changes))

    def command(self, command: Command | Adjust) -> None:
        """An order that the loop refuses raises DriftlineError, and nothing changes."""
        self.anchor()
        apply(self.loop, command)
        self._append(command)

    @property
    def fitting(self) -> bool:
        return self._fit is not None

    @property
    def fit_ready(self) -> bool:
        """Whether `tend` has a finished fit to write to the store."""
        return self._fit is not None and self._fit.done

    def tend(self, install: bool = True) -> None:
        """Hand a finished fit to the loop, and start the next if one is due."""
        if install and self._fit is not None and self._fit.done:
            fit, self._fit = self._fit, None
            self._metrics.fit_seconds.observe(fit.seconds)
            if fit.result.attempt == self.loop.wanted_fit:
                self.anchor()
                self.loop.install(fit.result)
                self._append(fit.entry)
        if self._fit is None and (job := self.loop.fit_job()) is not None:
            self._fit = BackgroundFit(job, self._fitter)

    def new_events(self) -> list[Event]:
        """The events since the last call, also logged. Those of a replay are left out."""
        events = self.loop.events_since(self._events_seen)
        self._events_seen = self.loop.event_count
        for event in events:
            fields = msgspec.to_builtins(event)
            log.info(fields.pop("summary", "") or fields["type"], extra={"fields": fields})
        return events

    @property
    def snapshot_due(self) -> bool:
        """Whether the journal has outgrown the state, or would be slow to replay."""
        slow = max(MAX_REPLAY_SECONDS, self._work_per_snapshot * self._snapshot_seconds)
        large = max(MIN_JOURNAL_BYTES, 2 * self._state_bytes)
        return self.journal_bytes > large or self._replay_seconds > slow

    def snapshot(self, keep: Callable[[Stealthy], int] | None = None) -> None:
        """`keep` is a store's own way to take the state, which returns its size."""
        started = time.perf_counter()
        if keep is None:
            self._store.snapshot(state := self.loop.to_bytes())
        self._state_bytes = len(state) if keep is None else keep(self.loop)
        self._has_snapshot, self._snapshot_seconds = True, time.perf_counter() - started
        self.journal_bytes, self._replay_seconds = 0, 0.0
        self._metrics.snapshot_bytes.set(self._state_bytes)

    def close(self) -> None:
        """Give up a fit in progress. The next learner on this store starts it again."""
        self._fit = None

    def anchor(self) -> None:
        """Give a new store its first snapshot, with the settings and the warm start."""
        if not self._has_snapshot:
            self.snapshot()

    def _append(self, entry: Entry) -> None:
        data = pack(entry)
        self._store.append(data)
        self.journal_bytes += len(data)
