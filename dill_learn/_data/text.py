"""The hash of a text. Models hold it, so it may never change."""

from typing import Annotated, Any

import numba
import numpy as np
import pyarrow as pa
from numba.extending import intrinsic
from numpy.typing import NDArray

from dill_learn._core.hashing import chain, chained
from dill_learn._core.jit import Floats1, Ints1, inline, kernel
from dill_learn._data.arrays import is_bytes, to_numpy

Bytes1 = Annotated[NDArray[np.uint8], numba.types.Array(numba.uint8, 1, "C", readonly=True)]

UNSETTLED = -1.0
_SHORT = 64  # Bytes that Python hashes, so that a first row need not load a kernel.

_TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"false"))
_LOWER, _ASCII = 0x2020202020202020, 0x7F7F7F7F7F7F7F7F
_SPACE, _MINUS, _POINT, _ZERO, _A = b" -.0a"


def text_codes(texts: pa.Array, tidy: bool = False) -> np.ndarray:
    """A 52-bit hash of each text's UTF-8 bytes, as a float, (n,). Null and "" give NaN.

    With `tidy`, the hash of the text as `categories.text_of` would write it, or `UNSETTLED`
    where it takes that function to tell.
    """
    if len(texts) == 0:
        return np.empty(0)
    binary = is_bytes(texts.type)
    texts = texts.cast(pa.large_binary())
    _, offsets, data = texts.buffers()
    spans = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    codes = _hash_spans(spans, np.frombuffer(data or b"", np.uint8), tidy, binary)
    if texts.null_count:
        codes[to_numpy(texts.is_null())] = np.nan
    return codes


def text_code(text: str) -> float:
    """`text_codes` of one text, without the cost of an array."""
    data = text.encode()
    if len(data) > _SHORT:
        return float(span_codes(np.array([0, len(data)]), np.frombuffer(data, np.uint8))[0])
    words = (int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8))
    return float(chained([len(data), *words]) >> 12) if data else np.nan


def span_codes(offsets: Ints1, data: Bytes1) -> Floats1:
    """`text_codes` of texts that lie end to end."""
    return _hash_spans(offsets, data, False, False)


@kernel
def _hash_spans(offsets: Ints1, data: Bytes1, tidy: bool, binary: bool) -> Floats1:
    """The top 52 bits of the chained hash of each span's length and little-endian 8-byte words.

    The helpers take addresses: passing them the array costs more, in reference counts, than
    the hash itself.
    """
    codes, base = np.empty(len(offsets) - 1), np.int64(data.ctypes.data)
    for i in range(len(codes)):
        start, stop, lower = base + offsets[i], base + offsets[i + 1], 0
        size = stop - start
        if tidy:
            start, stop = _trimmed(start, stop)
            lower = _LOWER if stop - start == 36 and _is_uuid(start) else 0
        key, word, seen = chain(np.uint64(0), stop - start), 0, 0
        for first in range(start, stop, 8):
            word = _word(first, base + len(data)) | lower
            word &= -1 if stop - first >= 8 else (1 << 8 * (stop - first)) - 1
            key, seen = chain(key, word), seen | word
        codes[i] = np.int64(key >> np.uint64(12)) if stop > start else np.nan
        if tidy and (
            (binary and (size == 16 or size != stop - start))
            or (stop - start == 4 and word | _LOWER == _TRUE | _LOWER)
            or (stop - start == 5 and word | _LOWER == _FALSE | _LOWER)
            or (seen & ~_ASCII and (binary or not _is_stable(start, stop)))
        ):
            codes[i] = UNSETTLED
    return codes


def _load_byte(_: Any, address: Any) -> Any:
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(numba.types.CPointer(numba.uint8))
        byte = builder.load(builder.inttoptr(arguments[0], pointer))
        return builder.zext(byte, context.get_value_type(numba.int64))

    return numba.int64(numba.int64), load


_byte: Any = intrinsic(_load_byte)


@inline
def _word(first: int, end: Any) -> int:
    """The 8 bytes from `first`, or those before `end`. The compiler makes one load of 8."""
    word = 0
    if first + 8 <= end:
        for k in range(8):
            word |= _byte(first + k) << 8 * k
    else:
        for k in range(end - first):
            word |= _byte(first + k) << 8 * k
    return word


@inline
def _trimmed(start: int, stop: int) -> tuple[int, int]:
    """The span without ASCII spaces at its ends, or the fraction of a whole number."""
    while start < stop and (_byte(start) == _SPACE or 9 <= _byte(start) <= 13):
        start += 1
    while start < stop and (_byte(stop - 1) == _SPACE or 9 <= _byte(stop - 1) <= 13):
        stop -= 1
    if stop - start < 3 or _byte(start) > _ZERO + 9:
        return start, stop
    point = stop - 1
    while point > start and _byte(point) == _ZERO:
        point -= 1
    if _byte(point) != _POINT or point == stop - 1:
        return start, stop
    first = start + 1 if _byte(start) == _MINUS else start
    for at in range(first, point):
        if not 0 <= _byte(at) - _ZERO <= 9:
            return start, stop
    return start, point if first < point else stop


@inline
def _is_uuid(start: int) -> bool:
    digits: Any = 0
    for at in range(start, start + 36):
        digits += ((_byte(at) - _ZERO) & 255 < 10) | (((_byte(at) | 32) - _A) & 255 < 6)
    for k in range(8, 24, 5):
        digits += 100 * (_byte(start + k) == _MINUS)
    return digits == 432


@inline
def _is_stable(start: int, stop: int) -> bool:
    """Whether UTF-8 text is all Latin, Cyrillic or Han letters, which tidying never changes."""
    for at in range(start, stop):
        lead = _byte(at)
        if not (
            lead < 0xC0 or 0xC3 <= lead <= 0xCB or 0xD0 <= lead <= 0xD1 or 0xE4 <= lead <= 0xE9
        ):
            return False
    return True
