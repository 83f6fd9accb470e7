"""Numba kernels with exactly one signature each, read from their annotations.

Numba's disk cache can hand back the wrong machine code when processes compile different
signatures of one function at the same time, which is what fresh workers do. One signature
per kernel rules that out. Compilation waits for the first call, so imports stay quick.

A newcomer waits for every kernel of a first fit. Each allocation, array expression, slice
assignment or array method in a kernel is compiled too, and a helper is compiled twice: alone, and
within its caller. So those kernels are plain loops over arrays that their callers have made.
"""

import functools
import gc
import inspect
import threading
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numpy.typing import NDArray

from dill_learn._core import kernel_cache

F = TypeVar("F", bound=Callable[..., Any])


def _array(dtype: Any, ndim: int, writable: bool = False) -> Any:
    return numba.types.Array(dtype, ndim, "C", readonly=not writable)


# C-contiguous arrays. Only the `Out` kinds may be written to; the others accept read-only memory.
Floats1 = Annotated[NDArray[np.float64], _array(numba.float64, 1)]
Floats2 = Annotated[NDArray[np.float64], _array(numba.float64, 2)]
Floats3 = Annotated[NDArray[np.float64], _array(numba.float64, 3)]
Ints1 = Annotated[NDArray[np.int64], _array(numba.int64, 1)]
Ints2 = Annotated[NDArray[np.int64], _array(numba.int64, 2)]
Ints3 = Annotated[NDArray[np.int64], _array(numba.int64, 3)]
Keys1 = Annotated[NDArray[np.uint64], _array(numba.uint64, 1)]
Keys2 = Annotated[NDArray[np.uint64], _array(numba.uint64, 2)]
Rows1 = Annotated[NDArray[np.int32], _array(numba.int32, 1)]
Rows2 = Annotated[NDArray[np.int32], _array(numba.int32, 2)]
Bytes2 = Annotated[NDArray[np.uint8], _array(numba.uint8, 2)]
OutBytes2 = Annotated[NDArray[np.uint8], _array(numba.uint8, 2, True)]
OutFloats1 = Annotated[NDArray[np.float64], _array(numba.float64, 1, True)]
OutFloats2 = Annotated[NDArray[np.float64], _array(numba.float64, 2, True)]
OutFloats3 = Annotated[NDArray[np.float64], _array(numba.float64, 3, True)]
OutInts1 = Annotated[NDArray[np.int64], _array(numba.int64, 1, True)]
OutInts2 = Annotated[NDArray[np.int64], _array(numba.int64, 2, True)]
OutInts3 = Annotated[NDArray[np.int64], _array(numba.int64, 3, True)]
OutKeys1 = Annotated[NDArray[np.uint64], _array(numba.uint64, 1, True)]
OutRows1 = Annotated[NDArray[np.int32], _array(numba.int32, 1, True)]
OutRows2 = Annotated[NDArray[np.int32], _array(numba.int32, 2, True)]

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
# Nothing calls a kernel from C, so that wrapper need not be compiled.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_COMPILING = threading.RLock()


def _compile(function: Callable[..., Any], fastmath: set[str] | bool) -> Callable[..., Any]:
    hints = get_type_hints(function, include_extras=True)
    signature = tuple(
        _SCALARS.get(hints[name]) or hints[name].__metadata__[0]
        for name in inspect.signature(function).parameters
    )
    # Compiling makes millions of objects, and each collection of them walks the whole heap.
    collects = gc.isenabled()
    gc.disable()
    try:
        return kernel_cache.compiled(function, signature, _OPTIONS | {"fastmath": fastmath})
    finally:
        if collects:
            gc.enable()


def _lazy(function: F, fastmath: set[str] | bool) -> F:
    compiled = None

    def prepare() -> Callable[..., Any]:
        nonlocal compiled
        with _COMPILING:
            compiled = compiled or _compile(function, fastmath)
        return compiled

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        return (compiled or prepare())(*args)

    call.prepare = prepare  # type: ignore[attr-defined]
    return cast(F, call)


def kernel(function: F) -> F:
    """Compile `function` at its first call. Call it from Python, with positional arguments."""
    return _lazy(function, False)


def reducing_kernel(function: F) -> F:
    """A `kernel` whose sums may be reordered, so that dot products use vector instructions."""
    return _lazy(function, {"reassoc", "contract"})


def within_kernel(compiled: F) -> F:
    """A `kernel` as a helper, for another kernel to call."""
    return inline(cast(Any, compiled).__wrapped__)


def inline(function: F) -> F:
    """Mark a helper that kernels call. It is compiled into each of them."""
    return cast(F, numba.njit(forceinline=True, **_OPTIONS)(function))
