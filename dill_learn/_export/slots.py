"""A perfect hash: each of a fixed set of keys has a slot to itself, and no key is stored.

Keys are grouped in buckets. Each bucket has a pilot, a number that was searched for so that its
keys hash to slots that were still free. A slot holds a fingerprint of its key, which tells nearly
every other key from it. Exports hold these hashes, so they may never change.
"""

from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from dill_learn._core.jit import Ints1, Keys1, inline, kernel

Pilots = Annotated[NDArray[np.uint16], numba.types.Array(numba.uint16, 1, "C", readonly=True)]

_BUCKET_KEYS = 4
_FIRST, _SECOND = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_HALF, _LOW = np.uint64(32), np.uint64(2**32 - 1)


@inline
def _bucket(key: np.uint64, n_buckets: int) -> np.uint64:
    return (key & _LOW) * np.uint64(n_buckets) >> _HALF


@inline
def _slot(key: np.uint64, pilot: int, n_slots: int) -> np.uint64:
    return ((key ^ np.uint64(pilot) * _FIRST) * _SECOND >> _HALF) * np.uint64(n_slots) >> _HALF


@inline
def slot_of(key: np.uint64, pilots: Pilots, n_slots: int) -> np.uint64:
    return _slot(key, pilots[_bucket(key, len(pilots))], n_slots)


@inline
def fingerprint(key: np.uint64, n_bytes: int) -> int:
    return np.int64(key * _FIRST >> np.uint64(64 - 8 * n_bytes))  # type: ignore[return-value]


@kernel
def _search(keys: Keys1, starts: Ints1, order: Ints1, n_slots: int) -> tuple[Pilots, Ints1]:
    """Each bucket's pilot and each key's slot; or no pilots, if some bucket fits nowhere.

    Bucket b holds keys[starts[b] : starts[b + 1]]. Buckets take their turn in `order`.
    """
    pilots = np.zeros(len(order), np.uint16)
    slots = np.empty(len(keys), np.int64)
    taken = np.zeros(n_slots, np.bool_)
    for b in order:
        for pilot in range(2**16):
            at = starts[b]
            while at < starts[b + 1] and not taken[_slot(keys[at], pilot, n_slots)]:
                slots[at] = _slot(keys[at], pilot, n_slots)
                taken[slots[at]] = True
                at += 1
            if at == starts[b + 1]:
                pilots[b] = pilot
                break
            for undone in range(starts[b], at):
                taken[slots[undone]] = False
        else:
            return pilots[:0], slots
    return pilots, slots


def as_bytes(numbers: np.ndarray, n_bytes: int) -> np.ndarray:
    """The low bytes of each number, least first, (n, n_bytes)."""
    return numbers.astype("<u8")[:, None].view(np.uint8)[:, :n_bytes]


def placed(keys: Keys1, n_bytes: int, payloads: np.ndarray) -> tuple[Pilots, np.ndarray, Ints1]:
    """The pilots; a record for each slot, of a fingerprint of `n_bytes` and then the key's row of
    `payloads`, or else zeros; and each key's slot. The keys are distinct hashes."""
    n_buckets = len(keys) // _BUCKET_KEYS + 1
    buckets = ((keys & _LOW) * np.uint64(n_buckets) >> _HALF).astype(np.int64)
    order = np.argsort(buckets)
    sizes = np.bincount(buckets, minlength=n_buckets)
    task = keys[order], np.append(0, np.cumsum(sizes)), np.argsort(-sizes, kind="stable")
    n_slots = len(keys) + len(keys) // 50 + 1
    while not len((found := _search(*task, n_slots))[0]):
        n_slots += n_slots // 8 + 1
    slots = np.empty(len(keys), np.int64)
    slots[order] = found[1]
    records = np.zeros((n_slots, n_bytes + payloads.shape[1]), np.uint8)
    records[slots, :n_bytes] = as_bytes(keys * _FIRST >> np.uint64(64 - 8 * n_bytes), n_bytes)
    records[slots, n_bytes:] = payloads
    return found[0], records, slots
