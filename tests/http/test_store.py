import contextlib
import subprocess
import sys

import pytest

from driftline import Stealthy
from driftline.adapters.http import store as store_module
from driftline.adapters.http.store import FolderStore, read_folder
from driftline.core.errors import StateError
from tests.http.servers import wait_for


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


def fail(*_):
    raise OSError("No space left on device")


def test_a_snapshot_that_fails_loses_nothing(store, tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "atomic_write", fail)
    store.snapshot_in_background(Stealthy("linear", "inactive"))
    store.append(b"another")
    store.close()
    assert contents(tmp_path) == (b"first", [b"one entry", b"another"])


@pytest.mark.parametrize("read", [contents, read_folder])
@pytest.mark.parametrize("failing_step", ["create_journal", "seal_journal", "atomic_write"])
@pytest.mark.slow
def test_the_newest_journal_is_missed_after_an_interrupted_snapshot(
    store, tmp_path, monkeypatch, failing_step, read
):
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(store_module, failing_step, fail)
        store.snapshot(b"second")
    store.close()
    assert read(tmp_path) == (b"first", [b"one entry"])
    with contextlib.closing(FolderStore(tmp_path)) as restarted:
        restarted.append(b"another")
    assert read(tmp_path) == (b"first", [b"one entry", b"another"])
    newest = max(tmp_path.glob("journal-*.sqlite"))
    newest.unlink()
    with pytest.raises(StateError, match=f"{newest.name} is missing"):
        read(tmp_path)


@pytest.mark.parametrize("snapshots", [1, 2])
def test_a_missing_snapshot_is_named(store, tmp_path, snapshots):
    if snapshots == 2:
        store.snapshot(b"with an empty journal")
    store.close()
    (tmp_path / f"snapshot-{snapshots}.state").unlink()
    with pytest.raises(StateError, match=f"snapshot-{snapshots}.state is missing"):
        contents(tmp_path)


def test_a_first_start_that_was_cut_short_leaves_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "atomic_write", fail)
    for _ in range(2):
        with contextlib.closing(FolderStore(tmp_path)) as store, pytest.raises(OSError):
            store.snapshot(b"first")
        assert contents(tmp_path) == (None, [])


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


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextlib.contextmanager
def other_process(folder, code):
    """Runs `code` on a store in this folder, and is killed at the end."""
    start = (
        "import sys, pathlib, time; from driftline.adapters.http.store import FolderStore\n"
        "store = FolderStore(pathlib.Path(sys.argv[1])); store.snapshot(b'0')\n"
    )
    command = [sys.executable, "-u", "-c", f"{start}{code}\ntime.sleep(600)", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


def test_reading_a_closed_folder_changes_nothing(store, tmp_path):
    store.close()
    before = files(tmp_path)
    assert read_folder(tmp_path) == (b"first", [b"one entry"])
    assert files(tmp_path) == before


@pytest.mark.parametrize("has_shared_memory", [True, False])
@pytest.mark.slow
def test_reading_the_folder_of_a_killed_server_changes_nothing(tmp_path, has_shared_memory):
    never_flush = "sys.modules['driftline.adapters.http.database'].FLUSH_SECONDS = 600"
    with other_process(tmp_path, f"{never_flush}; store.append(b'only in the WAL'); print()"):
        assert read_folder(tmp_path) == (b"0", [b"only in the WAL"])
    if not has_shared_memory:
        (tmp_path / "journal-1.sqlite-shm").unlink()
    before = files(tmp_path)
    assert read_folder(tmp_path) == (b"0", [b"only in the WAL"])
    assert files(tmp_path) == before


@pytest.mark.slow
def test_a_folder_is_read_whole_while_it_is_written(tmp_path):
    count_up = """
print()
for number in range(1, 10**9):
    store.append(b"%d" % number)
    if number % 300 == 0:
        store.snapshot(b"%d" % number)
"""
    seen = [0]

    def read_once():
        snapshot, entries = read_folder(tmp_path)
        first, last = int(snapshot), int(snapshot) + len(entries)
        assert list(map(int, entries)) == list(range(first + 1, last + 1))
        assert last >= seen[-1]
        seen.append(last)
        return len(seen) > 40 and last > 3_000

    with other_process(tmp_path, count_up):
        wait_for(read_once)


def test_reading_starts_over_when_a_snapshot_replaces_the_files(store, tmp_path, monkeypatch):
    read = store_module.read_journal

    def replaced_meanwhile(path, read_only):
        if path.name == "journal-1.sqlite":
            store.snapshot(b"second")
            store.append(b"another")
            store.close()
        return read(path, read_only)

    monkeypatch.setattr(store_module, "read_journal", replaced_meanwhile)
    assert read_folder(tmp_path) == (b"second", [b"another"])


@pytest.mark.slow
def test_reading_names_what_is_missing(store, tmp_path):
    store.close()
    (tmp_path / "journal-1.sqlite").unlink()
    with pytest.raises(StateError, match=r"journal-1\.sqlite is missing"):
        read_folder(tmp_path)
    with pytest.raises(StateError, match="holds no state"):
        read_folder(tmp_path / "elsewhere")
    assert not (tmp_path / "elsewhere").exists()


def test_a_journal_that_is_half_deleted_is_not_taken_for_a_short_one(tmp_path, monkeypatch):
    never_flush = "sys.modules['driftline.adapters.http.database'].FLUSH_SECONDS = 600"
    with other_process(tmp_path, f"{never_flush}; store.append(b'only in the WAL'); print()"):
        pass
    read = store_module.read_journal

    def replaced_meanwhile(path, read_only):
        if path.name == "journal-1.sqlite":
            store_module.create_journal(tmp_path / "journal-2.sqlite")
            (tmp_path / "snapshot-2.state").write_bytes(b"second")
            (tmp_path / "journal-1.sqlite-wal").unlink()
        return read(path, read_only)

    monkeypatch.setattr(store_module, "read_journal", replaced_meanwhile)
    assert read_folder(tmp_path) == (b"second", [])
