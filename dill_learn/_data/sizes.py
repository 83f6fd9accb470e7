"""How large a table's rows are once they are read, which sets how many are read at a time."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dill_learn._data.frames import is_sparse
from dill_learn._data.matrix import MAX_DENSIFIED_COLUMNS

_GLANCE = 64
_BYTES_PER_TOKEN = 4  # Of prose, in which a word of six letters makes a word and a pair.
_SHORT_TEXT = 32  # Bytes for each column, below which a table counts as having no long text.


def values_per_row(table: Any) -> int:
    """About how many numbers and tokens a row makes, and at least 1."""
    shape: tuple[int, ...] = getattr(table, "shape", ())
    width = max(prod(shape[1:]), 1)
    if len(shape) != 2 or shape[0] < _GLANCE:
        return min(width, MAX_DENSIFIED_COLUMNS) if is_sparse(table) else width
    if is_sparse(table) or hasattr(table, "to_scipy_sparse"):
        return width if width <= MAX_DENSIFIED_COLUMNS else 1 + 2 * table.nnz // shape[0]
    length = _bytes_per_row(table)
    return width + (length // _BYTES_PER_TOKEN if length > 256 + _SHORT_TEXT * width else 0)


def _bytes_per_row(table: Any) -> int:
    rows = np.linspace(0, table.shape[0] - 1, _GLANCE).astype(np.int64)
    if isinstance(table, pa.Table):
        return int(table.nbytes // len(table))
    if isinstance(table, pd.DataFrame):
        texts = [
            j for j, dtype in enumerate(table.dtypes) if dtype.kind in "OU" and dtype != "category"
        ]
        if not texts:
            return 0
        table = table.iloc[rows, texts].to_numpy(object)
    elif isinstance(table, np.ndarray) and table.dtype.kind == "O":
        table = table[rows]
    else:
        return 0
    letters = sum(len(value) for value in table.flat if isinstance(value, str))
    items = sum(len(value) for value in table.flat if isinstance(value, list | tuple | np.ndarray))
    return (letters + _BYTES_PER_TOKEN * items) // _GLANCE
