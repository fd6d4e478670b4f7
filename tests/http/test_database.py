import contextlib
import sqlite3
import threading

from driftline.adapters.http import database
from driftline.adapters.http.database import JournalWriter, create_journal, read_journal


def use_connections(monkeypatch, factory):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, factory=factory, **k))


def test_no_checkpoint_copies_from_a_wal_that_was_reset_as_it_began(tmp_path, monkeypatch):
    """That is the race in which SQLite before 3.51.3 loses commits."""
    path, copied = tmp_path / "journal", []
    about_to_checkpoint, written = threading.Semaphore(0), threading.Semaphore(0)

    class Pausing(sqlite3.Connection):
        def execute(self, sql, *values):
            if "wal_checkpoint" not in sql or len(copied) == 4:
                return super().execute(sql, *values)
            about_to_checkpoint.release()
            written.acquire()
            before = path.read_bytes()
            cursor = super().execute(sql)
            copied.append(path.read_bytes() != before)
            return cursor

    def wal_salt():  # it changes with each reset
        return (tmp_path / "journal-wal").read_bytes()[16:24]

    use_connections(monkeypatch, Pausing)
    monkeypatch.setattr(database, "FLUSH_SECONDS", 0.01)
    create_journal(path)
    was_reset = []
    with contextlib.closing(JournalWriter(path, fsync=False)) as writer:
        writer.append(b"first")
        for should_write in (False, False, True, False):
            about_to_checkpoint.acquire()
            salt = wal_salt()
            if should_write:
                writer.append(b"second")
            was_reset.append(wal_salt() != salt)
            written.release()
    assert was_reset == [False, False, True, False]
    assert copied[2:] == [False, True]
    assert list(read_journal(path, read_only=False)) == [b"first", b"second"]


def test_a_journal_is_made_without_serialize(tmp_path, monkeypatch):
    class WithoutSerialize(sqlite3.Connection):
        serialize = None

    use_connections(monkeypatch, WithoutSerialize)
    create_journal(path := tmp_path / "journal")
    with contextlib.closing(JournalWriter(path, fsync=False)) as writer:
        writer.append(b"entry")
    assert list(read_journal(path, read_only=False)) == [b"entry"]
    assert list(tmp_path.iterdir()) == [path]


def test_every_connection_to_a_journal_asks_macos_for_a_full_sync(tmp_path, monkeypatch):
    settings = []

    class Recording(sqlite3.Connection):
        def close(self):
            settings.append(self.execute("PRAGMA fullfsync").fetchone())
            super().close()

    create_journal(path := tmp_path / "journal")
    use_connections(monkeypatch, Recording)
    JournalWriter(path, fsync=True).close()
    database.seal_journal(path)
    assert set(settings) == {(1,)}
