"""An undo log for an array that is changed in place: the rows as they were before."""

import numpy as np

from dill_learn._core.index import AHEAD, prefetch
from dill_learn._core.jit import Floats2, OutFloats2, OutKeys1, Rows1, kernel

_FEW_ROWS, _FEW_ENTRIES = 256, 8  # Up to these, copying a row twice is cheaper than looking.


@kernel
def _unseen(rows: Rows1, size: int, seen: OutKeys1) -> Rows1:
    """The distinct `rows` below `size` whose bit in `seen` is not set. It sets them."""
    found, count = np.empty(len(rows) + 1, np.int32), 0
    for row in rows:
        at = np.uint64(min(row, size))
        word, bit = at >> np.uint64(6), np.uint64(1) << (at & np.uint64(63))
        found[count] = row
        count += ((seen[word] & bit) == 0) & (row < size)  # A branch would be mispredicted.
        seen[word] |= bit
    return found[:count].copy()


@kernel
def _gather(array: Floats2, rows: Rows1, out: OutFloats2) -> None:
    """out[i] = array[rows[i]]."""
    width = array.shape[1]
    for i in range(len(rows)):
        if i + AHEAD < len(rows):
            prefetch(array, np.int64(rows[i + AHEAD]) * width)
            prefetch(array, np.int64(rows[i + AHEAD]) * width + width - 1)
        source, target = array[rows[i]], out[i]
        for j in range(width):
            target[j] = source[j]


class UndoLog:
    """Can give back the first `size` rows of an array, as they were when the log began.

    It holds only the rows that were noted, so it costs in proportion to the change.
    """

    __slots__ = ("_entries", "_seen", "size", "touched")

    def __init__(self, size: int) -> None:
        self.size, self.touched = size, False
        self._entries: list[tuple[Rows1, Floats2]] = []
        self._seen: np.ndarray | None = None

    @property
    def nbytes(self) -> int:
        return sum(rows.nbytes + values.nbytes for rows, values in self._entries)

    def note(self, array: Floats2, rows: Rows1) -> None:
        """These rows of the array, which may repeat, are about to change."""
        if len(rows) <= _FEW_ROWS and len(self._entries) < _FEW_ENTRIES:
            self._entries.append((rows.copy(), array.take(rows, 0)))
            return
        if self._seen is None:
            self._seen = np.zeros(self.size // 64 + 1, np.uint64)
        if len(rows := _unseen(rows, self.size, self._seen)):
            values = np.empty((len(rows), array.shape[1]))
            _gather(array, rows, values)
            self._entries.append((rows, values))

    def undone(self, array: Floats2, shape: tuple[int, ...]) -> Floats2:
        """A copy of the array as it was, when it had this shape. It may have gained columns."""
        old, common = np.zeros(shape), min(self.size, len(array))
        old[:common] = array[:common, : shape[1]]
        for rows, values in reversed(self._entries):
            old[rows[rows < self.size]] = values[rows < self.size, : shape[1]]
        return old
