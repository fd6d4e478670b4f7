import contextlib

import pytest

from driftline import Stealthy
from driftline.adapters.http import store as store_module
from driftline.adapters.http.store import FolderStore
from driftline.core.errors import StateError


def contents(folder):
    with contextlib.closing(FolderStore(folder)) as store:
        state, entries = store.read()
        return state, list(entries)


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(FolderStore(tmp_path)) as store:
        store.snapshot(b"first")
        store.append(b"one entry")
        yield store


def test_a_snapshot_replaces_everything_before_it(store, tmp_path):
    store.snapshot(b"second")
    store.append(b"another")
    store.close()
    assert contents(tmp_path) == (b"second", [b"another"])
    assert not list(tmp_path.glob("*-1.*"))


def test_a_snapshot_that_fails_loses_nothing(store, tmp_path, monkeypatch):
    write = store_module.atomic_write

    def full_for_snapshots(path):
        if path.suffix == ".state":
            raise OSError("No space left on device")
        return write(path)

    monkeypatch.setattr(store_module, "atomic_write", full_for_snapshots)
    store.snapshot_in_background(Stealthy("linear", "inactive"))
    store.append(b"another")
    store.close()
    assert contents(tmp_path) == (b"first", [b"one entry", b"another"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"one entry", b"0ne entry"),
    ],
)
def test_a_damaged_journal_is_refused_and_left_alone(store, tmp_path, damage):
    store.close()
    journal = tmp_path / "journal-1.sqlite"
    journal.write_bytes(damaged := damage(journal.read_bytes()))
    with pytest.raises(StateError, match=r"journal-1\.sqlite is missing or damaged"):
        contents(tmp_path)
    assert journal.read_bytes() == damaged


def test_a_missing_journal_is_refused(store, tmp_path):
    store.close()
    (tmp_path / "journal-1.sqlite").unlink()
    with pytest.raises(StateError, match="missing"):
        contents(tmp_path)
