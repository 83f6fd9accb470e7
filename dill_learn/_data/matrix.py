"""The matrix that kernels take: C-contiguous float64, (rows, columns), with NaN for a gap."""

from typing import Any

import numpy as np
import pandas as pd

from dill_learn._data.columns import NUMERIC
from dill_learn._data.frames import as_table, is_sparse, shape_of
from dill_learn._data.numbers import is_large

MAX_COLUMNS = 50_000
MAX_SPARSE_COLUMNS = 2**31
MAX_DENSIFIED_COLUMNS = 10_000

_BLOCK_VALUES = 1 << 16  # A block of columns is transposed while it is in the processor's cache.


def checked(X: Any) -> Any:
    """`X` as a table of features, within the limits."""
    table = as_table(X)
    shape = shape_of(table)
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table, got {len(shape)}D input of shape {shape}. Reshape your data "
            "with reshape(-1, 1) if it has one feature, or reshape(1, -1) if it is one row."
        )
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if shape[1] > MAX_SPARSE_COLUMNS and is_sparse(table):
        raise ValueError(
            f"X is sparse with {shape[1]:,} columns, and the limit for sparse input is "
            f"{MAX_SPARSE_COLUMNS:,}. Hash it into fewer."
        )
    if shape[1] > MAX_COLUMNS and not is_sparse(table):
        raise ValueError(f"X has {shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if not isinstance(table, pd.DataFrame) and hasattr(table, "dtype") and table.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as columns.")
    return table


def numeric_matrix(table: Any) -> np.ndarray | None:
    """The quick way, for arrays and for frames of NumPy numbers that floats hold as they are."""
    if isinstance(table, pd.DataFrame):
        dtypes = set(table.dtypes.tolist())
        if not all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC for dtype in dtypes):
            return None
        if table.size > 16 * _BLOCK_VALUES and len(dtypes) > 1:
            return None
        integers = any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in dtypes)
        table = table.to_numpy(None if len(dtypes) == 1 else np.float64)
        if integers and len(dtypes) > 1 and is_large(table):
            return None
    if not isinstance(table, np.ndarray) or table.dtype.kind not in NUMERIC:
        return None
    if table.dtype.kind in "iu" and table.dtype.itemsize == 8 and is_large(table):
        return None
    if table.size > _BLOCK_VALUES and table.strides[0] < table.strides[1]:
        return stack(list(table.T), len(table))
    matrix = np.ascontiguousarray(table, np.float64)
    if table.dtype.kind == "f" and np.count_nonzero(infinite := np.isinf(matrix)):
        return np.where(infinite, np.nan, matrix)
    return matrix


def stack(columns: list[np.ndarray], n: int) -> np.ndarray:
    """The columns side by side, (n, d), with NaN for infinity."""
    matrix = np.empty((n, len(columns)))
    step = max(_BLOCK_VALUES // len(columns), 1000)
    buffer = np.empty((len(columns), min(step, n)))
    for start in range(0, n, step):
        block = buffer[:, : n - start]
        for j, column in enumerate(columns):
            block[j] = column[start : start + step]
        block[np.isinf(block)] = np.nan
        matrix[start : start + step] = block.T
    return matrix
