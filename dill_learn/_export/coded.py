"""Keyed cells in an export: a few bytes each, which point into a codebook of distinct sums."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dill_learn._core.index import AHEAD, prefetch
from dill_learn._core.jit import Bytes2, Floats1, Floats2, Keys1, Rows1, inline, kernel
from dill_learn._core.table import SumTable
from dill_learn._export.slots import Pilots, as_bytes, fingerprint, placed, slot_of
from dill_learn._pyramid.lattices.keyed.linear import KeyedLinearLattice
from dill_learn._pyramid.lattices.keyed.means import KeyedLattice
from dill_learn._pyramid.lattices.nested import linear
from dill_learn._pyramid.losses.response import Response

PRINT_BYTES = 3  # So one unknown key in 17 million is taken for a known one.
_EXACT_CELLS = 512  # The heaviest, which answer for most rows, are not rounded.
_BITS = 7


def rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """To so many significant bits."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.round(fractions * 2.0**bits), exponents - bits) + 0.0


@inline
def coded_row(key: np.uint64, slot: np.uint64, records: Bytes2) -> int:
    """The row of the codebook that a key's slot gives it, or -1."""
    record = 0
    for k in range(records.shape[1]):
        record |= np.int64(records[slot, k]) << 8 * k  # type: ignore[assignment]
    found = record & (1 << 8 * PRINT_BYTES) - 1 == fingerprint(key, PRINT_BYTES)
    return (record >> 8 * PRINT_BYTES) - 1 if found else -1


@kernel
def _find(keys: Keys1, pilots: Pilots, records: Bytes2) -> Rows1:
    rows = np.empty(len(keys), np.int32)
    for i in range(len(keys)):  # Slots first, so that their records can be fetched ahead.
        rows[i] = slot_of(keys[i], pilots, len(records))
    for i in range(len(keys)):
        if i + AHEAD < len(keys):
            prefetch(records, np.int64(rows[i + AHEAD]) * records.shape[1])
        rows[i] = coded_row(keys[i], np.uint64(rows[i]), records)
    return rows


@dataclass(frozen=True)
class CodedTable:
    """It is read as a `SumTable` is, but cells with equal sums share a row of `sums`.

    records : (slots, bytes): a fingerprint, and then 1 + the row, or 0 in a free slot.
    """

    pilots: Pilots
    records: Bytes2
    sums: np.ndarray

    @classmethod
    def of(cls, keys: Keys1, sums: np.ndarray) -> Self:
        whole = np.ascontiguousarray(sums).view(f"V{sums.shape[1] * sums.itemsize}").ravel()
        _, firsts, rows = np.unique(whole, return_index=True, return_inverse=True)
        codes = as_bytes(rows + 1, len(firsts).bit_length() // 8 + 1)
        return cls(*placed(keys, PRINT_BYTES, codes)[:2], sums[firsts])

    @classmethod
    def rounding(cls, table: SumTable, few: float) -> Self:
        """From cells whose first sum is their weight. None that is lighter than `few` is exact."""
        sums, weights = rounded(table.values, _BITS), table.values[:, 0]
        heavy = weights > (np.sort(weights)[-_EXACT_CELLS] if len(table) > _EXACT_CELLS else 0)
        heavy &= weights > few
        sums[heavy] = table.values[heavy]
        return cls.of(table.keys, sums)

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def nbytes(self) -> int:
        return self.pilots.nbytes + self.records.nbytes + self.sums.nbytes

    def find(self, keys: Keys1) -> Rows1:
        """Each key's row of `sums`, or -1."""
        return _find(keys, self.pilots, self.records)


@kernel
def _coefficients(sums: Floats2, d: int, shrinkage: float) -> Floats2:
    """[w / (w + s), the intercept, d slopes] of each cell, as `linear.estimate` solves it."""
    out = np.zeros((len(sums), d + 2))
    prior = np.zeros((d + 1, 1))
    solution = np.empty((d + 1, 1))
    mean, factor = np.empty(d), np.empty((d, d))
    for c in range(len(sums)):
        if sums[c, 0] > 1e-9 * shrinkage:
            linear.solve(sums[c], prior, shrinkage, shrinkage, mean, factor, solution)
            out[c, 0] = sums[c, 0] / (sums[c, 0] + shrinkage)
            for j in range(d + 1):
                out[c, j + 1] = solution[j, 0]
    return out


@dataclass(frozen=True)
class SolvedKeyedLattice(KeyedLattice):
    """A keyed linear lattice, `source`, whose cells are [trust, intercept, slopes] in float32."""

    kind = KeyedLinearLattice.kind

    source: KeyedLinearLattice

    @classmethod
    def of(
        cls, source: KeyedLinearLattice, table: SumTable, shrinkage: float
    ) -> tuple[Self, CodedTable]:
        cells = _coefficients(table.values, source.n_features, shrinkage).astype(np.float32)
        return cls(source.columns, source.bits, source), CodedTable.of(table.keys, cells)

    @property
    def nbytes(self) -> int:
        return self.source.nbytes

    @property
    def feature_columns(self) -> list[int]:
        return self.source.feature_columns

    def signals(
        self,
        sums: Floats2,
        rows: Rows1,
        X: Floats2,
        response: Response,
        prior: Floats1,
        shrinkage: float,
    ) -> Floats2:
        if not len(sums):
            return np.zeros((len(X), 2))
        cells = sums.take(rows, axis=0).astype(np.float64)
        cells[:, 1] += np.einsum("ij,ij->i", cells[:, 2:], self.source.features(X)[0])
        return cells[:, :2] * (rows >= 0)[:, None]
