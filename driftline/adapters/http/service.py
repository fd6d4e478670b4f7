"""The learning server: a journaled pipeline that undoes whatever it could not write down."""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from driftline.adapters.codecs.answers import answers
from driftline.adapters.codecs.messages import Batch
from driftline.adapters.http.replies import Refusal
from driftline.adapters.http.store import FolderStore
from driftline.adapters.live.fits import FitProcess
from driftline.adapters.live.journal import Command
from driftline.adapters.live.learner import Learner
from driftline.adapters.live.prometheus import Metrics
from driftline.core.errors import DataError, SettingError
from driftline.pipeline.output import Prediction
from driftline.pipeline.stealthy import Stealthy

log = logging.getLogger(__name__)

_STORE_ERRORS = (OSError, sqlite3.Error)


class Service:
    """All calls that change the pipeline come from one thread. Others read it under `lock`."""

    def __init__(
        self, store: FolderStore, start: Callable[[], Stealthy], metrics: Metrics, fits: FitProcess
    ) -> None:
        self.lock = threading.Lock()
        self._store = store
        self._restore = lambda: Learner(store, start, metrics, fits)
        self._learner = self._restore()
        self._learner.ensure_snapshot()
        self._disk_problem: str | None = None
        self._failure: BaseException | None = None

    @property
    def stealthy(self) -> Stealthy:
        return self._learner.stealthy

    def healthy(self) -> bool:
        return self._failure is None

    def ready(self) -> bool:
        return self._failure is None and self._disk_problem is None

    def shards(self) -> dict[int, "Service"]:
        return {0: self}

    def adopt(self, given: Mapping[str, Any]) -> None:
        self._learner.adopt(given)

    def serve(self, batch: Batch) -> list[Prediction]:
        with self._changing():
            predictions = self._learner.process(batch)
        return answers(predictions)

    def command(self, command: Command) -> None:
        with self._changing():
            self._learner.command(command)

    def poll(self) -> None:
        """Look after fits and snapshots. Raises if the server cannot go on."""
        if self._failure is not None:
            raise self._failure
        with contextlib.suppress(Refusal), self._changing():
            self._learner.poll_fits()
            if self._learner.snapshot_due and not self._store.writing_snapshot:
                self._learner.snapshot(self._store.snapshot_in_background)

    def report_or_recover(self) -> None:
        """Log new events, or see whether a full disk has room again."""
        if self._disk_problem is None:
            with contextlib.suppress(Refusal), self._changing():
                self._learner.new_events()
            return
        with contextlib.suppress(*_STORE_ERRORS):
            self._store.probe()
            self._disk_problem = None
            log.info("the journal can be written again")

    def close(self) -> None:
        """A last snapshot spares the next start a replay."""
        if self.ready() and self._learner.journal_bytes:
            with contextlib.suppress(*_STORE_ERRORS):
                self._learner.snapshot(self._store.snapshot_in_background)
        self._learner.close()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        if not self.ready():
            raise self._unavailable()
        with self.lock:
            try:
                yield
            except (DataError, SettingError):
                raise  # the pipeline refused before it changed anything
            except _STORE_ERRORS as error:
                self._disk_problem = f"the journal cannot be written: {error}"
                log.error(self._disk_problem)
                self._undo()
                raise self._unavailable() from None
            except Exception as error:
                log.exception("the pipeline failed; restoring it from the journal")
                self._undo()
                raise Refusal(500, f"internal error: {type(error).__name__}") from None

    def _unavailable(self) -> Refusal:
        if self._disk_problem is None:
            return Refusal(503, "the server is stopping")
        return Refusal(507, self._disk_problem, {"retry-after": "1"})

    def _undo(self) -> None:
        self._learner.close()
        try:
            self._learner = self._restore()
        except Exception as error:
            self._failure = error
