"""Compiling a kernel through Numba's disk cache, under a name that says what was compiled.

Numba notices edits to a kernel's own file only, and lets different CPUs race for one file name.
So the name that it sees ends in two digests: of all the code and constants that go into the
kernel, and of the machine. They are taken from the loaded code and not from its files, which an
upgrade may have replaced since the import.
"""

import functools
import hashlib
import re
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from dill_learn._core import precompile
from dill_learn._core.notice import compiling

_LOCK_SECONDS = 60  # Far longer than any kernel takes: whoever has the lock by then is frozen.


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_objects(constant)


def _is_foreign(module: str | None, package: str) -> bool:
    return (module or "").partition(".")[0] != package


def content(function: Callable[..., Any]) -> str:
    """A digest of a function's bytecode, with the helpers and constants that it can reach."""
    package, seen = function.__module__.partition(".")[0], set[Any]()

    def described(value: Any, names: list[str]) -> Any:
        """`names` are those that the code using the value mentions, as attributes or otherwise."""
        if isinstance(value, types.ModuleType):
            if _is_foreign(value.__name__, package) or (value, *names) in seen:
                return value.__name__
            seen.add((value, *names))
            return [(n, described(vars(value)[n], names)) for n in names if n in vars(value)]
        if hasattr(value, "__wrapped__"):  # A compiled helper, or an intrinsic.
            options = sorted(getattr(value, "targetoptions", {}).items())
            return described(options, names), described(value.__wrapped__, names)
        if isinstance(value, types.FunctionType):
            if _is_foreign(value.__module__, package) or value in seen:
                return value.__qualname__
            seen.add(value)
            return of_function(value)
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, tuple | list):
            return getattr(value, "_fields", ()), [described(item, names) for item in value]
        if isinstance(value, type):  # A named tuple's fields, or an enumeration's members.
            return value.__name__, getattr(value, "_fields", getattr(value, "__members__", ()))
        if isinstance(value, types.CodeType):
            constants = described(value.co_consts, names)
            return value.co_code, value.co_names, value.co_varnames, constants
        return re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))

    def of_function(f: Any) -> Any:
        names = sorted({name for code in _code_objects(f.__code__) for name in code.co_names})
        reached = [f.__globals__[name] for name in names if name in f.__globals__]
        reached += [cell.cell_contents for cell in f.__closure__ or ()]
        return described([f.__code__, f.__defaults__, reached], names)

    return _digest(of_function(function))


@functools.cache
def _machine() -> str:
    """The CPU that Numba compiles for, and the libraries that it compiles with."""
    dispatcher: Any = numba.njit(lambda: None)
    cpu = dispatcher.targetctx.codegen().magic_tuple()
    settings = numba.config.BOUNDSCHECK, int(numba.config.OPT)  # type: ignore[attr-defined]
    return _digest((cpu, settings, numba.__version__, llvmlite.__version__, np.__version__))


def compiled(function: Any, signature: tuple, options: dict[str, Any]) -> Any:
    """The dispatcher for one signature. A cache that cannot be used costs only time."""
    settings = [sorted(v) if isinstance(v, set) else v for v in options.values()]
    key = _digest((content(function), signature, settings))
    named = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    named.__qualname__ = f"{function.__qualname__}_{key}_{_machine()}"
    dispatcher = None
    try:
        dispatcher = numba.njit(cache=True, **options)(named)
        with _first_to_compile(dispatcher, function, named.__qualname__):
            dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            _remove(dispatcher, function, keep=key)
    except numba.core.errors.NumbaError:
        raise
    except Exception:  # No folder is writable, the disk is full, or a cached file is damaged.
        if dispatcher is not None:
            _remove(dispatcher, function, keep=None)
        if dispatcher is None or not dispatcher.signatures:
            dispatcher = numba.njit(**options)(function)
            with compiling():
                dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@contextmanager
def _first_to_compile(dispatcher: Any, function: Any, name: str) -> Iterator[None]:
    """Processes that miss the same kernel take turns, so that all but one find it in the cache."""
    folder, source = Path(dispatcher.stats.cache_path), Path(function.__code__.co_filename)
    line, (major, minor, *_) = function.__code__.co_firstlineno, sys.version_info
    if _is_newer(folder / f"{source.stem}.{name}-{line}.py{major}{minor}.1.nbc", source):
        yield
        return
    from filelock import FileLock

    precompile.start()
    with compiling(), ExitStack() as held:
        lock = FileLock(folder / f"{source.stem}.{function.__name__}.lock", _LOCK_SECONDS)
        with suppress(OSError, NotImplementedError):  # A timeout too. It costs only time to go on.
            held.enter_context(lock)
        yield


def _is_newer(cached: Path, source: Path) -> bool:
    """Numba passes over what it compiled before the source file was last written."""
    try:
        return cached.stat().st_mtime >= source.stat().st_mtime
    except OSError:
        return False


def _remove(dispatcher: Any, function: Any, keep: str | None) -> None:
    """Delete a kernel's cached files, but for those that any machine has for the content `keep`."""
    name = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
    pattern = re.compile(rf"{re.escape(name)}_([0-9a-f]{{16}})_[0-9a-f]{{16}}-.*\.nb[ic]")
    with suppress(OSError):
        for path in Path(dispatcher.stats.cache_path).iterdir():
            if (match := pattern.fullmatch(path.name)) and match[1] != keep:
                path.unlink(missing_ok=True)
