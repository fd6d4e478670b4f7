"""A cached kernel is reused until anything that it was compiled from changes."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

HELPERS = """
from typing import NamedTuple
import numpy as np
from driftline.core.jit import kernel
IMPORTED, DOTTED, TABLE = 1, 2, np.array([3, 0])
class Pair(NamedTuple):
    first: int; second: int
@kernel
def helper(): return 4
"""
CALLER = """
import helpers
from driftline.core.jit import kernel
from helpers import IMPORTED, TABLE, Pair, helper
@kernel
def caller(pair): return IMPORTED, helpers.DOTTED, TABLE[0], helper(), pair.first
print(*caller(Pair(5, 9)), "cached" if caller.stats.cache_hits else "compiled")
"""


def run(folder, helpers=HELPERS):
    (folder / "helpers.py").write_text(helpers)
    (folder / "caller.py").write_text(CALLER)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", folder / "caller.py"]
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_each_kind_of_dependency_is_followed(tmp_path):
    assert run(tmp_path) == "1 2 3 4 5 compiled"
    assert run(tmp_path, "# a comment\n" + HELPERS) == "1 2 3 4 5 cached"
    for old, new, expected in [
        ("= 1,", "= 9,", "9 2 3 4 5"),
        (" 2,", " 9,", "1 9 3 4 5"),
        ("[3,", "[9,", "1 2 9 4 5"),
        ("return 4", "return 9", "1 2 3 9 5"),
        ("first: int; second: int", "second: int; first: int", "1 2 3 4 9"),
    ]:
        assert run(tmp_path, HELPERS.replace(old, new)) == f"{expected} compiled"


def test_a_cut_file_is_compiled_again_and_replaced(tmp_path):
    run(tmp_path)
    for size, path in zip((0, 500), (tmp_path / "cache").iterdir(), strict=True):
        path.write_bytes(path.read_bytes()[:size])
    assert [run(tmp_path), run(tmp_path)] == ["1 2 3 4 5 compiled", "1 2 3 4 5 cached"]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    run(tmp_path)
    for path in (tmp_path / "cache").iterdir():
        path.unlink()
        path.mkdir()
    assert run(tmp_path) == "1 2 3 4 5 compiled"
