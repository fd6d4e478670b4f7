"""Compiles hot loops with numba and caches them outside the installed package."""

import contextlib
import hashlib
import inspect
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

_CACHE = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("driftline"))
_decorating = threading.Lock()


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(
    *, nogil: bool = ..., inline: bool = ..., lean: bool = ..., inner: bool = ...
) -> Callable[[F], F]: ...
def kernel(
    function: Any = None,
    /,
    *,
    nogil: bool = False,
    inline: bool = False,
    lean: bool = False,
    inner: bool = False,
) -> Any:
    """Compile on first call.

    `nogil` is for long fits only: a short kernel that gives up the GIL waits to get it back.
    A `lean` kernel allocates nothing and returns no array, so it skips reference counting, which
    is most of the cost of passing tuples of arrays between kernels.
    An `inner` kernel is lean and is called by kernels only, which spares compiling its wrapper.
    Calling one from Python crashes.
    """
    if function is None:
        return partial(kernel, nogil=nogil, inline=inline, lean=lean, inner=inner)
    lean = lean or inner
    compiled = numba.njit(
        function,
        nogil=nogil,
        inline="always" if inline else "never",
        error_model="numpy",
        no_cfunc_wrapper=True,  # never used, and slow to compile
        no_cpython_wrapper=inner,
        forceinline=lean,  # always stated, or it is inherited from whichever kernel calls first
        **({"_nrt": False} if lean else {}),
    )
    if not numba.config.DISABLE_JIT:
        # numba reads the folder once, here. With nowhere to write, every start compiles.
        with _decorating, contextlib.suppress(RuntimeError):
            users_folder = numba.config.CACHE_DIR
            numba.config.CACHE_DIR = str(_CACHE / _fingerprint(function))
            try:
                compiled.enable_caching()
            finally:
                numba.config.CACHE_DIR = users_folder
    return compiled


def _fingerprint(function: Callable[..., Any]) -> str:
    """Hash this kernel's file and those of the kernels that it may call, which numba ignores."""
    files, queue = {inspect.getfile(function)}, [function]
    while queue:
        for value in list(queue.pop().__globals__.values()):
            if isinstance(value, numba.core.dispatcher.Dispatcher):
                path = inspect.getfile(value.py_func)
                if path not in files:
                    files.add(path)
                    queue.append(value.py_func)
    return _digest(tuple(sorted(files)))


@cache
def _digest(files: tuple[str, ...]) -> str:
    sources = (Path(file).read_bytes() for file in files if Path(file).is_file())
    return hashlib.sha256(b"".join(sources)).hexdigest()[:16]
