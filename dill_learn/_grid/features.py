"""From rows as read, with gaps, times and categories, to plain numbers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dill_learn._core.jit import Floats1, Floats2, Ints1
from dill_learn._data.columns import CATEGORY, EMPTY, TIME
from dill_learn._engine.batch import Batch

_BITS = 8
_DAY = 86_400.0
_FAR, _VAST = 1e6, 1e100


@dataclass(frozen=True)
class GridFeatures:
    """Column j becomes feature j: `(value - origin) / unit`, or `fill` if it is missing.

    A category becomes a bit of its hash, as ±0.5, and 7 more after the last column.

    wide : the columns that have those 7. One that was empty at first has no room for them.
    """

    kinds: tuple[str, ...]
    origin: Floats1
    unit: Floats1
    fill: Floats1
    wide: Ints1

    @classmethod
    def of(cls, kinds: tuple[str, ...], rows: Batch, scale: bool) -> "GridFeatures":
        d, wide = len(kinds), np.flatnonzero(np.array(kinds) == CATEGORY)
        blank = cls((EMPTY,) * d, np.zeros(d), np.ones(d), np.zeros(d), wide)
        features = blank.settled(kinds, rows.X, scale)
        weights = np.where(np.isnan(rows.X), 0.0, rows.weight[:, None])
        shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
        mean = (shares * features.encode(rows.X)[:, :d]).sum(axis=0)
        mean[wide] = 0.0
        return replace(features, fill=mean)

    def settled(self, kinds: tuple[str, ...], X: Floats2, scale: bool) -> "GridFeatures":
        """With units for the columns that were empty. Rows that lack them stay where they were."""
        new = np.array(kinds) != np.array(self.kinds)
        origin = self.origin
        unit = np.where(new & (np.array(kinds) == TIME), _DAY, self.unit)
        if scale and len(X):
            low, high = np.fmin.reduce(X) / 2, np.fmax.reduce(X) / 2
            origin = np.where(new & (high >= low), high + low, origin)
            unit = np.where(new & (high > low), high - low, unit)
        return replace(self, kinds=kinds, origin=origin, unit=unit)

    @property
    def width(self) -> int:
        return len(self.kinds) + (_BITS - 1) * len(self.wide)

    @cached_property
    def categories(self) -> Ints1:
        return np.flatnonzero(np.array(self.kinds) == CATEGORY)

    @cached_property
    def _plain(self) -> bool:
        return not (len(self.categories) or self.origin.any() or (self.unit != 1).any())

    def encode(self, X: Floats2) -> Floats2:
        """(n, columns) -> (n, width). The result may be `X` itself."""
        missing = np.isnan(X)
        if self._plain:
            return np.where(missing, self.fill, X) if missing.any() else np.ascontiguousarray(X)
        with np.errstate(over="ignore"):
            features = np.where(missing, self.fill, (X - self.origin) / self.unit)
        features[:, self.categories] = _bit(X[:, self.categories], 0)
        others = [_bit(X[:, self.wide], bit) for bit in range(1, _BITS)]
        return np.ascontiguousarray(np.hstack([features, *others]))

    @contextmanager
    def blaming(self, kind: type[Exception], X: Floats2, y: Any = 0.0) -> Iterator[None]:
        """Add to an error of this kind the value of `X`, or the size of `y`, that may be why."""
        try:
            yield
        except kind as error:
            sizes = np.nan_to_num(np.abs(self.encode(X)[:, : X.shape[1]]))
            row, column = np.unravel_index(sizes.argmax(), sizes.shape)
            if sizes[row, column] > _FAR:
                error.args = (f"{error} Column {column} (from 0) holds {X[row, column]:.15g}.",)
            size = np.abs(y).max()
            if size and not 1 / _VAST < size < _VAST:
                error.args = (f"{error} The target reaches {size:.15g}: scale it nearer to 1.",)
            raise


def _bit(codes: Floats2, bit: int) -> Floats2:
    return np.nan_to_num(np.floor(codes / 2**bit) % 2 - 0.5)
