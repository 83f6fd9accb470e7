"""An open-addressed index from a cell's key to its row in stacked arrays."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dill_learn._core.jit import Keys1, OutKeys1, OutRows1, Rows1, kernel

AHEAD = 32  # Rows between a prefetch and its use: enough to cover a trip to main memory.
GROWTH = 1.25
_FIRST_ROOM = 4096  # Keys whose slots stay in the nearest cache.


def _prefetch(typing_context: Any, array: Any, position: Any) -> Any:
    """Start loading `array.flat[position]` into the cache. Any position is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        i32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, i32, i32, i32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [address, i32(0), i32(3), i32(1)])

    return types.void(array, types.int64), generate


prefetch: Any = intrinsic(_prefetch)


# The two kernels below repeat their probing loop: as a shared helper it took twice as long, for
# the reference counts that Numba keeps on arrays that are passed.


@kernel
def _find(slots: Rows1, held: Keys1, keys: Keys1, rows: OutRows1) -> None:
    mask = np.uint64(len(slots) - 1)
    for i in range(len(keys)):
        if i + 2 * AHEAD < len(keys):
            prefetch(slots, np.int64(keys[np.uint64(i + 2 * AHEAD)] & mask))
            prefetch(held, slots[keys[np.uint64(i + AHEAD)] & mask])
        slot = keys[i] & mask
        while slots[slot] >= 0 and held[np.uint32(slots[slot])] != keys[i]:
            slot = (slot + np.uint64(1)) & mask
        rows[i] = slots[slot]


@kernel
def _insert(
    slots: OutRows1, held: OutKeys1, size: int, keys: Keys1, rows: OutRows1
) -> tuple[int, int]:
    """Insert until there is no room. Returns the keys handled and the new size."""
    room, mask = min(len(held), len(slots) // 2), np.uint64(len(slots) - 1)
    for i in range(len(keys)):
        if i + 2 * AHEAD < len(keys):
            prefetch(slots, np.int64(keys[np.uint64(i + 2 * AHEAD)] & mask))
            prefetch(held, slots[keys[np.uint64(i + AHEAD)] & mask])
        slot = keys[i] & mask
        while slots[slot] >= 0 and held[np.uint32(slots[slot])] != keys[i]:
            slot = (slot + np.uint64(1)) & mask
        if slots[slot] < 0:
            if size == room:
                return i, size
            slots[slot], held[size] = size, keys[i]
            size += 1
        rows[i] = slots[slot]
    return len(keys), size


@kernel
def _place(slots: OutRows1, keys: Keys1) -> None:
    mask = np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        if row + AHEAD < len(keys):
            prefetch(slots, np.int64(keys[row + AHEAD] & mask))
        slot = keys[row] & mask
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = row


def _slots_for(keys: Keys1, n_slots: int) -> Rows1:
    slots = np.full(n_slots, -1, np.int32)
    _place(slots, keys)
    return slots


def resized(array: np.ndarray, used: int, capacity: int) -> np.ndarray:
    """The first `used` rows of `array`, followed by zeros up to `capacity` rows."""
    result = np.zeros((capacity, *array.shape[1:]), array.dtype)
    result[:used] = array[:used]
    return result


def numbered(keys: Keys1) -> tuple[Rows1, Keys1]:
    """A number for each key, in order of arrival, and the distinct keys in that order. It is what a
    new `Index` would give, without its growing step by step."""
    rows, held = np.empty(len(keys), np.int32), np.empty(len(keys), np.uint64)
    done = size = 0
    room = _FIRST_ROOM
    while done < len(keys):
        slots = _slots_for(held[:size], Index._n_slots(min(room, len(keys))))
        handled, size = _insert(slots, held, size, keys[done:], rows[done:])
        done, room = done + handled, 8 * room
    return rows, held[:size]


class Index:
    """Gives each distinct key a row number, in order of arrival.

    Slots are at most half full, and are built when first needed: an index that is only
    copied, sent or saved never pays for them.
    """

    # At worst: a key in an array that has just grown, and four slots.
    BYTES_PER_KEY = 8 * GROWTH + 4 * 4

    def __init__(self, keys: Keys1 | None = None) -> None:
        """Start with `keys`, which must be distinct."""
        self._held = np.empty(0, np.uint64) if keys is None else np.array(keys, np.uint64)
        self._size = len(self._held)
        self._slots: np.ndarray | None = None

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.keys,)

    @property
    def keys(self) -> Keys1:
        return self._held[: self._size]

    @property
    def capacity(self) -> int:
        return len(self._held)

    @property
    def nbytes(self) -> int:
        return self._held.nbytes + 4 * self._n_slots(self._size)

    def copy(self) -> "Index":
        twin = Index(self.keys)
        twin._slots = None if self._slots is None else self._slots.copy()
        return twin

    def first(self, size: int, capacity: int) -> "Index":
        """An index of the first `size` keys, with room for `capacity`."""
        twin = Index()
        twin._held, twin._size = resized(self._held, size, capacity), size
        return twin

    def find(self, keys: Keys1) -> Rows1:
        """Each key's row, or -1."""
        rows = np.empty(len(keys), np.int32)
        _find(self._built(), self._held, keys, rows)
        return rows

    def insert(self, keys: Keys1) -> Rows1:
        """Each key's row, giving the next free rows to new keys."""
        rows = np.empty(len(keys), np.int32)
        done, self._size = _insert(self._built(), self._held, self._size, keys, rows)
        while done < len(keys):
            self._make_room()
            handled, self._size = _insert(
                self._built(), self._held, self._size, keys[done:], rows[done:]
            )
            done += handled
        if len(self._held) > self._size * GROWTH:
            self._held = resized(self._held, self._size, int(self._size * GROWTH))
        return rows

    def _make_room(self) -> None:
        # Doubling keeps one long insertion cheap; `insert` gives the excess back.
        if self._size == self.capacity:
            self._held = resized(self._held, self._size, max(64, 2 * self._size))
        if len(self._built()) < self._n_slots(self._size + 1):
            self._slots = _slots_for(self.keys, self._n_slots(self._size + 1))

    def _built(self) -> np.ndarray:
        if self._slots is None:
            self._slots = _slots_for(self.keys, self._n_slots(self._size))
        return self._slots

    @staticmethod
    def _n_slots(size: int) -> int:
        return 2 << max(size - 1, 0).bit_length()
