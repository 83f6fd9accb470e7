"""Floats of one width as a model of another has learned them. 19.99 is 19.989999771 in float32."""

from typing import Any

import numpy as np
import pyarrow as pa

_POWERS = np.array([float(10**k) for k in range(23)])  # Those that a float64 holds exactly.


def float_bits(type_: Any) -> int:
    """Of a NumPy, pandas or Arrow type: 16 or 32 for narrow floats, and 64 for any other."""
    if isinstance(type_, np.dtype):
        return min(8 * type_.itemsize, 64) if type_.kind == "f" else 64
    type_ = getattr(type_, "pyarrow_dtype", type_)
    if isinstance(type_, pa.DataType):
        return type_.bit_width if pa.types.is_floating(type_) else 64
    inner = getattr(type_, "numpy_dtype", getattr(type_, "subtype", None))
    return float_bits(inner) if isinstance(inner, np.dtype) else 64


def with_precision(values: np.ndarray, given: int, wanted: int | None) -> np.ndarray:
    """Numbers that came with `given` bits, as they would have come with `wanted`."""
    if wanted is None or given == wanted:
        return values
    values = values.astype(np.float64, copy=False)
    if given < wanted:
        values = _shortest(values, np.dtype(f"f{given // 8}"))
    if wanted == 64:
        return values
    with np.errstate(over="ignore"):
        rounded = values.astype(f"f{wanted // 8}")
    return np.where(np.isinf(rounded), values, rounded)


def _shortest(values: np.ndarray, narrow: np.dtype) -> np.ndarray:
    """The decimal of fewest digits that rounds to each narrow float: what a person would write."""
    result = values.ravel().copy()
    left = np.flatnonzero(np.isfinite(result) & (result != np.floor(result)))
    numbers = result[left]
    exponents = np.floor(np.log10(np.abs(numbers))).astype(np.int64)
    for digits in np.finfo(narrow).precision + np.arange(4):
        scale = _POWERS[np.clip(digits - 1 - exponents, 0, len(_POWERS) - 1)]
        decimals = np.round(numbers * scale) / scale
        found = decimals.astype(narrow) == numbers
        result[left[found]] = decimals[found]
        left, numbers, exponents = left[~found], numbers[~found], exponents[~found]
    return result.reshape(values.shape)
