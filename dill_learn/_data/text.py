"""Codes for text. Checkpoints hold them, so they may never change."""

from typing import Annotated, Any

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dill_learn._core.hashing import chain
from dill_learn._core.jit import Floats1, Ints1, kernel

Bytes1 = Annotated[NDArray[np.uint8], numba.types.Array(numba.uint8, 1, "C", readonly=True)]


@kernel
def _hash_spans(offsets: Ints1, data: Bytes1) -> Floats1:
    """The top 52 bits of the chained hash of each span's length and little-endian 8-byte words."""
    codes = np.empty(len(offsets) - 1)
    for i in range(len(codes)):
        start, stop = offsets[i], offsets[i + 1]
        key = chain(np.uint64(0), stop - start)
        for first in range(start, stop, 8):
            word: Any = 0
            for at in range(first, min(first + 8, stop)):
                word |= np.int64(data[at]) << (8 * (at - first))
            key = chain(key, word)
        codes[i] = np.float64(key >> np.uint64(12)) if stop > start else np.nan
    return codes


def text_codes(texts: pa.Array) -> np.ndarray:
    """A 52-bit hash of each text's UTF-8 bytes, as a float. Null and "" give NaN."""
    if len(texts) == 0:
        return np.empty(0)
    texts = texts.cast(pa.large_binary())
    _, offsets, data = texts.buffers()
    spans = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    codes = _hash_spans(spans, np.frombuffer(data or b"", np.uint8))
    if texts.null_count:
        codes[texts.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return codes


def text_of(value: Any) -> str:
    """The text that a value stands for as a category: 3, 3.0 and "3" agree."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
