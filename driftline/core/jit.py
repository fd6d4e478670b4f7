"""The decorator that compiles hot loops with numba."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast, overload

import numba

from driftline.core.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(*, nogil: bool = ..., lean: bool = ..., inner: bool = ...) -> Callable[[F], F]: ...
def kernel(
    function: Any = None, /, *, nogil: bool = False, lean: bool = False, inner: bool = False
) -> Any:
    """Compile on first call.

    `nogil` is for long fits only: a short kernel that gives up the GIL waits to get it back.
    A `lean` kernel allocates nothing and returns no array, so it skips reference counting, which
    is most of the cost of passing tuples of arrays between kernels.
    An `inner` kernel is lean and is called by kernels only, which spares compiling its wrapper.
    Calling one from Python crashes.
    """
    if function is None:
        return partial(kernel, nogil=nogil, lean=lean, inner=inner)
    lean = lean or inner
    compiled = numba.njit(
        function,
        nogil=nogil,
        error_model="numpy",
        no_cfunc_wrapper=True,  # never used, and slow to compile
        no_cpython_wrapper=inner,
        forceinline=lean,  # always stated, or it is inherited from whichever kernel calls first
        **({"_nrt": False} if lean else {}),
    )
    if not numba.config.DISABLE_JIT:
        compiled._cache = KernelCache(compiled)
    return compiled


def monomorphic(compiled: F) -> F:
    """For a kernel whose arguments always have the same types and are contiguous.

    After the first call it skips numba's choice of a signature, which takes longer than a small
    kernel runs if the arguments are tuples of arrays. Nothing checks the types then.
    """
    if numba.config.DISABLE_JIT:
        return compiled
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or cast(Any, compiled).compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(F, call)
