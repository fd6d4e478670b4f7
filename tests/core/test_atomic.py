import errno
import os
import sys

import pytest

from driftline.core.atomic import atomic_write

fcntl = pytest.importorskip("fcntl")


@pytest.fixture
def macos(monkeypatch):
    """Sets what a request for F_FULLFSYNC does."""
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    yield lambda function: monkeypatch.setattr(fcntl, "fcntl", function)
    monkeypatch.undo()


def write(path, content, **options):
    with atomic_write(path, **options) as file:
        file.write(content)


def test_macos_is_asked_to_flush_the_file_and_then_its_folder(macos, tmp_path):
    calls, path = [], tmp_path / "file"
    macos(lambda descriptor, command: calls.append((os.fstat(descriptor).st_ino, command)))
    write(path, b"cached", durable=False)
    assert (calls, path.read_bytes()) == ([], b"cached")
    write(path, b"kept")
    assert calls == [(path.stat().st_ino, 51), (tmp_path.stat().st_ino, 51)]


def test_a_full_sync_may_be_unsupported_but_not_fail(macos, tmp_path):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    macos(fail)
    number = errno.ENOTSUP
    write(tmp_path / "file", b"first")
    number = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        write(tmp_path / "file", b"second")
    assert (tmp_path / "file").read_bytes() == b"first"
