"""Checks that a library loads, which pip cannot promise: it may need the system's OpenMP."""

import contextlib
import ctypes
import importlib.util
from pathlib import Path

from driftline.core.errors import DriftlineError

# The part of each package that links to OpenMP. It loads far faster than the package imports.
_NATIVE_PARTS = {"lightgbm": "lib/lib_lightgbm.*", "sklearn": "utils/_openmp_helpers.*.so"}


def require_library(package: str) -> None:
    try:
        if not _native_part_loads(package):
            importlib.import_module(package)
    except (ImportError, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        if "libgomp" in str(error) or "libomp" in str(error):
            cause = (
                "OpenMP is missing; install libgomp (apt install libgomp1, dnf install libgomp), "
                "or libomp on macOS (brew install libomp)"
            )
        raise DriftlineError(f"cannot load {package}: {cause}") from None


def _native_part_loads(package: str) -> bool:
    spec = importlib.util.find_spec(package)
    if spec and spec.origin and package in _NATIVE_PARTS:
        for path in Path(spec.origin).parent.glob(_NATIVE_PARTS[package]):
            with contextlib.suppress(OSError):
                return bool(ctypes.CDLL(str(path)))
    return False
