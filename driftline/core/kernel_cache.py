"""Keeps compiled kernels on disk, under a hash of everything that they were compiled from.

numba's own cache goes by the kernel's file alone, so it misses a change in a constant, a helper or
a tuple's fields. Its index file is also shared, so one bad write spoils it for good.
"""

import contextlib
import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.dispatcher import Dispatcher

from driftline.core.atomic import atomic_write

_FOLDER = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("driftline"))
_TOOLS = sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK, numba.config.OPT
_CHECKSUM_BYTES = 32


class KernelCache(caching.NullCache):
    """One file for each kernel and signature. Whatever cannot be read is compiled again."""

    def __init__(self, kernel: Dispatcher) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with contextlib.suppress(OSError):
            data = self._path(signature, context.codegen()).read_bytes()
            checksum, payload = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses of this process
            return
        payload = serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError):
            _FOLDER.mkdir(parents=True, exist_ok=True)
            with atomic_write(self._path(signature, compiled.codegen), durable=False) as file:
                file.write(hashlib.sha256(payload).digest() + payload)

    def _path(self, signature: Any, codegen: Any) -> Path:
        sources = _TOOLS, codegen.magic_tuple(), signature, self._kernel
        digest = hashlib.sha256("\0".join(_describe(sources, set())).encode()).hexdigest()
        return _FOLDER / f"{self._kernel.py_func.__name__}-{digest[:32]}.kernel"


def _describe(value: Any, seen: set[Dispatcher]) -> Iterator[str]:
    """Text that differs whenever this value would compile to something else."""
    if isinstance(value, Dispatcher):
        yield f"{value.py_func.__module__}.{value.py_func.__qualname__}"
        if value not in seen:
            seen.add(value)
            yield from _describe((sorted(value.targetoptions.items()), value.py_func), seen)
    elif isinstance(value, FunctionType) and value.__module__.partition(".")[0] != "numpy":
        yield from _describe((value.__code__, value.__defaults__, _used_by(value)), seen)
    elif isinstance(value, CodeType):
        names = value.co_names, value.co_varnames
        yield from _describe((value.co_code, names, value.co_consts), seen)
    elif isinstance(value, numba.types.BaseTuple):
        yield from _describe((getattr(value, "instance_class", None), value.types), seen)
    elif isinstance(value, type) and hasattr(value, "_fields"):
        yield repr((value, value._fields, getattr(value, "_field_defaults", None)))
    elif isinstance(value, tuple | list):
        yield from _describe(type(value), seen)
        yield str(len(value))
        for part in value:
            yield from _describe(part, seen)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()))
    else:
        is_named = isinstance(value, ModuleType) or inspect.isroutine(value)
        yield value.__name__ if is_named else repr(value)


def _used_by(function: FunctionType) -> list[Any]:
    """The globals that a function reads, attributes of modules, and its closure."""
    names, codes = set[str](), [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    used, scopes = (
        [cell.cell_contents for cell in function.__closure__ or ()],
        [function.__globals__],
    )
    for scope in scopes:
        for value in (scope[name] for name in sorted(names & scope.keys())):
            used.append(value)
            is_ours = isinstance(value, ModuleType) and value is not np
            if is_ours and not any(vars(value) is known for known in scopes):
                scopes.append(vars(value))
    return used
