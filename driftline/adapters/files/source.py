"""Opens a path or standard input, and tells its format from its first bytes."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from driftline.adapters.settings import Settings
from driftline.core.errors import DataError, SettingError
from driftline.core.limits import MAX_MESSAGE_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LINE = "\0line"  # a piece's first column, which says where in the file each row stands

_ZIP = b"PK\x03\x04"
_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, OSError)
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}


def piece_rows(width: int) -> int:
    """About a million cells, but enough rows that the work per column does not dominate."""
    return min(max(1_000_000 // max(width, 1), 1_024), 50_000)


def cells_of(piece: pl.DataFrame, name: str) -> pl.Series:
    """Null if the piece lacks the column. Nameless, as polars takes some names for patterns."""
    if name in piece:
        return piece[name].alias("")
    return pl.repeat(None, piece.height, dtype=pl.String, eager=True)


class InputFile:
    """A file that can be read more than once."""

    def __init__(self, name: str, path: Path, settings: Settings) -> None:
        self.name, self.path, self.settings = name, path, settings
        self.separator = ""  # of a CSV, once it is being read
        with path.open("rb") as file:
            self._magic = file.read(8)
        self.format = self._format() if settings.format == "auto" else settings.format

    def place(self, line: int) -> str:
        return f"{'row' if self.format in ('parquet', 'excel') else 'line'} {line}"

    def error(self, problem: str, line: int | None = None) -> DataError:
        where = self.name if line is None else f"{self.name}, {self.place(line)}"
        return DataError(f"{where}: {problem}")

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        encoding = _codec(self.settings.encoding)
        try:
            with self._bytes() as raw, io.TextIOWrapper(raw, encoding) as text:
                yield text
        except UnicodeError:
            advice = "save it as UTF-8, or give its --encoding (such as cp1252 or utf-16)"
            raise self.error(f"not {self.settings.encoding} text; {advice}") from None
        except _DAMAGED as error:
            raise self.error(f"cannot be read: {error}") from None

    def lines(self) -> Iterator[str]:
        with self.text() as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_MESSAGE_BYTES), ""), 1):
                if len(line) == MAX_MESSAGE_BYTES:
                    raise self.error(f"longer than {MAX_MESSAGE_BYTES:,} characters", number)
                yield line

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        if self._magic.startswith(_ZIP):
            members = self._members()
            if len(members) != 1:
                raise self.error(f"the archive holds {len(members)} files; unpack the one to read")
            with zipfile.ZipFile(self.path) as archive, archive.open(members[0]) as file:
                yield file
        else:
            matches = (_OPENERS[magic] for magic in _OPENERS if self._magic.startswith(magic))
            with next(matches, open)(self.path, "rb") as file:
                yield file

    def _members(self) -> list[str]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                names = archive.namelist()
        except zipfile.BadZipFile:
            raise self.error("a damaged workbook or archive") from None
        return [name for name in names if not name.endswith("/") and "__MACOSX" not in name]

    def _format(self) -> str:
        if self._magic.startswith(b"PAR1") or self.path.suffix.lower() == ".parquet":
            return "parquet"
        zipped_workbook = self._magic.startswith(_ZIP) and _WORKBOOK_PARTS & set(self._members())
        if zipped_workbook or self._magic.startswith(b"\xd0\xcf\x11\xe0"):
            return "excel"
        with self.text() as text:
            start = text.read(65_536)
        if re.match(r"\s*(\[\s*)?\{", start) or re.search(r"\.(jsonl|ndjson)\b", self.name.lower()):
            return "jsonl"
        return "arff" if re.search(r"(?im)^\s*@relation\s", start) else "csv"


@contextmanager
def open_source(file: str, settings: Settings) -> Iterator[InputFile]:
    """`-` is standard input. What cannot be read twice is copied to a temporary file."""
    if file != "-" and Path(file).is_file():
        yield InputFile(file, Path(file).absolute(), settings)
        return
    with ExitStack() as stack:
        pipe = sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "input"
        with copy.open("wb") as sink:
            shutil.copyfileobj(pipe, sink)
        yield InputFile("standard input" if file == "-" else file, copy, settings)


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise SettingError(f"unknown encoding {encoding!r}") from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
