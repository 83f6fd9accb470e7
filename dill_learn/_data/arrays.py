"""Small helpers for Arrow and pandas arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def is_text(type_: pa.DataType) -> bool:
    return pa.types.is_string(type_) or pa.types.is_large_string(type_)


def is_bytes(type_: pa.DataType) -> bool:
    kinds = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    return any(is_kind(type_) for is_kind in kinds)


def to_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def blanked(texts: pa.Array, gaps: tuple[str, ...] = ()) -> pa.Array:
    """The texts trimmed, with null for those that are empty or in `gaps`."""
    texts = pc.utf8_trim_whitespace(texts)
    missing = pc.is_in(texts, pa.array(["", *gaps], texts.type))
    return pc.if_else(missing, None, texts) if missing.true_count else texts


def only_matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)


def on_distinct(function: Callable[[pa.Array], pa.Array], values: pa.Array) -> pa.Array:
    encoded = values.dictionary_encode()
    return function(encoded.dictionary).take(encoded.indices)


def cast_all(texts: pa.Array, type_: pa.DataType) -> pa.Array | None:
    """The texts as `type_`, or None if one does not fit. A failing cast is slow, so probe."""
    try:
        texts[:32].cast(type_)
        return texts.cast(type_)
    except pa.ArrowInvalid:
        return None


def factorize(values: Any, use_na_sentinel: bool = True) -> tuple[np.ndarray, Any]:
    """`pd.factorize`, which in pandas 2 reads an array of texts only as far as each one's NUL."""
    dtype = values.dtype
    if not (isinstance(dtype, np.dtype) and dtype.kind in "OU"):
        return pd.factorize(values, use_na_sentinel=use_na_sentinel)
    mixed = np.append(np.asarray(values, object), np.array(object()))
    codes, distinct = pd.factorize(mixed, use_na_sentinel=use_na_sentinel)
    return codes[:-1], distinct[:-1]
