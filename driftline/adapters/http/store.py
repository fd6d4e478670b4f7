"""A server's state folder: a snapshot, and a journal of the calls since.

Each snapshot opens a generation: `snapshot-N.state` and `journal-N.sqlite`. Older generations are
deleted only once the snapshot is on the disk. Until then each is sealed, so that the loss of the
journal after it shows.
"""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import filelock
import numpy as np

from driftline.adapters.http.database import (
    JournalWriter,
    create_journal,
    read_journal,
    seal_journal,
)
from driftline.core.atomic import atomic_write
from driftline.core.errors import StateError
from driftline.pipeline.stealthy import Stealthy
from driftline.state import archive

log = logging.getLogger(__name__)

_SNAPSHOT, _JOURNAL = "snapshot-{}.state", "journal-{}.sqlite"
_SPARE_BYTES = 256 << 10
_READ_ATTEMPTS = 4


class FolderInUse(StateError):
    """Another process holds the state folder."""


def holds_state(folder: Path) -> bool:
    return any(folder.glob(_SNAPSHOT.format("*")))


def read_folder(folder: Path) -> tuple[bytes, list[bytes]]:
    """The snapshot and the entries after it. A server may be running: nothing is changed."""
    failures = 0
    while True:
        files = set(folder.glob("*"))
        try:
            snapshot, entries = _read(folder, read_only=True)
            if snapshot is None:
                raise StateError(f"{folder} holds no state of a server")
            journal = list(entries)
            if set(folder.glob("*")) == files:
                return snapshot, journal
        except (StateError, FileNotFoundError):
            # A new generation replaces the files, and a journal is unreadable while it is opened.
            failures = failures + 1 if set(folder.glob("*")) == files else 0
            if failures == _READ_ATTEMPTS:
                raise
            time.sleep(0.1 * failures)


class FolderStore:
    """Holds the folder's lock until it is closed, or its process dies."""

    def __init__(self, folder: Path, fsync: bool = False) -> None:
        self.folder, self._fsync = folder, fsync
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = filelock.FileLock(folder / "lock", blocking=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise FolderInUse(f"{folder} is in use by another server") from None
        for draft in [*folder.glob(".snapshot-*.tmp"), *folder.glob(".journal-*.tmp")]:
            draft.unlink()  # left by a crash
        self._journal: JournalWriter | None = None
        self._writer: threading.Thread | None = None
        self._last_size = 0

    def read(self) -> tuple[bytes | None, Iterator[bytes]]:
        self._finish_writes()
        return _read(self.folder, read_only=False)

    def append(self, entry: bytes) -> None:
        self._last_size = len(entry)
        self._open_journal().append(entry)

    def snapshot(self, state: bytes) -> None:
        self._write_snapshot(self._next_generation(), lambda file: file.write(state))

    def snapshot_in_background(self, stealthy: Stealthy) -> int:
        """Holds up the caller only for a copy in memory. Returns about the size of the state."""
        sizes: list[int] = []
        write = partial(archive.write, _copied(stealthy.state(), sizes))
        self._writer = threading.Thread(
            target=self._write_or_warn,
            args=(self._next_generation(), write),
            name="snapshot",
        )
        self._writer.start()
        return sum(sizes)

    @property
    def writing_snapshot(self) -> bool:
        return self._writer is not None and self._writer.is_alive()

    def probe(self) -> None:
        """Raise as `append` would if there were no room for its last entry and some more."""
        self._open_journal().probe(self._last_size + _SPARE_BYTES)

    def close(self) -> None:
        self._finish_writes()
        self._lock.release()

    def _finish_writes(self) -> None:
        if self._writer is not None:
            self._writer.join()
        if self._journal is not None:
            self._journal.close()
        self._journal = self._writer = None

    def _next_generation(self) -> int:
        self._finish_writes()
        number = max(_generations(self.folder, _JOURNAL), default=0) + 1
        create_journal(self.folder / _JOURNAL.format(number))
        self._seal_older_journals()
        return number

    def _seal_older_journals(self) -> None:
        """After the newest exists, and before it takes entries: a crash between loses nothing."""
        first = max(_generations(self.folder, _SNAPSHOT), default=1)
        for number in range(first, max(_generations(self.folder, _JOURNAL))):
            seal_journal(self.folder / _JOURNAL.format(number))

    def _open_journal(self) -> JournalWriter:
        if self._journal is None:
            if self._writer is None:  # otherwise they are sealed, and being deleted
                self._seal_older_journals()
            newest = self.folder / _JOURNAL.format(max(_generations(self.folder, _JOURNAL)))
            self._journal = JournalWriter(newest, self._fsync)
        return self._journal

    def _write_or_warn(self, number: int, write: Callable[[BinaryIO], Any]) -> None:
        try:
            self._write_snapshot(number, write)
        except OSError as error:
            log.warning("no snapshot was written, so the journal is kept: %s", error)

    def _write_snapshot(self, number: int, write: Callable[[BinaryIO], Any]) -> None:
        with atomic_write(self.folder / _SNAPSHOT.format(number)) as file:
            write(file)
        for path in self.folder.iterdir():
            # SQLite may have left files beside its own.
            match = re.match(r"(?:snapshot|journal)-(\d+)\.(?:state|sqlite)", path.name)
            if match and int(match[1]) < number:
                path.unlink()


def _read(folder: Path, read_only: bool) -> tuple[bytes | None, Iterator[bytes]]:
    journals = _generations(folder, _JOURNAL)
    first = max(_generations(folder, _SNAPSHOT), default=0)

    def entries(number: int) -> Iterator[bytes]:
        # A journal is made before its snapshot, so all from there on must exist.
        while True:
            sealed = yield from read_journal(folder / _JOURNAL.format(number), read_only)
            if not sealed and number >= max(journals, default=0):
                return
            number += 1

    if first:
        return (folder / _SNAPSHOT.format(first)).read_bytes(), entries(first)
    # Journals without a snapshot are those of a first start that was cut short.
    if journals and (journals[0] > 1 or any(True for _ in entries(1))):
        raise StateError(f"{folder / _SNAPSHOT.format(journals[0])} is missing")
    return None, iter(())


def _generations(folder: Path, pattern: str) -> list[int]:
    numbers = (path.stem.partition("-")[2] for path in folder.glob(pattern.format("*")))
    return sorted(int(number) for number in numbers if number.isdecimal())


def _copied(state: Any, sizes: list[int]) -> Any:
    """A deep copy that does not visit each of a million ids. It lists its arrays' sizes."""
    if isinstance(state, np.ndarray):
        sizes.append(state.nbytes)
        return state.copy()
    if isinstance(state, dict):
        return {key: _copied(part, sizes) for key, part in state.items()}
    if not isinstance(state, list | tuple):
        return state
    if set(map(type, state)) <= {str, int, float}:
        return list(state)
    return [_copied(part, sizes) for part in state]
