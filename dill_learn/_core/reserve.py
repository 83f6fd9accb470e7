"""Room for a table to grow into without being copied.

Growing by a quarter at a time copies every row five times in all, a tenth of a long stream's
time. Linux gives a page memory only once it is written, so reserving addresses ahead is free.
"""

import mmap
import sys
from contextlib import suppress

import numpy as np

_LEAST_BYTES = 2**22  # Smaller tables are copied within the cache.
_AHEAD = 3


def reserve(n_rows: int, width: int) -> np.ndarray:
    """Zeros, of at least `n_rows` rows. Further rows take no memory until they are written."""
    if sys.platform == "linux" and 8 * n_rows * width >= _LEAST_BYTES:
        with suppress(OSError):  # Addresses may be rationed.
            pages = mmap.mmap(-1, _AHEAD * 8 * n_rows * width, mmap.MAP_PRIVATE)
            with suppress(OSError):
                pages.madvise(mmap.MADV_HUGEPAGE)
            return np.ndarray((_AHEAD * n_rows, width), buffer=pages)
    return np.zeros((n_rows, width))
