"""Rows drawn evenly from all over a call, on which the model is scored before it learns them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from dill_learn._core.jit import Ints1, Keys1
from dill_learn._engine.batch import Batch

_MOST_ROWS, _LEAST_ROWS, _VALUES = 1000, 200, 2**19
_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # Keeps equal rows from being drawn all together.


@dataclass(frozen=True)
class Preview:
    """The rows with the smallest `draws`, which are hashes, and their `positions` in the call."""

    rows: Batch
    positions: Ints1
    draws: Keys1

    @staticmethod
    def of(batch: Batch) -> "Preview":
        draws = batch.keys + np.arange(len(batch), dtype=np.uint64) * _STRIDE
        return Preview(batch, np.arange(len(batch)), draws)._thinned()

    @staticmethod
    def join(previews: Sequence["Preview"], sizes: Sequence[int]) -> "Preview":
        """Of consecutive runs of rows, of these `sizes`."""
        starts = accumulate(sizes, initial=0)
        return Preview(
            Batch.join([one.rows for one in previews]),
            np.concatenate([one.positions + at for one, at in zip(previews, starts, strict=False)]),
            np.concatenate([one.draws for one in previews]),
        )._thinned()

    def _thinned(self) -> "Preview":
        size = min(max(_VALUES // max(self.rows.X.shape[1], 1), _LEAST_ROWS), _MOST_ROWS)
        many = len(self.draws) > size
        kept = np.argpartition(self.draws, size)[:size] if many else np.arange(len(self.draws))
        return Preview(self.rows.take(kept), self.positions[kept], self.draws[kept])

    def since(self, first: int) -> Batch:
        """Those from row `first` of the call on."""
        return self.rows.take(self.positions >= first)
