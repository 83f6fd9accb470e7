"""Seeding and weighing the estimators that users hand in."""

import sys
import types
from typing import Any

import numpy as np

_SHARED = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, np.ufunc)
_SCALARS = (bool, int, float, str, bytes, bytearray, np.generic)
_OBJECT_BYTES = 120


def seeded_clone(estimator: Any, seed: int) -> Any:
    """A clone in which every `random_state` that was None, however nested, is `seed`.

    An `n_jobs` of None is 1, as in scikit-learn. LightGBM would take every core in every task.
    """
    from sklearn.base import clone  # Plans import `size_of`, and must not load scikit-learn.

    twin = clone(estimator, safe=False)
    if hasattr(twin, "get_params"):
        parameters = twin.get_params()
        unset = {}
        for name in [name for name, value in parameters.items() if value is None]:
            owner, _, last = name.rpartition("__")
            package = type(parameters.get(owner, twin)).__module__.partition(".")[0]
            if last == "random_state":
                unset[name] = seed % 2**31
            elif last == "n_jobs" and package != "sklearn":  # Some of its own warn of any value.
                unset[name] = 1
        if unset:
            twin.set_params(**unset)
    return twin


def size_of(value: Any) -> int:
    """About how many bytes an object holds, with all that it refers to."""
    total, pending, seen = 0, [value], {}
    while pending:
        item = pending.pop()
        if isinstance(item, _SCALARS):
            total += 8 + (len(item) if isinstance(item, str | bytes | bytearray) else 16)
        elif item is not None and not isinstance(item, _SHARED) and id(item) not in seen:
            seen[id(item)] = item  # Kept alive, so that its id is not given to another.
            size, parts = _opened(item)
            total += size
            pending += parts
    return total


def _opened(item: Any) -> tuple[int, list[Any]]:
    if isinstance(item, np.ndarray):
        return _OBJECT_BYTES + item.nbytes, list(item.flat) if item.dtype == object else []
    if isinstance(item, dict):
        return _OBJECT_BYTES + 32 * len(item), list(item.values())
    if isinstance(item, list | tuple | set | frozenset):
        return _OBJECT_BYTES + 8 * len(item), list(item)
    if type(item).__module__.startswith("sklearn") and hasattr(item, "__dict__"):
        return _OBJECT_BYTES, [vars(item)]
    try:
        return _OBJECT_BYTES, [item.__getstate__()]  # Compiled trees show their arrays only so.
    except TypeError:
        return sys.getsizeof(item), []
