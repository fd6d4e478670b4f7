"""Saved state on disk: a zip of one JSON manifest and plain arrays. Reading it runs no code."""

import io
import json
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import msgspec
import numpy as np

from driftline.core.errors import DriftlineError, StateError
from driftline.core.state import State, require
from driftline.state import format1, format2, schema

FORMAT_VERSION = 3
_MANIFEST = "driftline.json"
_MEMBER = "\0member"  # marks a value stored beside the manifest; no setting has such a key


def write(state: Mapping[str, Any], file: IO[bytes], allow_pickle: bool = False) -> None:
    with zipfile.ZipFile(file, "w") as archive:

        def stored_beside(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            is_plain = isinstance(value, np.ndarray) and not value.dtype.hasobject
            if not (is_plain or allow_pickle):
                raise StateError(
                    f"a {type(value).__name__} can only be saved with pickle, which runs code "
                    "when it is read; pass allow_pickle=True to both save and load"
                )
            name = f"{len(archive.filelist)}.{'npy' if is_plain else 'pickle'}"
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                if is_plain:
                    np.lib.format.write_array(member, value, allow_pickle=False)
                else:
                    pickle.dump(value, member)
            return {_MEMBER: name}

        manifest = json.dumps({"format": FORMAT_VERSION, "state": state}, default=stored_beside)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)


def to_bytes(state: Mapping[str, Any], allow_pickle: bool = False) -> bytes:
    buffer = io.BytesIO()
    write(state, buffer, allow_pickle)
    return buffer.getvalue()


def read_durable(file: IO[bytes]) -> State:
    """A pipeline's state, checked, with None for whatever is pickled."""
    with refusing_damage():
        state = read(file, allow_pickle=None)
        return {**msgspec.convert(state, schema.State), "format": state["format"]}


def read(file: IO[bytes], allow_pickle: bool | None = False) -> State:
    """In the present format, whichever it was stored in; its key `format` says which."""
    with refusing_damage(), zipfile.ZipFile(file) as archive:
        # Uncompressed members, each read once, cannot take more memory than the file's size.
        unread = {info.filename for info in archive.filelist if not info.compress_type}
        require(_MANIFEST in unread, "it has no manifest")
        text = archive.read(_MANIFEST)
        unpickler = format1.Unpickler if text.startswith(b'{"format": 1,') else pickle.Unpickler

        def resolved(entry: dict[str, Any]) -> Any:
            if _MEMBER not in entry:
                return entry
            unread.remove(entry[_MEMBER])
            if allow_pickle is None and not entry[_MEMBER].endswith(".npy"):
                return None
            with archive.open(entry[_MEMBER]) as member:
                value = _read_member(member, unpickler if allow_pickle else None)
                require(not member.read(1), "an array is too long")  # the end checks the CRC
            return value

        try:
            manifest = json.loads(text, object_hook=resolved)
        except MemoryError:  # a damaged array may claim any size
            require(archive.testzip() is None, "an array fails its checksum")
            raise
        if manifest["format"] > FORMAT_VERSION:
            raise StateError(
                f"the saved state has format {manifest['format']}, and this driftline reads up to "
                f"{FORMAT_VERSION}; upgrade driftline"
            )
        require(manifest["format"] >= 1, "it has no format")
        state: State = manifest["state"]
        for migrated in (format1.migrated, format2.migrated)[manifest["format"] - 1 :]:
            state = migrated(state)
        return state | {"format": manifest["format"]}


def _read_member(member: IO[bytes], unpickler: type[pickle.Unpickler] | None) -> Any:
    if member.name.endswith(".npy"):
        return np.lib.format.read_array(member, allow_pickle=False)
    if unpickler is None:
        raise StateError(
            "the saved state holds a pickled object, which runs code when it is read; "
            "pass allow_pickle=True if you trust the file"
        )
    return unpickler(member).load()


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Damage shows as almost any exception, from zip, JSON, numpy or a restore."""
    try:
        yield
    except StateError:
        raise
    except MemoryError:
        raise MemoryError("memory ran out while the saved state was read") from None
    except DriftlineError as error:
        raise StateError(f"the saved state cannot be used: {error}") from error
    except Exception as error:
        problem = f"{type(error).__name__}: {error}".splitlines()[0]
        raise StateError(f"not a driftline state, or a damaged one ({problem})") from error
