"""Writes results: atomically, and never over the input."""

import os
from pathlib import Path

from driftline.core.atomic import atomic_write
from driftline.core.errors import SettingError


def check_outputs(input: str | None, *outputs: str | None) -> None:
    """Refuse now what would fail, or do harm, after a long run."""
    taken = {Path(input).resolve(): "the input"} if input else {}
    for output in filter(None, outputs):
        path = Path(output).resolve()
        if path in taken:
            raise SettingError(f"cannot write {output}: it is also {taken[path]}")
        if path.exists() and not path.is_file():
            raise SettingError(f"cannot write {output}: it is not a regular file")
        if not path.parent.is_dir():
            raise SettingError(f"cannot write {output}: there is no folder {path.parent}")
        if not os.access(path.parent, os.W_OK):
            raise SettingError(f"cannot write {output}: its folder is read-only")
        taken[path] = "another output"


def write_atomically(path: str, content: str | bytes) -> None:
    with atomic_write(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
