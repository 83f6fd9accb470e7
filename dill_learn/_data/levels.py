"""A sketch of the categories that a model has learned: the k smallest codes of each column.

It does not depend on the order of the rows. Codes are uniform, so those up to the k-th are a
random sample of the levels, and for each of them the sketch says exactly whether it was learned.
A sketch has shape (category columns, k), is sorted, and is padded with infinity.
"""

import numpy as np

from dill_learn._core.jit import Floats2, Ints1, OutFloats2, inline, kernel

_MOST, _LEAST, _BUDGET = 256, 8, 8192  # Codes for a column, and for all columns of a table.
_RECENT = 1024
_ENOUGH = 8  # Rows, or sampled levels, that it takes to call a whole column new.
_RECURRING = 1.25  # Rows for each level. A column that is unique per row is always new.


def blank(n_categories: int, n_columns: int) -> np.ndarray:
    return np.full((n_categories, max(_LEAST, min(_MOST, _BUDGET // n_columns))), np.inf)


def including(sketch: np.ndarray, X: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The sketch with these columns of X added: the same object, if that changes nothing."""
    grown = sketch.copy()
    return grown if _add(X, columns, grown) else sketch


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return including(first, np.ascontiguousarray(second.T), np.arange(len(first)))


def all_new(sketch: np.ndarray, X: np.ndarray, columns: np.ndarray) -> list[int]:
    """The columns of X that hold several recurring levels, none of which was learned."""
    if len(X) < _ENOUGH:
        return []
    new = []
    for c in _without_known(X, columns, sketch):
        codes, limit = X[:, columns[c]], sketch[c, -1]
        sampled = codes[codes <= limit]
        n_levels = len(np.unique(sampled))
        enough = n_levels >= (2 if np.isinf(limit) else _ENOUGH)
        if enough and len(sampled) >= max(_ENOUGH, _RECURRING * n_levels):
            new.append(int(columns[c]))
    return new


@kernel
def _add(X: Floats2, columns: Ints1, sketch: OutFloats2) -> bool:
    changed = False
    recent = np.empty(_RECENT if len(X) > _ENOUGH else 1)
    for c in range(len(columns)):
        smallest = sketch[c]
        recent[:] = -1.0  # Spares the search for a level that recurs.
        for i in range(len(X)):
            code = X[i, columns[c]]
            if code < smallest[-1] and recent[int(code) & (len(recent) - 1)] != code:
                recent[int(code) & (len(recent) - 1)] = code
                at = _place(smallest, code)
                if smallest[at] != code:
                    for k in range(len(smallest) - 1, at, -1):
                        smallest[k] = smallest[k - 1]
                    smallest[at], changed = code, True
    return changed


@kernel
def _without_known(X: Floats2, columns: Ints1, sketch: Floats2) -> Ints1:
    found, n = np.empty(len(columns), np.int64), 0
    for c in range(len(columns)):
        smallest, known = sketch[c], sketch[c, 0] == np.inf
        for i in range(len(X)):
            code = X[i, columns[c]]
            if known or (code <= smallest[-1] and smallest[_place(smallest, code)] == code):
                known = True
                break
        found[n], n = c, n + (not known)
    return found[:n]


@inline
def _place(ordered: np.ndarray, code: float) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < code else (low, middle)
    return low
