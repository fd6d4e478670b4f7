"""A server's state folder: a snapshot, and an SQLite journal of the calls since.

Each snapshot opens a generation: `snapshot-N.state`, then `journal-N.sqlite`. The snapshot is
written in the background, and older generations are deleted only once it is on the disk.
"""

import contextlib
import logging
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from driftline.core.atomic import atomic_write
from driftline.core.errors import StateError

log = logging.getLogger(__name__)

_SNAPSHOT, _JOURNAL = "snapshot-{}.state", "journal-{}.sqlite"
_SPARE = 256 << 10


class FolderInUse(StateError):
    """Another process holds the state folder."""


def holds_state(folder: Path) -> bool:
    return any(folder.glob(_SNAPSHOT.format("*")))


class FolderStore:
    """Holds the folder's lock until it is closed, or its process dies."""

    def __init__(self, folder: Path, fsync: bool = False) -> None:
        self.folder, self._fsync = folder, fsync
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = filelock.FileLock(folder / "lock", blocking=False, thread_local=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise FolderInUse(f"{folder} is in use by another server") from None
        for draft in [*folder.glob(".snapshot-*.tmp"), *folder.glob(".journal-*.tmp")]:
            draft.unlink()  # left by a crash
        self._journal: sqlite3.Connection | None = None
        self._writer: threading.Thread | None = None
        self._unflushed, self._last_size = False, 0

    def read(self) -> tuple[bytes | None, Iterator[bytes]]:
        self._settle()
        first = max(self._generations(_SNAPSHOT), default=0)
        journals = [number for number in self._generations(_JOURNAL) if number >= first]
        if not first:
            return None, self._entries(journals)
        # A journal is made before its snapshot, so every one from there on must exist.
        numbers = list(range(first, max(journals, default=first) + 1))
        return self._path(_SNAPSHOT, first).read_bytes(), self._entries(numbers)

    def append(self, entry: bytes) -> None:
        self._last_size = len(entry)
        self._open_journal().execute(
            "INSERT INTO journal (checksum, entry) VALUES (?, ?)", (zlib.crc32(entry), entry)
        )
        self._unflushed = not self._fsync

    def snapshot(self, state: bytes) -> None:
        self._settle()
        number = max(self._generations(_JOURNAL), default=0) + 1
        with atomic_write(self._path(_JOURNAL, number)) as file:
            file.write(_empty_journal())
        if holds_state(self.folder):
            self._writer = threading.Thread(target=self._try_to_keep, args=(number, state))
            self._writer.start()
        else:
            self._keep(number, state)

    @property
    def writing_snapshot(self) -> bool:
        return self._writer is not None and self._writer.is_alive()

    def flush(self) -> None:
        """Make the entries so far survive a power cut. They survive the process without it."""
        if self._unflushed:
            self._open_journal().execute("PRAGMA wal_checkpoint(PASSIVE)")
            self._unflushed = False

    def probe(self) -> None:
        """Raise as `append` would if there were no room for its last entry and some more."""
        journal = self._open_journal()
        journal.execute("PRAGMA wal_checkpoint(PASSIVE)")
        journal.execute("REPLACE INTO probe VALUES (1, zeroblob(?))", (self._last_size + _SPARE,))
        journal.execute("DELETE FROM probe")

    def close(self) -> None:
        self._settle()
        self._lock.release()

    def _settle(self) -> None:
        if self._writer is not None:
            self._writer.join()
        if self._journal is not None:
            self._journal.close()
        self._journal, self._writer, self._unflushed = None, None, False

    def _open_journal(self) -> sqlite3.Connection:
        if self._journal is None:
            self._journal = self._connect(max(self._generations(_JOURNAL)))
            self._journal.execute("PRAGMA journal_mode = WAL")
        return self._journal

    def _connect(self, number: int) -> sqlite3.Connection:
        address = f"{self._path(_JOURNAL, number).resolve().as_uri()}?mode=rw"
        journal = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
        # With exclusive locking, the log needs no shared-memory file, so it reads on a full disk.
        journal.execute("PRAGMA locking_mode = EXCLUSIVE")
        journal.execute(f"PRAGMA synchronous = {'FULL' if self._fsync else 'NORMAL'}")
        return journal

    def _entries(self, numbers: list[int]) -> Iterator[bytes]:
        for number in numbers:
            try:
                with contextlib.closing(self._connect(number)) as journal:
                    rows = journal.execute("SELECT checksum, entry FROM journal ORDER BY number")
                    for checksum, entry in rows:
                        if not isinstance(entry, bytes) or zlib.crc32(entry) != checksum:
                            raise sqlite3.DatabaseError("an entry fails its checksum")
                        yield entry
            except sqlite3.Error as error:
                path = self._path(_JOURNAL, number)
                raise StateError(f"{path} is missing or damaged: {error}") from None

    def _try_to_keep(self, number: int, state: bytes) -> None:
        try:
            self._keep(number, state)
        except OSError as error:
            log.warning("no snapshot was written, so the journal is kept: %s", error)

    def _keep(self, number: int, state: bytes) -> None:
        with atomic_write(self._path(_SNAPSHOT, number)) as file:
            file.write(state)
        for pattern in (_SNAPSHOT, _JOURNAL):
            for older in self._generations(pattern):
                if older < number:
                    self._path(pattern, older).with_suffix(".sqlite-wal").unlink(missing_ok=True)
                    self._path(pattern, older).unlink()

    def _path(self, pattern: str, number: int) -> Path:
        return self.folder / pattern.format(number)

    def _generations(self, pattern: str) -> list[int]:
        numbers = (path.stem.partition("-")[2] for path in self.folder.glob(pattern.format("*")))
        return sorted(int(number) for number in numbers if number.isdecimal())


def _empty_journal() -> bytes:
    with contextlib.closing(sqlite3.connect(":memory:")) as journal:
        journal.executescript(
            "CREATE TABLE journal (number INTEGER PRIMARY KEY, checksum INTEGER, entry BLOB);"
            "CREATE TABLE probe (number INTEGER PRIMARY KEY, filler BLOB);"
        )
        return journal.serialize()
