"""A few row hashes of a part, by which its rows are known when they come again among others."""

from typing import NamedTuple

import numpy as np

from dill_learn._core.jit import Keys1
from dill_learn._engine.batch import Batch

OPENING_ROWS = 8
N_MARKS = 20
NO_KEYS = np.empty(0, np.uint64)

_LOOKED_AT = 8 * N_MARKS


class Trace(NamedTuple):
    """What a survey notes of a part's rows.

    opening : the `terms` of the first `OPENING_ROWS` rows.
    least : the smallest keys, sorted, with their repeats. They are a random sample of the rows.
    found : those of the keys that were sought which the part holds, with their repeats.
    """

    opening: Keys1 = NO_KEYS
    least: Keys1 = NO_KEYS
    found: Keys1 = NO_KEYS


def terms(batch: Batch) -> Keys1:
    """What each row adds, with its weight, to a checksum."""
    return batch.keys * (batch.weight.view(np.uint64) | np.uint64(1))


def trace_of(batch: Batch, terms: Keys1, sought: Keys1) -> Trace:
    keys, found = batch.keys, NO_KEYS
    if len(sought):
        found, counts = np.unique(keys[_among(keys, sought)], return_counts=True)
        found = np.repeat(found, np.minimum(counts, 2))
    if len(keys) > _LOOKED_AT:
        keys = np.partition(keys, _LOOKED_AT)[:_LOOKED_AT]
    return Trace(terms[:OPENING_ROWS].copy(), np.sort(keys), found)


def _among(keys: Keys1, sought: Keys1) -> np.ndarray:
    """The positions of the keys that are sought. A table of their low bits rules most out."""
    mask = np.uint64((1 << (16 * len(sought)).bit_length()) - 1)
    table = np.zeros(int(mask) + 1, bool)
    table[(sought & mask).view(np.int64)] = True
    likely = np.flatnonzero(table[(keys & mask).view(np.int64)])
    return likely[np.isin(keys[likely], sought)]
