"""One generation of the journal, in an SQLite file."""

import contextlib
import logging
import shutil
import sqlite3
import tempfile
import threading
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path

from driftline.core.atomic import atomic_write
from driftline.core.errors import StateError

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.2
_WAL_PAGES = 8_000
_SEALED = 1
_LOCK_WAIT_SECONDS = 60  # a server keeps readers out while it replays, and waits for them


class JournalWriter:
    """An entry survives the process once `append` returns, and a power cut after the next flush.

    Flushes run in a thread, so that no request waits for the disk unless `fsync` says so.
    """

    def __init__(self, path: Path, fsync: bool) -> None:
        self._path, self._connection = path, _connect(path)
        self._connection.execute("PRAGMA journal_mode = WAL")
        self._connection.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'NORMAL'}")
        # Only a checkpoint between two writes lets the WAL start over. The thread leaves it little.
        self._connection.execute(f"PRAGMA wal_autocheckpoint = {_WAL_PAGES}")
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush, name="flush", daemon=True)
        self._flusher.start()

    def append(self, entry: bytes) -> None:
        self._connection.execute(
            "INSERT INTO journal (checksum, entry) VALUES (?, ?)", (zlib.crc32(entry), entry)
        )

    def probe(self, size: int) -> None:
        """Raise as `append` would if there were no room for this many bytes."""
        self._connection.execute("REPLACE INTO probe VALUES (1, zeroblob(?))", (size,))
        self._connection.execute("DELETE FROM probe")

    def close(self) -> None:
        self._closing.set()
        self._flusher.join()
        self._connection.close()

    def _flush(self) -> None:
        was_failing = False
        with (
            contextlib.closing(_connect(self._path)) as checkpointer,
            contextlib.closing(_connect(self._path)) as reader,
        ):
            while not self._closing.wait(FLUSH_SECONDS):
                try:
                    # SQLite before 3.51.3 can lose commits if a write resets the WAL just as a
                    # checkpoint begins. An open read rules that out: one that uses the WAL stops
                    # the reset, and one that does not stops the checkpoint from copying.
                    with reader:
                        reader.execute("BEGIN")
                        reader.execute("PRAGMA user_version").fetchall()
                        checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                    was_failing = False
                except sqlite3.Error as error:
                    if not was_failing:
                        log.warning("cannot flush %s: %s", self._path, error)
                    was_failing = True


def create_journal(path: Path) -> None:
    """Atomically, so that a journal without its tables is always a damaged one."""
    # Through a file, as not every build of Python has Connection.serialize.
    draft = path.with_name(f".{path.name}.tmp")
    try:
        with contextlib.closing(sqlite3.connect(draft)) as empty:
            empty.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                "CREATE TABLE journal (number INTEGER PRIMARY KEY, checksum INTEGER, entry BLOB);"
                "CREATE TABLE probe (number INTEGER PRIMARY KEY, filler BLOB);"
            )
        with atomic_write(path) as file:
            file.write(draft.read_bytes())
    finally:
        draft.unlink(missing_ok=True)


def seal_journal(path: Path) -> None:
    """Record on the disk that another journal follows this one."""
    with contextlib.closing(_connect(path)) as journal:
        journal.execute("PRAGMA synchronous = FULL")
        journal.execute(f"PRAGMA user_version = {_SEALED}")


def read_journal(path: Path, read_only: bool) -> Generator[bytes, None, bool]:
    """Yields the entries, and returns whether the journal is sealed.

    Only the holder of the folder's lock may read without `read_only`.
    """
    try:
        with (_open_read_only if read_only else _open_exclusively)(path) as journal:
            (version,) = journal.execute("PRAGMA user_version").fetchone()
            rows = journal.execute("SELECT checksum, entry FROM journal ORDER BY number")
            for checksum, entry in rows:
                if not isinstance(entry, bytes) or zlib.crc32(entry) != checksum:
                    raise sqlite3.DatabaseError("an entry fails its checksum")
                yield entry
    except (sqlite3.Error, FileNotFoundError) as error:
        raise StateError(f"{path} is missing or damaged: {error}") from None
    return version == _SEALED


@contextlib.contextmanager
def _open_exclusively(path: Path) -> Iterator[sqlite3.Connection]:
    """This needs no shared-memory file, so it also works on a full disk."""
    with contextlib.closing(_connect(path)) as journal:
        journal.execute("PRAGMA locking_mode = EXCLUSIVE")
        yield journal


@contextlib.contextmanager
def _open_read_only(path: Path) -> Iterator[sqlite3.Connection]:
    wal, shared_memory = Path(f"{path}-wal"), Path(f"{path}-shm")
    if wal.exists() and shared_memory.exists():  # its writer is running, or was killed
        with contextlib.closing(_connect(path, "mode=ro&readonly_shm=1")) as journal:
            yield journal
        return
    # Even a read-only connection would create those two files.
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(wal, Path(folder, wal.name))
        with _open_exclusively(shutil.copyfile(path, Path(folder, path.name))) as journal:
            yield journal


def _connect(path: Path, options: str = "mode=rw") -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{options}"
    connection = sqlite3.connect(uri, timeout=_LOCK_WAIT_SECONDS, uri=True, isolation_level=None)
    connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops at the drive's cache
    return connection
