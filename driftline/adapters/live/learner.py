"""A pipeline whose every change is written to a store, and whose fits run in the background."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from driftline.adapters.codecs.messages import Batch, ColumnBatch
from driftline.adapters.live import journal
from driftline.adapters.live.fits import BackgroundFit, FitProcess
from driftline.adapters.live.journal import Adjust, Command, Entry, Observe, Store
from driftline.adapters.live.prometheus import Metrics
from driftline.adapters.live.start import check_fields
from driftline.core.errors import StateError
from driftline.pipeline.events import Event
from driftline.pipeline.output import Predictions
from driftline.pipeline.stealthy import Stealthy

log = logging.getLogger(__name__)

# Chosen by hand.
MIN_JOURNAL_BYTES = 64 << 20
MAX_REPLAY_SECONDS = 5.0
# Seconds of work for each second spent on snapshots, when replay time is what calls for them.
WORK_PER_SNAPSHOT = 100


class Learner:
    """Restores the pipeline from the store, or takes a new one from `start`.

    After an error from the store, memory is ahead of it: close this learner and make another.
    """

    def __init__(
        self,
        store: Store,
        start: Callable[[], Stealthy],
        metrics: Metrics,
        fits: FitProcess,
        work_per_snapshot: float = WORK_PER_SNAPSHOT,
    ) -> None:
        self._store, self._metrics, self._fits = store, metrics, fits
        self._work_per_snapshot = work_per_snapshot
        self._fit: BackgroundFit | None = None
        state, entries = store.read()
        self.stealthy = start() if state is None else journal.reopened(state)
        self.stealthy.engine.log.collect()
        was_rebuilt = self.stealthy.engine.was_rebuilt
        self._unreported = self.stealthy.events[-1:] if was_rebuilt else []
        self._has_snapshot = state is not None
        self._state_bytes, self._snapshot_seconds = len(state or b""), 0.0
        self.journal_bytes, started = 0, time.perf_counter()
        del state
        for entry in entries:
            if not self._has_snapshot:
                raise StateError("the journal has lost the snapshot that it starts from")
            journal.replay(self.stealthy, entry)
            self.journal_bytes += len(entry)
        # A rebuilt part calls for a snapshot, so that no later start has to rebuild it again.
        self._replay_seconds = math.inf if was_rebuilt else time.perf_counter() - started

    def process(self, batch: Batch | ColumnBatch, skip_bad: bool = False) -> Predictions:
        """Without `skip_bad`, a bad row or label raises RowError and nothing changes."""
        self._prepare()
        started = time.perf_counter()
        predictions = journal.process(self.stealthy, batch, skip_bad)
        self._replay_seconds += time.perf_counter() - started
        self._append(batch, predictions)
        return predictions

    def adopt(self, given: Mapping[str, Any]) -> None:
        """Take on the options that a user gave."""
        if changes := self.stealthy.differences(dict(given)):
            check_fields(self.stealthy.options.settings() | changes)
            self.command(Adjust(changes))

    def command(self, order: Command | Adjust) -> None:
        """An order that is refused raises DriftlineError, and nothing changes."""
        self._prepare()
        started = time.perf_counter()
        journal.obey(self.stealthy, order)
        self._replay_seconds += time.perf_counter() - started
        self._append(order)

    @property
    def fitting(self) -> bool:
        return self._fit is not None

    @property
    def fit_ready(self) -> bool:
        """Whether `poll_fits` has a finished fit to write to the store."""
        return self._fit is not None and self._fit.done

    def poll_fits(self) -> None:
        """Install a finished fit, and start the next if one is due."""
        if self._fit is not None and self._fit.done:
            fit, self._fit = self._fit, None
            self._metrics.fit_seconds.observe(fit.seconds)
            if fit.result.attempt == self.stealthy.wanted_fit:
                self._prepare()
                self.stealthy.install(fit.result)
                self._append(fit.entry)
        if self._fit is None and self.stealthy.wanted_fit and (job := self.stealthy.fit_job()):
            self._fit = BackgroundFit(job, self._fits)

    def new_events(self) -> list[Event]:
        """The events since the last call, also logged. Those of a replay are left out."""
        self._observe()
        events, self._unreported = self._unreported, []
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
        self._observe()  # a replica reads on in the journal, so that must have every event
        if keep is None:
            self._store.snapshot(state := self.stealthy.to_bytes())
        self._state_bytes = len(state) if keep is None else keep(self.stealthy)
        self._has_snapshot, self._snapshot_seconds = True, time.perf_counter() - started
        self.journal_bytes, self._replay_seconds = 0, 0.0
        self._metrics.snapshot_bytes.set(self._state_bytes)

    def close(self) -> None:
        """Give up a fit in progress. The next learner on this store starts it again."""
        self._fit = None

    def ensure_snapshot(self) -> None:
        """Give a new store its first snapshot, with the settings and the warm start."""
        if not self._has_snapshot:
            self.snapshot()

    def _observe(self) -> None:
        with self.stealthy.guard:
            self.stealthy.engine.observe()
        self._journal_events()

    def _prepare(self) -> None:
        self.ensure_snapshot()
        self._journal_events()

    def _journal_events(self) -> None:
        """Those that came between calls, when someone had the detectors look."""
        if events := self.stealthy.engine.log.collect():
            self._write(journal.pack(Observe(), events), events)

    def _append(self, entry: Entry, predictions: Predictions | None = None) -> None:
        events = self.stealthy.engine.log.collect()
        self._write(journal.pack(entry, events, predictions), events)

    def _write(self, data: bytes, events: list[Event]) -> None:
        self._store.append(data)
        self.journal_bytes += len(data)
        self._unreported += events
